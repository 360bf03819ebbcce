// Package kv tests the kv door of a real carpool from outside.
package kv

import (
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

// timeout bounds one wait or one run of a program. Only a hang comes near it.
const timeout = time.Minute

var seed = flag.Uint64("seed", 1, "the seed of the random tests")

func TestMain(m *testing.M) { harness.Main(m) }

// startStore returns an empty store's address. It has several loops on any machine, and takes lines of the kv section.
func startStore(t *testing.T, settings ...string) string {
	config := "network:\n  loops: 4\nkv:\n  listen: 127.0.0.1:0\n"
	for _, line := range settings {
		config += "  " + line + "\n"
	}
	if !strings.Contains(config, "dir:") { // like the peer, it then writes nothing
		config += "  persist: false\n"
	}
	return harness.StartProxy(t, harness.Carpool, []byte(config)).Addr
}

func startPeer(t *testing.T) string {
	peer, err := testbed.StartValkey(t.Context(), "--locale-collate", "C")
	harness.Must(t, err)
	t.Cleanup(peer.Stop)
	return peer.Addr
}
