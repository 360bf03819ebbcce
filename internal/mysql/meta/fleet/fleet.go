// Package fleet tells the proxies on the same nodes of each other's DDL.
//
// They signal through named locks on the default node, which need no table and
// no grant. Two locks are seats: while there is another proxy, one of them is
// another's. A third is held after DDL, for long enough that all have looked.
package fleet

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	lonePoll    = 500 * time.Millisecond
	companyPoll = 50 * time.Millisecond
	failedPoll  = 2 * time.Second
	// notice is how long DDL is signalled before its client is answered.
	notice = 3 * companyPoll
)

// The columns say whether another proxy is there, whether one signals, and whether this one has just taken a seat.
var pollSQL = backend.Background + strings.NewReplacer("$1", "'carpool-seat-1'", "$2", "'carpool-seat-2'", "$ddl", "'carpool-ddl'", "$me", "CONNECTION_ID()").Replace(
	"SELECT IS_USED_LOCK($1)<>$me OR IS_USED_LOCK($2)<>$me, IS_USED_LOCK($ddl)<>$me,"+
		" IF(IS_USED_LOCK($1)<=>$me OR IS_USED_LOCK($2)<=>$me, 0, IF(GET_LOCK($1,0), 1, GET_LOCK($2,0))),"+
		" IF(%t, IF(IS_USED_LOCK($ddl)<=>$me, 1, GET_LOCK($ddl,0)), RELEASE_LOCK($ddl))")

// A Fleet is this proxy's link to the others. Every loop shares it.
type Fleet struct {
	// Schema counts the DDL that has passed through any of them.
	Schema atomic.Uint64

	node    atomic.Pointer[cluster.Node]
	woken   netloop.Signal
	company atomic.Bool
	// Times on the loops' clock.
	polledAt, seatedAt, signalUntil atomic.Int64
}

// Meet sets the node on which the proxies find each other, or nil to leave.
func (f *Fleet) Meet(node *cluster.Node) { f.node.Store(node) }

// Run watches for the others' DDL, until the proxy leaves.
func (f *Fleet) Run(t *netloop.Task) {
	for f.node.Load() != nil {
		began, pause := t.Loop().Now(), lonePoll
		switch err := f.poll(t); {
		case err != nil && !backend.IsGone(err):
			pause = failedPoll
		case f.company.Load():
			pause = companyPoll
		}
		company := f.company.Load()
		f.woken.Await(t, began+pause, func() bool { return f.company.Load() && !company })
	}
}

func (f *Fleet) poll(t *netloop.Task) error {
	node := f.node.Load()
	if node == nil || node.Current(cluster.Upkeep) == nil {
		return nil
	}
	return node.Try(t, cluster.Upkeep, func(server *backend.Server) error {
		return server.Watch(t, func(c *backend.Conn) error {
			asked := t.Loop().Now()
			rows, err := c.Query(t, fmt.Sprintf(pollSQL, asked < time.Duration(f.signalUntil.Load())))
			if err != nil {
				return err
			}
			company := rows.Text(0, 0) == "1"
			// After a longer gap a signal may have come and gone.
			if gap := t.Loop().Now() - time.Duration(f.polledAt.Swap(int64(asked))); rows.Text(0, 1) == "1" || company && gap > notice {
				f.Schema.Add(1)
			}
			if rows.Text(0, 2) == "1" {
				f.seatedAt.Store(int64(asked))
			}
			if f.company.Swap(company) != company {
				f.woken.Broadcast()
			}
			return nil
		})
	})
}

// Announce outdates what every proxy knows of the tables, and waits until they have had time to notice.
func (f *Fleet) Announce(t *netloop.Task) {
	f.Schema.Add(1)
	if f.poll(t) != nil || !f.company.Load() {
		return
	}
	// A proxy that was alone until this one came is still looking seldom.
	until := max(t.Loop().Now(), time.Duration(f.seatedAt.Load())+lonePoll) + notice
	f.signalUntil.Store(int64(until))
	if f.poll(t) == nil {
		t.Sleep(until - t.Loop().Now())
	}
}
