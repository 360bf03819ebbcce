package testbed

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const parentVariable = "CARPOOL_TESTBED_PARENT_OF"

func TestMain(m *testing.M) {
	if flavor := os.Getenv(parentVariable); flavor != "" {
		os.Exit(runParent(Flavor(flavor)))
	}
	os.Exit(m.Run())
}

// runParent starts a server that it never stops, and lives until its input ends.
func runParent(flavor Flavor) int {
	s, err := Start(context.Background(), flavor, Options{})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	s.Freeze() // the harder case, since the kernel then signals the guard too
	fmt.Printf("%d %q\n", s.PID(), s.dir.path)
	_, _ = io.Copy(io.Discard, os.Stdin)
	return 0
}

func TestNothingSurvivesTheParent(t *testing.T) {
	endings := map[string]func(pid int, stdin io.Closer) error{
		"killed":       func(pid int, _ io.Closer) error { return syscall.Kill(pid, syscall.SIGKILL) },
		"group killed": func(pid int, _ io.Closer) error { return syscall.Kill(-pid, syscall.SIGKILL) },
		"exited":       func(_ int, stdin io.Closer) error { return stdin.Close() },
	}
	eachFlavor(t, func(t *testing.T, flavor Flavor) {
		for name, end := range endings {
			t.Run(name, func(t *testing.T) {
				parent, stdin, pid, dir := startParent(t, flavor)
				if !running(pid) || !exists(dir) {
					t.Fatalf("server %d in %s is not there to begin with", pid, dir)
				}
				if err := end(parent.Process.Pid, stdin); err != nil {
					t.Fatal(err)
				}
				// An orphan's end is signalled to nobody here, so look until it is gone.
				for deadline := time.Now().Add(30 * time.Second); running(pid) || exists(dir); time.Sleep(pollInterval) {
					if time.Now().After(deadline) {
						t.Fatalf("server running: %t, directory exists: %t", running(pid), exists(dir))
					}
				}
			})
		}
	})
}

func startParent(t *testing.T, flavor Flavor) (parent *exec.Cmd, stdin io.Closer, serverPID int, dir string) {
	t.Helper()
	parent = exec.CommandContext(t.Context(), os.Args[0])
	parent.Env = append(os.Environ(), parentVariable+"="+string(flavor))
	parent.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	parent.Stderr = os.Stderr
	stdin, inErr := parent.StdinPipe()
	stdout, outErr := parent.StdoutPipe()
	if err := errors.Join(inErr, outErr, parent.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = parent.Wait() })
	if _, err := fmt.Fscanf(bufio.NewReader(stdout), "%d %q", &serverPID, &dir); err != nil {
		t.Fatalf("read the parent's report: %v", err)
	}
	return parent, stdin, serverPID, dir
}

func TestStopLeavesNothing(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor Flavor) {
		stopped, other := mustStart(t, flavor), mustStart(t, flavor)
		stopped.Stop()
		if running(stopped.PID()) || exists(stopped.dir.path) {
			t.Errorf("server running: %t, directory exists: %t", running(stopped.PID()), exists(stopped.dir.path))
		}
		wantValue(t, other, "SELECT 1", "1")
	})
}

func TestSweepRemovesOnlyAbandonedDirectories(t *testing.T) {
	parent := t.TempDir()
	makeDir := func(name string, age time.Duration) string {
		path, then := filepath.Join(parent, name), time.Now().Add(-age)
		if err := errors.Join(os.MkdirAll(filepath.Join(path, "data"), 0o700), os.Chtimes(path, then, then)); err != nil {
			t.Fatal(err)
		}
		return path
	}
	inUse := makeDir(workDirPrefix+"in-use", time.Hour)
	lock, err := tryLock(inUse)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	survives := map[string]bool{
		inUse: true,
		makeDir(workDirPrefix+"abandoned", time.Hour): false,
		makeDir(workDirPrefix+"not-yet-locked", 0):    true,
		makeDir("unrelated", time.Hour):               true,
	}
	sweep(parent)
	for path, want := range survives {
		if exists(path) != want {
			t.Errorf("%s exists: %t, want %t", path, !want, want)
		}
	}
}

// running does not count a zombie: in a container there may be no init to reap it.
func running(pid int) bool {
	if err := syscall.Kill(pid, 0); errors.Is(err, syscall.ESRCH) {
		return false
	}
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return !strings.Contains(string(stat), ") Z ")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
