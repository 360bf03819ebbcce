package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A proxy stores the ids of its own block without looking for them first. So before an explicit id from another's block
// is used, all blocks are taken back. A table has two floors for that, each of which is an id:
//
//  1. The proxy raises the floor "wanted" above every block, and announces a change.
//  2. Each proxy drops its ids below that floor, and acknowledges once the INSERTs that have such ids have run.
//  3. The proxy raises the floor "settled". An id below that is either in a shard, or will be looked for by whoever wants it.
const createIDFloors = "CREATE TABLE IF NOT EXISTS _carpool.id_floors (" + TableKey +
	", wanted BIGINT UNSIGNED NOT NULL, settled BIGINT UNSIGNED NOT NULL) ENGINE=InnoDB"

const (
	// maxClaimWait is how long an INSERT waits for another of this proxy that has the same id.
	maxClaimWait = 10 * time.Second
	// An INSERT whose ids are taken back is stopped after stopClaimAfter. Together these are shorter than a proxy's lease.
	stopClaimAfter = time.Second
	stoppingTime   = 500 * time.Millisecond
)

// A Claim is the ids that one INSERT is about to store without looking for them.
type Claim struct {
	// Stop makes the INSERT fail. Any goroutine may call it.
	Stop func()

	ledger *Ledger
	rule   *shard.Rule
	// schema is the schema counter when the first of its ids was taken.
	schema                         uint64
	explicit                       []uint64 // in order
	firstGenerated, afterGenerated uint64
}

// register needs the lock.
func (l *Ledger) register(claim *Claim, rule *shard.Rule, c *counter) {
	if claim.rule == nil {
		claim.ledger = l
		claim.rule = rule
		claim.schema = c.schema
		l.claims[claim] = true
	}
}

// Release says that a claim's rows are in their shards, committed or not, or else will never be.
func (l *Ledger) Release(t *netloop.Task, claim *Claim) {
	if claim.rule == nil {
		return
	}
	l.mu.Lock()
	delete(l.claims, claim)
	l.mu.Unlock()
	l.claimEnded.BroadcastFrom(t.Loop())
}

func (c *Claim) has(id uint64) bool {
	_, isExplicit := slices.BinarySearch(c.explicit, id)
	return isExplicit || c.firstGenerated <= id && id < c.afterGenerated
}

func (c *Claim) least() uint64 {
	if c.explicit != nil {
		return c.explicit[0]
	}
	return c.firstGenerated
}

// awaitClaims waits until no claim matches, and otherwise returns copies of those that still do at the deadline.
func (m *Memory) awaitClaims(t *netloop.Task, wait time.Duration, matches func(*Claim) bool) (left []Claim) {
	m.claimEnded.Await(t, t.Loop().Now()+wait, func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		left = nil
		for claim := range m.claims {
			if matches(claim) {
				left = append(left, *claim)
			}
		}
		return left == nil
	})
	return left
}

// AwaitOlderClaims waits for the INSERTs that took their ids before the latest change was announced. It stops those
// that take long, if the change has taken their ids back.
func (m *Memory) AwaitOlderClaims(t *netloop.Task) {
	now := m.schema.Load()
	isOlder := func(claim *Claim) bool { return claim.schema < now }
	stopped := false
	for _, claim := range m.awaitClaims(t, stopClaimAfter, isOlder) {
		if wanted, _, err := claim.ledger.floorsOf(t, claim.rule); err != nil || wanted > claim.least() {
			claim.Stop()
			stopped = true
		}
	}
	if stopped {
		m.awaitClaims(t, stoppingTime, isOlder)
	}
}

func (l *Ledger) floorsOf(t *netloop.Task, rule *shard.Rule) (wanted, settled uint64, err error) {
	rows, err := l.nodes[rule.On[0]].Query(t, cluster.Maintenance, "SELECT wanted, settled FROM _carpool.id_floors"+whereTable(rule))
	if IsMissing(err) {
		return 0, 0, nil
	}
	wanted, _ = scan.ParseUint([]byte(rows.Text(0, 0)))
	settled, _ = scan.ParseUint([]byte(rows.Text(0, 1)))
	return wanted, settled, err
}

func (l *Ledger) readFloors(t *netloop.Task, rule *shard.Rule) error {
	schema := l.schema.Load()
	wanted, settled, err := l.floorsOf(t, rule)
	if err == nil {
		l.withCounter(rule, func(c *counter) {
			c.next = max(c.next, wanted)
			c.settled = settled
			c.schema = schema
		})
	}
	return err
}

// ErrClaimLost says that an INSERT must get its ids again.
var ErrClaimLost = errors.New("the INSERT's ids have been taken back")

// Settle returns once no INSERT of any proxy will store one of some ids without looking for it. The ids are those
// that Observe has returned. allExist is asked before blocks are taken back, since an id that is stored already is in no
// proxy's block. If they are, the caller loses its own claim too, and gets ErrClaimLost.
func (l *Ledger) Settle(t *netloop.Task, table IDTable, ids []uint64, own *Claim, allExist func(ids []uint64) (bool, error)) error {
	rule := table.Rule
	sharesAnID := func(claim *Claim) bool {
		return nameOf(claim.rule) == nameOf(rule) && slices.ContainsFunc(ids, claim.has)
	}
	if l.awaitClaims(t, maxClaimWait, sharesAnID) != nil {
		return cmp.Or(t.Interrupt, error(wire.Errorf(wire.CodeLockWaitTimeout, "carpool: another INSERT has been about to store the same id for %v", maxClaimWait)))
	}
	if l.unsettled(rule, ids) == nil {
		return nil
	}
	if err := l.readFloors(t, rule); err != nil {
		return err
	}
	ids = l.unsettled(rule, ids)
	if ids == nil {
		return nil
	}
	if exist, err := allExist(ids); err != nil || exist {
		return err
	}
	l.Release(t, own)
	return cmp.Or(l.takeBackBlocks(t, table), ErrClaimLost)
}

// unsettled returns those of some ids that may be in another proxy's block.
func (l *Ledger) unsettled(rule *shard.Rule, ids []uint64) (found []uint64) {
	l.withCounter(rule, func(c *counter) {
		for _, id := range ids {
			if id >= c.settled && id < c.ownFrom {
				found = append(found, id)
			}
		}
	})
	return found
}

func (l *Ledger) takeBackBlocks(t *netloop.Task, table IDTable) error {
	rule := table.Rule
	node := rule.On[0]
	if err := l.EnsureAdditions(t, node); err != nil {
		return err
	}
	// The margin spares another announcement where proxies get rising ids in turn.
	var margin, reached uint64
	l.withCounter(rule, func(c *counter) {
		margin = c.grow()
		reached = c.end
	})
	start, err := l.advance(t, table, reached, margin)
	if err != nil {
		return err
	}
	floor := max(start, reached) + margin
	raise := fmt.Sprintf("INSERT INTO _carpool.id_floors VALUES (%s,%d,0) ON DUPLICATE KEY UPDATE wanted=GREATEST(wanted,%[2]d)", keyOf(rule), floor)
	if _, err := l.exec(t, node, raise); err != nil {
		return err
	}
	if err := l.Announce(t); err != nil {
		return err
	}
	l.schema.Add(1) // This proxy acknowledges too.
	l.AwaitOlderClaims(t)
	if _, err := l.exec(t, node, fmt.Sprintf("UPDATE _carpool.id_floors SET settled=GREATEST(settled,%d)%s", floor, whereTable(rule))); err != nil {
		return err
	}
	return l.readFloors(t, rule)
}
