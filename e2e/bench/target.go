package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/testbed"
)

const (
	direct  = "direct"
	haproxy = "haproxy"
	carpool = "carpool"
)

const (
	module        = "github.com/carpooldb/carpool"
	listenTimeout = 30 * time.Second
)

// haproxyConfig is a plain TCP relay with no logging and no health checks. It
// keeps the default of a thread per core, and maxconn is too high to queue anyone.
const haproxyConfig = `global
	maxconn 4096

defaults
	mode tcp
	timeout connect 5s
	timeout client 1h
	timeout server 1h

listen mysql
	bind %s
	server backend %s
`

// A target is an address that sysbench is pointed at.
type target struct {
	name    string
	addr    string
	proxy   *proxy            // nil for a direct connection
	servers []*testbed.Server // whose CPU time counts
}

func namesOf(targets []target) []string {
	var names []string
	for _, t := range targets {
		names = append(names, t.name)
	}
	return names
}

type proxy struct {
	addr    string
	version string
	cmd     *exec.Cmd
	exited  chan struct{}
}

func startHAProxy(ctx context.Context, addr, backend string) (*proxy, error) {
	version, err := output(ctx, "haproxy", "-v")
	if err != nil {
		return nil, err
	}
	version, _, _ = strings.Cut(strings.Replace(version, " version", "", 1), "-")
	dir, err := os.MkdirTemp("", "carpool-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir) // HAProxy has read the file once it listens
	config := filepath.Join(dir, "haproxy.cfg")
	if err := os.WriteFile(config, fmt.Appendf(nil, haproxyConfig, addr, backend), 0o600); err != nil {
		return nil, err
	}
	return launch(ctx, addr, version, "haproxy", "-db", "-f", config)
}

// startConfigured takes a file that makes Carpool listen on addr.
func startConfigured(ctx context.Context, addr string, config []byte) (*proxy, error) {
	dir, err := os.MkdirTemp("", "carpool-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir) // Carpool has read the file once it listens
	path := filepath.Join(dir, "carpool.yaml")
	if err := os.WriteFile(path, config, 0o600); err != nil {
		return nil, err
	}
	return startCarpool(ctx, addr, "--config", path)
}

func buildCarpool(ctx context.Context) (program string, _ error) {
	root, err := output(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module)
	if err == nil {
		_, err = output(ctx, "make", "-C", root, "build")
	}
	return filepath.Join(root, "bin", "carpool"), err
}

// startCarpool takes flags for `carpool serve` that make it listen on addr.
func startCarpool(ctx context.Context, addr string, flags ...string) (*proxy, error) {
	program, err := buildCarpool(ctx)
	if err != nil {
		return nil, err
	}
	return launch(ctx, addr, "", program, append([]string{"serve"}, flags...)...)
}

// launch returns once the program listens on addr. Its log goes to standard error.
func launch(ctx context.Context, addr, version, program string, args ...string) (*proxy, error) {
	p := &proxy{addr: addr, version: version, cmd: command(ctx, program, args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = os.Stderr, os.Stderr
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState tells how it ended
		close(p.exited)
	}()
	deadline := time.After(listenTimeout)
	for {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
			return p, nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-p.exited:
			return nil, fmt.Errorf("%s ended before it listened: %s", program, p.cmd.ProcessState)
		case <-deadline:
			p.stop()
			return nil, fmt.Errorf("not listening after %s: %w", listenTimeout, err)
		}
	}
}

func (p *proxy) pid() int {
	return p.cmd.Process.Pid
}

func (p *proxy) stop() {
	_ = p.cmd.Process.Kill() // fails only if it has exited already
	<-p.exited
}
