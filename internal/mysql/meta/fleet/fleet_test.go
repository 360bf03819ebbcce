package fleet

import (
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
)

func answer(peers, ddl, joined string) backend.Rows {
	return backend.Rows{Values: [][][]byte{{[]byte(peers), []byte(ddl), []byte(joined)}}}
}

func TestWhichPollsInvalidateDefinitions(t *testing.T) {
	for _, test := range []struct {
		name      string
		rows      backend.Rows
		gap, took time.Duration
		want      uint64
	}{
		{"alone, however late", answer("", "", "0"), time.Hour, 0, 0},
		{"peers without DDL", answer("1", "", "0"), peerPoll, 0, 0},
		{"this proxy's own signal", answer("1", "0", "0"), peerPoll, 0, 0},
		{"a peer's signal", answer("1", "1", "0"), peerPoll, 0, 1},
		{"a late poll may have missed a signal", answer("1", "", "0"), signalTime + 1, 0, 1},
		{"and so may a slow one", answer("1", "", "0"), peerPoll, signalTime, 1},
	} {
		var f Fleet
		f.record(test.rows, test.gap, test.gap+test.took)
		if got := f.Schema.Load(); got != test.want {
			t.Errorf("%s: Schema is %d, want %d", test.name, got, test.want)
		}
	}
}

func TestPeersComeAndGo(t *testing.T) {
	var f Fleet
	f.record(answer("1", "", "1"), time.Second, time.Second)
	f.record(answer("1", "", "0"), 2*time.Second, 2*time.Second)
	if joined := time.Duration(f.joinedAt.Load()); !f.hasPeers.Load() || joined != time.Second {
		t.Errorf("peers: %t, joined at %v", f.hasPeers.Load(), joined)
	}
	f.record(answer("0", "", "0"), 3*time.Second, 3*time.Second)
	if f.hasPeers.Load() {
		t.Error("the peer is still counted after it has left")
	}
}

func TestAnnounceWithoutANodeDoesNotWait(t *testing.T) {
	var f Fleet
	f.Announce(nil)
	if f.Schema.Load() != 1 {
		t.Error("this proxy's own definitions are still trusted")
	}
}
