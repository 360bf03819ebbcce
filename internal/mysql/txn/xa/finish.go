package xa

import (
	"errors"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	// While a branch's connection is closing, MariaDB answers XA COMMIT with OK and commits nothing.
	// That lasts a little longer than the connection's named locks do.
	closingTime = 100 * time.Millisecond
	// A client waits this long for the last branch of a transaction that has committed.
	maxClientWait = 2 * time.Second
	// A reachable primary gets this long to commit that branch, before it serves clients again.
	maxRetryTime = time.Minute
	retryPause   = 100 * time.Millisecond
)

var errOwned = errors.New("the connection that prepared it is still open")

// checkOrphaned fails while the connection that prepared a branch is still open.
func checkOrphaned(t *netloop.Task, c *backend.Conn, b Branch) error {
	rows, err := c.Query(t, backend.BackgroundComment+"SELECT IS_USED_LOCK("+b.lock()+")")
	if err == nil && rows.Text(0, 0) != "" {
		return errOwned
	}
	return err
}

// finish ends a prepared branch from outside its connection, and reports whether it was still there.
func (c *Coordinator) finish(t *netloop.Task, node int, b Branch, commit bool) (found bool, err error) {
	err = c.Nodes[node].Write(t, func(conn *backend.Conn) error {
		// There are two pauses, in case the server itself is stalled during one of them.
		for range 2 {
			if err := checkOrphaned(t, conn, b); err != nil {
				return err
			}
			if conn.Initial.Mode.MariaDB {
				t.Sleep(closingTime)
			}
		}
		if err := c.checkPrimary(t, Participant{Node: node, Conn: conn}); err != nil { // it may have been demoted during the pauses
			return err
		}
		_, err := conn.Query(t, verb(commit)+b.String())
		found = !wire.HasCode(err, wire.CodeUnknownXID)
		// MariaDB reports a branch that changed nothing as rolled back.
		if !found || wire.HasCode(err, wire.CodeRolledBack) {
			return nil
		}
		return err
	})
	if commit {
		c.Nodes[node].Recovered()
	}
	return found, err
}

// commitOrphan commits a branch that lost its connection after its transaction committed. If that takes long, the
// client is answered first, and the node serves no clients until the branch commits, so that none misses its rows.
func (c *Coordinator) commitOrphan(client *netloop.Task, node int, b Branch) {
	loop := client.Loop()
	done := false
	var release func()
	loop.Go(netloop.JobFunc(func(t *netloop.Task) {
		defer func() {
			done = true
			if release != nil {
				release()
			} else {
				client.Wake()
			}
		}()
		for reached := loop.Now(); ; t.Sleep(retryPause) {
			_, err := c.finish(t, node, b, true)
			switch {
			case err == nil || c.Nodes[node].Closed():
				return
			case backend.IsGone(err) || c.Nodes[node].Current(cluster.Maintenance) == nil:
				reached = loop.Now()
			case loop.Now()-reached > maxRetryTime:
				c.Log.Error("cannot finish a committed transaction", "node", c.Nodes[node].Name, "xid", b.String(), "error", err)
				return
			}
		}
	}))
	for deadline := loop.Now() + maxClientWait; !done && client.ParkUntil(deadline); {
	}
	if !done {
		release = c.Nodes[node].HoldClients(loop.Now())
		c.Log.Warn("a committed transaction waits for a node", "node", c.Nodes[node].Name, "xid", b.String())
	}
}
