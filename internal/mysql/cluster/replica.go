package cluster

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// clock lets a client read its own writes from a replica, without learning their GTIDs.
//
// After a write, the client takes the clock's next value as its mark. The clock ticks before each reading of a
// primary's position, so that position has every write whose mark is no later than the tick. A replica that has
// applied the position has reached the tick, and may answer all those clients. Health checks supply most readings.
// A read that comes sooner starts a catch-up round: one reading, and one wait for it on the replica.
var clock atomic.Uint64

// With more nodes than markSlots, some share a slot. That costs only needless waits.
const markSlots = 8

// Marks hold the mark of the latest write to each node, by one client or by a group of clients.
type Marks [markSlots]atomic.Uint64

type NodeSet uint8

func (s *NodeSet) Add(n *Node) { *s |= 1 << n.slot }

// Record records writes that servers have acknowledged. Call it before the client is told of them.
func (m *Marks) Record(nodes NodeSet) {
	mark := clock.Load() + 1
	for slot := range m {
		if nodes&(1<<slot) != 0 {
			raise(&m[slot], mark)
		}
	}
}

// raise sets value to at least the given number.
func raise(value *atomic.Uint64, to uint64) {
	for old := value.Load(); old < to && !value.CompareAndSwap(old, to); {
		old = value.Load()
	}
}

// Recovered records a commit that was finished later than its client's mark says, so all writers must wait for it.
func (n *Node) Recovered() { raise(&n.recoveredMark, clock.Load()+1) }

// AssumeWritten makes every client wait as if it had just written, which it may have done under the node's old name.
func (n *Node) AssumeWritten() { n.addedMark.Store(clock.Load() + 1) }

// Replica picks, by weight, a replica that has the marked writes, and waits up to replica_wait if none has them yet.
// It returns nil if the primary should answer. With nil marks, any replica in the rotation will do.
func (n *Node) Replica(t *netloop.Task, marks *Marks) *backend.Server {
	v := n.view.Load()
	switch {
	case n.unfinished.Load() > 0, len(v.rotation) == 0 && v.reader == nil:
		return nil
	case v.reader != nil:
		return v.reader.Server
	}
	i := 0
	lot := rand.IntN(v.weight)
	for ; i < len(v.rotation) && lot >= v.rotation[i].weight; i++ {
		lot -= v.rotation[i].weight
	}
	if i == len(v.rotation) { // the rest of the weight is the primary's
		return nil
	}
	var need uint64
	if marks != nil {
		need = max(marks[n.slot].Load(), n.addedMark.Load())
	}
	if need > 0 {
		need = max(need, n.recoveredMark.Load())
	}
	var awaited *member
	for turn := range v.rotation {
		m := v.rotation[(i+turn)%len(v.rotation)].member
		if m.reached.Load() >= need {
			return m.Server
		}
		if awaited == nil {
			n.startCatchUp(t.Loop(), m, need)
			if !m.behind.Load() {
				awaited = m
			}
		}
	}
	if awaited == nil {
		return nil
	}
	return awaited.await(t, v, need)
}

func (m *member) await(t *netloop.Task, v *view, need uint64) *backend.Server {
	decided := func() bool { return m.reached.Load() >= need || m.behind.Load() }
	if !m.roundEnded.Await(t, t.Loop().Now()+v.cfg.ReplicaWait, decided) && t.Interrupt == nil {
		m.behind.Store(true)
	}
	if m.reached.Load() >= need {
		return m.Server
	}
	return nil
}

// startCatchUp runs rounds, one at a time, until a replica has reached a mark or a round fails. All readers share them.
func (n *Node) startCatchUp(loop *netloop.Loop, m *member, need uint64) {
	raise(&m.wanted, need)
	if !m.catchingUp.CompareAndSwap(false, true) {
		return
	}
	loop.Go(netloop.JobFunc(func(t *netloop.Task) {
		defer m.roundEnded.Broadcast()
		deadline := loop.Now() + n.view.Load().cfg.ReplicaWait
		caughtUp := n.catchUp(t, m)
		m.behind.Store(!caughtUp)
		if !caughtUp {
			m.roundEnded.Broadcast()
			t.Sleep(deadline - loop.Now()) // a round that fails at once must not be repeated for every read
		}
		m.catchingUp.Store(false)
		if wanted := m.wanted.Load(); caughtUp && wanted > m.reached.Load() {
			n.startCatchUp(loop, m, wanted)
		}
	}))
}

// catchUp is one round: it reads the primary's position, and reports whether the replica reaches that in time.
func (n *Node) catchUp(t *netloop.Task, m *member) bool {
	tick := clock.Add(1)
	v := n.view.Load()
	if v.primary == nil {
		return false
	}
	var rows backend.Rows
	err := v.primary.WithOwnConn(t, func(c *backend.Conn) (err error) {
		logged, _ := positionSQL(c)
		rows, err = c.Query(t, backend.BackgroundComment+"SELECT "+logged)
		return err
	})
	if err != nil || len(rows.Values) == 0 || rows.Values[0][0] == nil { // the position is NULL without GTIDs
		return false
	}
	position := scan.QuoteText(rows.Text(0, 0))
	err = m.WithOwnConn(t, func(c *backend.Conn) (err error) {
		wait := "WAIT_FOR_EXECUTED_GTID_SET"
		if c.Initial.Mode.MariaDB {
			wait = "MASTER_GTID_WAIT"
		}
		rows, err = c.Query(t, fmt.Sprintf("%sSELECT %s(%s,%.3f)", backend.BackgroundComment, wait, position, v.cfg.ReplicaWait.Seconds()))
		return err
	})
	if err != nil || rows.Text(0, 0) != "0" {
		return false
	}
	raise(&m.reached, tick)
	return true
}
