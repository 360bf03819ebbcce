package demo

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/config"
)

// The whole demo, on the real proxy, is tested with the commands.

func TestNodesStopWhateverEndsTheStart(t *testing.T) {
	errProxy := errors.New("no proxy today")
	for name, c := range map[string]struct {
		interrupt bool
		proxyErr  error
	}{
		"the proxy fails": {proxyErr: errProxy},
		"interrupted":     {interrupt: true},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var nodes []config.Node
			proxyRunning := false
			err := Run(ctx, Options{Listen: "0", Out: io.Discard, Progress: io.Discard,
				StartProxy: func(cfg *config.Config) (map[string]string, func(), error) {
					nodes, proxyRunning = cfg.MySQL.Nodes, c.proxyErr == nil
					if c.interrupt {
						cancel()
					}
					return map[string]string{"mysql": nodes[0].Primary}, func() { proxyRunning = false }, c.proxyErr
				}})
			if !errors.Is(err, c.proxyErr) || len(nodes) != 2 || proxyRunning {
				t.Fatalf("error %v, %d nodes, proxy running: %v", err, len(nodes), proxyRunning)
			}
			for _, node := range nodes {
				if freeOrAnyPort(node.Primary) != node.Primary {
					t.Errorf("%s still listens", node.Name)
				}
			}
		})
	}
}

func TestInterruptBeforeTheNodesStart(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var out strings.Builder
	if err := Run(ctx, Options{Out: &out, Progress: io.Discard}); err != nil || out.Len() > 0 {
		t.Errorf("error %v, output %q", err, out.String())
	}
}

func TestTakenPortIsAvoided(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	if got := freeOrAnyPort(taken.Addr().String()); got != "127.0.0.1:0" {
		t.Errorf("got %s", got)
	}
}

func TestConnectCommand(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	installed := filepath.Join(bin, "mariadb")
	if err := os.WriteFile(installed, nil, 0o700); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ client, address, want string }{
		{"", "127.0.0.1:9696", "mysql -h 127.0.0.1 -P 9696"},
		{installed, "localhost:1", "mariadb -h 127.0.0.1 -P 1"},
		{"/opt/bin/mysql", "unix:/tmp/s", "/opt/bin/mysql -S /tmp/s"},
	} {
		if got := connectCommand(c.client, c.address); got != c.want+" -u app -psecret shop" {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
