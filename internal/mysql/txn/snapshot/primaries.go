package snapshot

import (
	"reflect"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	turnLock = "'carpool-gate-turn'"
	// With this a server drops the connection of a proxy that has frozen. It must be longer than maxRest.
	shortenTimeout = "SET SESSION wait_timeout=2"
	// stepTimeout bounds the wait for a server's answer in a pause, and leaveOutTime is how long pauses then do without it.
	stepTimeout  = 2 * time.Second
	leaveOutTime = 5 * time.Second
)

// primaries are the proxy's own connections to the nodes that take part in a pause. Errors on them are passed over:
// they can only make the pause useless, which the readers find out for themselves.
type primaries struct {
	*Gate
	nodes []int
	conns []*backend.Conn
}

func (g *Gate) borrow(t *netloop.Task) *primaries {
	conns := make([]*backend.Conn, len(g.Nodes))
	t.Each(len(conns), func(t *netloop.Task, node int) {
		server := g.Nodes[node].Current(cluster.Maintenance)
		if server == nil || t.Loop().Now() < g.leftOutUntil[node] {
			return
		}
		var err error
		conns[node], err = server.BorrowOwnConn(t)
		if err != nil {
			g.leftOutUntil[node] = t.Loop().Now() + leaveOutTime
		}
	})
	held := &primaries{Gate: g}
	for node, c := range conns {
		if c != nil {
			held.nodes = append(held.nodes, node)
			held.conns = append(held.conns, c)
		}
	}
	return held
}

// takeTurn waits a second for any other proxy's pause, and its rest, to end.
func (p *primaries) takeTurn(t *netloop.Task) bool {
	first := p.conns[0]
	first.Stream().SetTimeout(stepTimeout)
	first.Pipeline(shortenTimeout)
	rows, _ := first.Query(t, backend.BackgroundComment+"SELECT GET_LOCK("+turnLock+",1)")
	first.Stream().SetTimeout(0)
	return rows.Text(0, 0) == "1"
}

// ask runs a statement on every node side by side, and reports whether all succeeded.
func (p *primaries) ask(t *netloop.Task, sqlFor func(i int) string) (results []backend.Rows, ok bool) {
	results = make([]backend.Rows, len(p.conns))
	ok = true
	t.Each(len(p.conns), func(t *netloop.Task, i int) {
		c := p.conns[i]
		c.Stream().SetTimeout(stepTimeout)
		defer c.Stream().SetTimeout(0)
		var err error
		results[i], err = c.Query(t, backend.BackgroundComment+sqlFor(i))
		ok = ok && err == nil
	})
	return results, ok
}

func (p *primaries) readDigests(t *netloop.Task) (ledger.Digests, error) {
	for _, c := range p.conns {
		c.Stream().SetTimeout(stepTimeout)
		defer c.Stream().SetTimeout(0)
	}
	p.Ledger.AskForDigests(p.nodes, p.conns)
	return p.Ledger.ReadDigests(t, p.nodes, p.conns)
}

func (p *primaries) lockOf(i int) string { return xa.GateLock(p.Nodes[p.nodes[i]]) }

// holdCommits makes further commits wait before their decision.
func (p *primaries) holdCommits(t *netloop.Task) {
	for _, c := range p.conns[1:] {
		c.Pipeline(shortenTimeout)
	}
	p.ask(t, func(i int) string { return "DO GET_LOCK(" + p.lockOf(i) + ",1)" })
}

// resumeCommits lets the commits go on, and reports whether any is under way. Such a one has prepared its branches.
func (p *primaries) resumeCommits(t *netloop.Task) (delayedCommits bool) {
	for i, c := range p.conns {
		c.Pipeline("DO RELEASE_LOCK(" + p.lockOf(i) + ")")
	}
	prepared, ok := p.ask(t, func(int) string { return "XA RECOVER" })
	return !ok || slices.ContainsFunc(prepared, func(rows backend.Rows) bool { return len(rows.Values) > 0 })
}

// drain waits until every commit that has begun to make its decision is visible on all its nodes.
func (p *primaries) drain(t *netloop.Task, deadline time.Duration) bool {
	_, decided := p.ask(t, func(i int) string { return p.conns[i].SelectWithin(maxDrain, ledger.AwaitDecisions) })
	for began := t.Loop().Now(); ; {
		digests, err := p.readDigests(t)
		switch {
		case err != nil:
			return false
		case digests.Agree():
			return decided
		case t.Loop().Now() >= deadline:
			return p.repair(t, digests)
		}
		// Most commits end within a few round trips, which is less than a timer can measure.
		t.Sleep(((t.Loop().Now() - began) / 4).Truncate(time.Millisecond))
	}
}

// repair makes the digests agree if no prepared branch is going to, as after a failover that lost a commit or the
// restore of one node. Otherwise no read across those nodes would ever succeed again.
func (p *primaries) repair(t *netloop.Task, before ledger.Digests) bool {
	if !p.hasLasted(t, before) || p.MayAwaitCommit(t, config.Map(p.conns, func(c *backend.Conn) *backend.Server { return c.Server })) {
		return false
	}
	// A branch that was not listed may have committed just before that.
	after, err := p.readDigests(t)
	if err != nil || !reflect.DeepEqual(before, after) {
		return false
	}
	for i := range p.nodes {
		for j := range i {
			difference := after.Difference(i, j)
			if difference == 0 {
				continue
			}
			p.conns[i].Stream().SetTimeout(stepTimeout) // The next step clears it.
			if p.Ledger.CorrectDigest(t, p.conns[i], p.nodes[i], p.nodes[j], difference) != nil {
				return false
			}
			p.Log.Warn("two nodes do not have the same transactions, so one may have lost its part of some",
				"node", p.Nodes[p.nodes[i]].Name, "other", p.Nodes[p.nodes[j]].Name)
		}
	}
	return true
}

// hasLasted reports whether the same differences were seen a while ago. A commit under LOCK TABLES makes brief ones.
func (p *primaries) hasLasted(t *netloop.Task, digests ledger.Digests) bool {
	const lasting = 2 * time.Second
	var differences []uint64
	for i := range digests {
		for j := range i {
			differences = append(differences, digests.Difference(i, j))
		}
	}
	if !slices.Equal(differences, p.differences) {
		p.differences = differences
		p.differSince = t.Loop().Now()
	}
	return t.Loop().Now()-p.differSince >= lasting
}

// release ends the turn, and gives the connections back as they were.
func (p *primaries) release(t *netloop.Task) {
	for _, c := range p.conns {
		c.Pipeline("SET SESSION wait_timeout=DEFAULT")
	}
	_, ok := p.ask(t, func(int) string { return "DO RELEASE_LOCK(" + turnLock + ")" })
	for i, c := range p.conns {
		if c.Lost() {
			p.leftOutUntil[p.nodes[i]] = t.Loop().Now() + leaveOutTime
		}
		if !ok {
			c.NoReuse("it may hold a lock")
		}
		c.Release()
	}
}
