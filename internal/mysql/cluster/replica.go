package cluster

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// clock orders writes and readings of a primary's position. It ticks before
// each reading, so a reading has every write whose mark is no later than its tick.
var clock atomic.Uint64

// Nodes beyond so many share a mark, which costs only needless waits.
const markSlots = 8

var (
	errNoPosition = errors.New("the primary has no GTID position")
	errBehind     = errors.New("the replica is behind")
)

// Marks record when someone last wrote to each node.
type Marks [markSlots]atomic.Uint64

// A Touched is a set of nodes.
type Touched uint8

// Add puts a node in the set.
func (s *Touched) Add(n *Node) { *s |= 1 << n.slot }

// Note records writes that servers have acknowledged. It must come before their client is told.
func (m *Marks) Note(nodes Touched) {
	mark := clock.Load() + 1
	for slot := range m {
		if nodes&(1<<slot) != 0 {
			raise(&m[slot], mark)
		}
	}
}

func raise(value *atomic.Uint64, to uint64) {
	for old := value.Load(); old < to && !value.CompareAndSwap(old, to); {
		old = value.Load()
	}
}

// Recovered records a commit that was finished after its client's mark.
func (n *Node) Recovered() { raise(&n.floor, clock.Load()+1) }

// AssumeWritten is for a node that clients may have written to under another name.
func (n *Node) AssumeWritten() { n.born.Store(clock.Load() + 1) }

// Replica returns one that has the marked writes, or nil if the primary should answer. marks may be nil.
func (n *Node) Replica(t *netloop.Task, marks *Marks) *backend.Server {
	v := n.view.Load()
	switch {
	case n.debts.Load() > 0, len(v.rotation) == 0 && v.standIn == nil:
		return nil
	case v.standIn != nil:
		return v.standIn.Server
	}
	i, lot := 0, rand.IntN(v.weight)
	for ; i < len(v.rotation) && lot >= v.rotation[i].weight; i++ {
		lot -= v.rotation[i].weight
	}
	if i == len(v.rotation) {
		return nil
	}
	var need uint64
	if marks != nil {
		need = max(marks[n.slot].Load(), n.born.Load())
	}
	if need > 0 {
		need = max(need, n.floor.Load())
	}
	var hopeful *member
	for turn := range v.rotation {
		m := v.rotation[(i+turn)%len(v.rotation)].member
		if m.fresh.Load() >= need {
			return m.Server
		}
		if hopeful != nil {
			continue
		}
		if n.urge(t.Loop(), m, need); !m.behind.Load() {
			hopeful = m
		}
	}
	if hopeful == nil {
		return nil
	}
	return hopeful.await(t, v, need)
}

func (m *member) await(t *netloop.Task, v *view, need uint64) *backend.Server {
	if !m.caughtUp.Await(t, t.Loop().Now()+v.cfg.ReplicaWait, func() bool { return m.fresh.Load() >= need || m.behind.Load() }) && t.Interrupt == nil {
		m.behind.Store(true)
	}
	if m.fresh.Load() >= need {
		return m.Server
	}
	return nil
}

// urge starts rounds until a replica has reached a mark. All who wait for it share each round.
func (n *Node) urge(loop *netloop.Loop, m *member, need uint64) {
	if raise(&m.wanted, need); !m.catching.CompareAndSwap(false, true) {
		return
	}
	loop.Go(netloop.JobFunc(func(t *netloop.Task) {
		defer m.caughtUp.Broadcast()
		began, limit := loop.Now(), n.view.Load().cfg.ReplicaWait
		err := n.catchUp(t, m)
		if m.behind.Store(err != nil); err != nil {
			m.caughtUp.Broadcast()
			t.Sleep(began + limit - loop.Now()) // so that a round which fails at once is not repeated for every read
		}
		m.catching.Store(false)
		if wanted := m.wanted.Load(); err == nil && wanted > m.fresh.Load() {
			n.urge(loop, m, wanted)
		}
	}))
}

// catchUp reads the primary's position, and has the replica wait for it.
func (n *Node) catchUp(t *netloop.Task, m *member) error {
	tick := clock.Add(1)
	v := n.view.Load()
	if v.primary == nil {
		return errNoPosition
	}
	var position []byte
	err := v.primary.Own(t, func(c *backend.Conn) error {
		logged, _ := positions(c)
		rows, err := c.Query(t, backend.Background+"SELECT "+logged)
		if err == nil && len(rows.Values) > 0 {
			position = rows.Values[0][0]
		}
		return err
	})
	if err != nil || position == nil {
		return errNoPosition
	}
	return m.Own(t, func(c *backend.Conn) error {
		wait := "WAIT_FOR_EXECUTED_GTID_SET"
		if c.Initial.Mode.MariaDB {
			wait = "MASTER_GTID_WAIT"
		}
		rows, err := c.Query(t, fmt.Sprintf("%sSELECT %s(%s,%.3f)", backend.Background, wait, scan.QuoteText(string(position)), v.cfg.ReplicaWait.Seconds()))
		if err != nil || rows.Text(0, 0) != "0" {
			return errBehind
		}
		raise(&m.fresh, tick)
		return nil
	})
}
