package testbed

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// A guard is a shell that runs a script once this program lets go of a pipe,
// which the kernel does for a program that is killed. Pdeathsig would not do:
// it is Linux's alone, follows a thread rather than the program, and cannot
// remove a directory.
type guard struct {
	shell *exec.Cmd
	pipe  *os.File
}

// startGuard gives the shell its own process group, out of reach of Ctrl-C and
// of whatever kills this program's group. The shell keeps held open while it lives.
func startGuard(script, argument string, held ...*os.File) (*guard, error) {
	stdin, pipe, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("start a guard: %w", err)
	}
	defer stdin.Close()
	// An orphaned group with a frozen process in it is sent SIGHUP, which a server survives.
	shell := exec.Command("/bin/sh", "-c", "trap '' HUP; read -r _; "+script, "carpool-guard", argument)
	shell.Stdin = stdin
	shell.ExtraFiles = held
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := shell.Start(); err != nil {
		pipe.Close()
		return nil, fmt.Errorf("start a guard: %w", err)
	}
	return &guard{shell: shell, pipe: pipe}, nil
}

// release runs the script now and waits for it.
func (g *guard) release() {
	g.pipe.Close()
	_ = g.shell.Wait() // a script may end by killing its own shell
}

// A process is a program that cannot outlive this one, nor can its children.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
	err    error // set before exited is closed
	frozen bool
}

// startProcess runs cmd in the process group of a guard that kills the group.
// The guard is there first, so at no moment is the program unguarded.
func startProcess(dir *workDir, cmd *exec.Cmd) (*process, error) {
	log, err := os.Create(dir.join("server.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	// The killer inherits the remover's pipe, so the directory is removed only after the kill.
	killer, err := startGuard("kill -s KILL 0", "", dir.remover.pipe)
	if err != nil {
		return nil, err
	}
	cmd.Dir = dir.path
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: killer.shell.Process.Pid}
	if err := cmd.Start(); err != nil {
		killer.release()
		return nil, err
	}
	p := &process{cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		killer.release()
		close(p.exited)
	}()
	return p, nil
}

// awaitReady polls until ready returns nil. It fails if the process exits, and kills it if the start takes too long.
func (p *process) awaitReady(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pollInterval):
		case <-p.exited:
			if strings.Contains(p.logTail(), "Address already in use") {
				return fmt.Errorf("%w: %w", errPortTaken, p.failure())
			}
			return p.failure()
		case <-ctx.Done():
			p.kill()
			return fmt.Errorf("%w; %w; log:\n%s", context.Cause(ctx), err, p.logTail())
		}
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited already
	<-p.exited
}

func (p *process) dead() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// failure describes an exited process, with the end of its log.
func (p *process) failure() error {
	return fmt.Errorf("%s ended (%s):\n%s", p.cmd.Path, p.cmd.ProcessState, p.logTail())
}

func (p *process) logTail() string {
	const maxLines = 20
	log, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	lines := bytes.Split(bytes.TrimSpace(log), []byte("\n"))
	return string(bytes.Join(lines[max(0, len(lines)-maxLines):], []byte("\n")))
}

const (
	workDirPrefix = "carpool-testbed-"

	// A socket's path must fit in 104 bytes on macOS, and the names below it take 40.
	maxTempDirLength = 60

	// A directory is made before it is locked, so a young one may still be claimed.
	minAbandonedAge = time.Minute
)

// A workDir holds one server's files. A guard removes it when this program
// ends. Should the guard die too, as in a power cut, the lock is gone and the
// next newWorkDir sweeps it away.
type workDir struct {
	path    string
	lock    *os.File
	remover *guard
}

func newWorkDir() (*workDir, error) {
	parent := os.TempDir()
	if len(parent) > maxTempDirLength || !filepath.IsAbs(parent) {
		parent = "/tmp"
	}
	sweep(parent)
	path, err := os.MkdirTemp(parent, workDirPrefix)
	if err != nil {
		return nil, err
	}
	lock, err := tryLock(path)
	if err != nil {
		_ = os.Remove(path)
		return nil, err
	}
	// The second try is for a file that the dying server was just creating.
	remover, err := startGuard(`rm -rf "$1" || { sleep 1; rm -rf "$1"; }`, path)
	if err != nil {
		lock.Close()
		_ = os.Remove(path)
		return nil, err
	}
	return &workDir{path: path, lock: lock, remover: remover}, nil
}

func (d *workDir) join(name string) string {
	return filepath.Join(d.path, name)
}

// remove must follow the end of every process started in d.
func (d *workDir) remove() {
	d.remover.release()
	d.lock.Close()
}

// sweep removes abandoned directories. It is best effort: some may be another user's.
func sweep(parent string) {
	paths, _ := filepath.Glob(filepath.Join(parent, workDirPrefix+"*"))
	for _, path := range paths {
		info, err := os.Lstat(path)
		if err != nil || !info.IsDir() || time.Since(info.ModTime()) < minAbandonedAge {
			continue
		}
		if lock, err := tryLock(path); err == nil {
			_ = os.RemoveAll(path)
			lock.Close()
		}
	}
}

// tryLock locks a directory until the file is closed or this program ends.
func tryLock(dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return file, nil
}
