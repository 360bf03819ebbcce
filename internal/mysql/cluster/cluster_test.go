package cluster

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster/gtid"
	"github.com/carpooldb/carpool/internal/mysql/cluster/role"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

var (
	writable = health{checked: true, claim: role.Claim{Writable: true}, stopped: "it is not a replica"}
	replica  = health{checked: true}
	gone     = health{checked: true, failure: wire.Errorf(wire.CodeUnreachable, "gone")}
)

// onNode runs test on the home loop of a node with the servers a, b and c. Nothing connects to them:
// the test supplies the results of their health checks.
func onNode(t *testing.T, test func(*netloop.Task, *Node)) {
	group, err := netloop.Start(netloop.Options{Loops: 1, Driver: netloop.Portable})
	if err != nil {
		t.Fatal(err)
	}
	defer group.Close()
	n := NewNode("n1", group.Loops()[0], slog.New(slog.DiscardHandler))
	n.cfg = &config.MySQL{HealthInterval: time.Second}
	n.node = &config.Node{Name: "n1", MaxLag: 10 * time.Second}
	for _, address := range []string{"a", "b", "c"} {
		n.members = append(n.members, &member{Server: backend.NewServer(address, n.node, 0, func(error) {}), weight: 1})
	}
	finished := false
	<-n.home.Spawn(func(task *netloop.Task) {
		test(task, n)
		finished = true
	})
	if !finished {
		t.Error("the test panicked")
	}
}

func (n *Node) report(results ...health) {
	for i, h := range results {
		n.record(n.members[i], h)
	}
	n.publishView()
}

func expectServer(t *testing.T, what string, got *backend.Server, want string) {
	t.Helper()
	address := ""
	if got != nil {
		address = got.Address
	}
	if address != want {
		t.Errorf("%s: got server %q, want %q", what, address, want)
	}
}

func position(n int) gtid.Set {
	set, _ := gtid.Parse(fmt.Sprint("0-1-", n))
	return set
}

func TestASwitchover(t *testing.T) {
	onNode(t, func(task *netloop.Task, n *Node) {
		n.report(writable, replica)
		expectServer(t, "before c has answered", n.Current(Maintenance), "")
		n.report(writable, replica, replica)
		expectServer(t, "at first", n.Current(Serving), "a")

		n.report(replica, replica, replica)
		expectServer(t, "between primaries", n.Current(Maintenance), "")
		expectServer(t, "describing between primaries", n.Current(Describing), "a")
		if _, err := n.Await(task, Serving); !wire.HasCode(err, wire.CodeUnreachable) {
			t.Errorf("a wait without a primary gave %v", err)
		}

		n.report(gone, writable, replica)
		expectServer(t, "afterwards", n.Current(Serving), "b")
		if n.CheckStillPrimary(n.members[0].Server, false) == nil || n.CheckStillPrimary(n.members[1].Server, true) != nil {
			t.Error("work should go on at b only")
		}
	})
}

func TestADisputeStopsOnlyWrites(t *testing.T) {
	onNode(t, func(task *netloop.Task, n *Node) {
		n.report(replica, writable, replica)
		n.report(writable, writable, replica)
		expectServer(t, "the primary", n.Current(Maintenance), "")
		expectServer(t, "a read", n.Replica(task, Need{}), "b")
		if b := n.members[1].Server; n.CheckStillPrimary(b, true) == nil || n.CheckStillPrimary(b, false) != nil {
			t.Error("b should finish its reads, and not its writes")
		}
	})
}

func TestAFullServerKeepsItsRole(t *testing.T) {
	onNode(t, func(_ *netloop.Task, n *Node) {
		n.report(writable, replica, replica)
		n.report(health{checked: true, failure: wire.Errorf(wire.CodeTooManyConnections, "full")})
		expectServer(t, "the primary", n.Current(Serving), "a")
	})
}

func TestClientsAreHeldWhileUpkeepGoesOn(t *testing.T) {
	onNode(t, func(task *netloop.Task, n *Node) {
		n.report(writable, replica, replica)
		release := n.HoldClients(0)
		expectServer(t, "a client", n.Current(Serving), "")
		expectServer(t, "a read", n.Replica(task, Need{}), "")
		expectServer(t, "upkeep", n.Current(Maintenance), "a")
		release()
		expectServer(t, "a client after the release", n.Current(Serving), "a")

		n.node.Drained = []string{"a"}
		n.publishView()
		expectServer(t, "a client of a drained primary", n.Current(Serving), "")
		expectServer(t, "upkeep on a drained primary", n.Current(Maintenance), "a")
	})
}

func TestUnfitReplicasGetNoReads(t *testing.T) {
	for name, h := range map[string]health{
		"gone":            gone,
		"stopped":         {checked: true, stopped: "it has stopped replicating"},
		"reports lag":     {checked: true, applied: position(5), reportedLag: 11 * time.Second},
		"lacks an old id": {checked: true, applied: position(4), checkedAt: 11 * time.Second},
		"unproven":        {checked: true, applied: position(4), denied: wire.Errorf(wire.CodePrivilegeNeeded, "denied")},
	} {
		onNode(t, func(task *netloop.Task, n *Node) {
			n.report(writable, replica, replica)
			n.addSample(sample{position(5), "", 0, 1})
			n.report(writable, h, health{checked: true, applied: position(5), checkedAt: time.Hour})
			if n.members[1].unfit == "" {
				t.Errorf("%s: no reason is given", name)
			}
			for range 20 {
				expectServer(t, name, n.Replica(task, Need{}), "c")
			}
		})
	}
}

func TestAWriterReadsOnlyFromReplicasThatHaveItsWrite(t *testing.T) {
	onNode(t, func(task *netloop.Task, n *Node) {
		n.report(writable, replica, replica)
		for _, m := range n.members { // so that no catch-up round starts, or is waited for
			m.catchingUp.Store(true)
			m.behind.Store(true)
		}
		at := func(id int) health { return health{checked: true, applied: position(id)} }
		n.addSample(sample{position(1), "", 0, clock.Add(1)})
		n.report(writable, at(1), at(1))

		var marks Marks
		var touched NodeSet
		touched.Add(n)
		marks.Record(touched)
		expectServer(t, "before the position is read again", n.Replica(task, n.OwnWrites(&marks)), "")

		n.addSample(sample{position(2), "", time.Second, clock.Add(1)})
		n.report(writable, at(1), at(2))
		for range 20 {
			expectServer(t, "once c has the write", n.Replica(task, n.OwnWrites(&marks)), "c")
		}
		n.report(writable, at(1), at(1))
		expectServer(t, "after c has lost the write", n.Replica(task, n.OwnWrites(&marks)), "")

		n.report(writable, at(2), at(1))
		expectServer(t, "once b has the write", n.Replica(task, n.OwnWrites(&marks)), "b")
		n.Recovered()
		expectServer(t, "after recovery has committed something", n.Replica(task, n.OwnWrites(&marks)), "")
	})
}

func TestSamplesAreBoundedAndSpanMaxLag(t *testing.T) {
	n := &Node{cfg: &config.MySQL{HealthInterval: time.Second}, node: &config.Node{MaxLag: 10 * time.Second}}
	var now time.Duration
	for i := range 5000 {
		now += 25 * time.Millisecond
		n.addSample(sample{position(i), "", now, uint64(i)})
	}
	if len(n.samples) > 2*maxSamples || now-n.samples[0].at <= n.node.MaxLag {
		t.Errorf("%d samples reach back %v", len(n.samples), now-n.samples[0].at)
	}
}
