package testbed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
)

// valkeyVariable may name another program to run in Valkey's place, such as a redis-server.
const valkeyVariable = "CARPOOL_TEST_VALKEY"

// A Valkey is a running valkey-server, which saves only when it is told to.
type Valkey struct {
	Addr   string // 127.0.0.1:port
	Socket string // the path of its Unix socket
	Dir    string // where SAVE writes dump.rdb

	dir     *workDir
	process *process
	stop    sync.Once
}

// StartValkey returns an empty server. args override the default flags, and ctx bounds the start alone.
func StartValkey(ctx context.Context, args ...string) (*Valkey, error) {
	return StartValkeyFrom(ctx, nil, args...)
}

// StartValkeyFrom returns a server that has loaded the contents of an RDB file, unless those are nil.
func StartValkeyFrom(ctx context.Context, rdb []byte, args ...string) (*Valkey, error) {
	dir, err := newWorkDir()
	if err != nil {
		return nil, fmt.Errorf("start valkey: %w", err)
	}
	v := &Valkey{Socket: dir.join("server.sock"), Dir: dir.path, dir: dir}
	if err := v.start(ctx, rdb, args); err != nil {
		v.Stop()
		return nil, fmt.Errorf("start valkey: %w", err)
	}
	return v, nil
}

// ValkeyProgram is the path of one of Valkey's programs, such as valkey-benchmark.
func ValkeyProgram(name string) (string, error) {
	paths := machineSearchPath().programs(name)
	if len(paths) == 0 {
		return "", fmt.Errorf("%s is not installed: run scripts/install valkey", name)
	}
	return paths[0], nil
}

func (v *Valkey) start(ctx context.Context, rdb []byte, args []string) (err error) {
	program := os.Getenv(valkeyVariable)
	if program == "" {
		program, err = ValkeyProgram("valkey-server")
		if err != nil {
			return err
		}
	}
	if rdb != nil {
		if err := os.WriteFile(v.dir.join("dump.rdb"), rdb, 0o600); err != nil {
			return err
		}
	}
	return launchOnFreePort(&v.Addr, func() error { return v.launch(ctx, program, args) })
}

func (v *Valkey) launch(ctx context.Context, program string, args []string) (err error) {
	host, port, _ := net.SplitHostPort(v.Addr) // a listener gave the address
	flags := []string{"--bind", host, "--port", port, "--unixsocket", v.Socket, "--dir", v.Dir, "--save", ""}
	v.process, err = startProcess(v.dir, exec.Command(program, append(flags, args...)...))
	if err != nil {
		return err
	}
	// Valkey accepts connections while it loads the dump, and logs this line only afterwards.
	return v.process.awaitReady(ctx, func(context.Context) error {
		if !strings.Contains(v.process.logTail(), "Ready to accept connections") {
			return errors.New("it is not ready")
		}
		return nil
	})
}

func (v *Valkey) PID() int { return v.process.cmd.Process.Pid }

// Stop ends the server and removes its directory. It may be called more than once.
func (v *Valkey) Stop() {
	v.stop.Do(func() {
		if v.process != nil {
			v.process.kill()
		}
		v.dir.remove()
	})
}
