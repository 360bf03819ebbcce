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
	// MariaDB answers OK and commits nothing while a branch's connection is still closing, which outlasts its locks.
	closingTime = 100 * time.Millisecond
	// A client waits this long for the last part of a transaction that has committed.
	clientPatience = 2 * time.Second
	// A reachable primary gets this long to finish that part, before clients are let back on it.
	debtPatience = time.Minute
	retryPause   = 100 * time.Millisecond
)

var errOwned = errors.New("the connection that prepared it is still open")

// checkOrphaned fails while a branch has a connection.
func checkOrphaned(t *netloop.Task, c *backend.Conn, b Branch) error {
	rows, err := c.Query(t, backend.Background+"SELECT IS_USED_LOCK("+b.lock()+")")
	if err == nil && rows.Text(0, 0) != "" {
		return errOwned
	}
	return err
}

// finish ends a prepared branch from outside its connection, and reports whether it was still there.
func (c *Coordinator) finish(t *netloop.Task, node int, b Branch, commit bool) (found bool, err error) {
	err = c.Servers[node].Write(t, func(conn *backend.Conn) error {
		// Twice, so that a server that stalls through one pause has the other.
		for range 2 {
			if err := checkOrphaned(t, conn, b); err != nil {
				return err
			}
			if conn.Initial.Mode.MariaDB {
				t.Sleep(closingTime)
			}
		}
		if err := c.checkPrimary(t, Part{Node: node, Conn: conn}); err != nil { // again, after the pauses
			return err
		}
		_, err := conn.Query(t, verb(commit)+b.String())
		// MariaDB reports a branch that changed nothing as rolled back.
		if found = !wire.HasCode(err, wire.CodeUnknownXID); !found || wire.HasCode(err, wire.CodeRolledBack) {
			return nil
		}
		return err
	})
	if commit {
		c.Servers[node].Recovered()
	}
	return found, err
}

// insist commits a branch whose transaction has committed. If that takes long the client is
// answered without it, and the node is closed to clients meanwhile, so that none misses the rows.
func (c *Coordinator) insist(client *netloop.Task, node int, b Branch) {
	loop, done := client.Loop(), false
	var settle func()
	loop.Go(netloop.JobFunc(func(t *netloop.Task) {
		defer func() {
			if done = true; settle != nil {
				settle()
			} else {
				client.Wake()
			}
		}()
		for reached := loop.Now(); ; t.Sleep(retryPause) {
			_, err := c.finish(t, node, b, true)
			switch {
			case err == nil || c.Servers[node].Closed():
				return
			case backend.IsGone(err) || c.Servers[node].Current(cluster.Upkeep) == nil:
				reached = loop.Now()
			case loop.Now()-reached > debtPatience:
				c.Log.Error("cannot finish a committed transaction", "node", c.Servers[node].Name, "xid", b.String(), "error", err)
				return
			}
		}
	}))
	for deadline := loop.Now() + clientPatience; !done && client.ParkUntil(deadline); {
	}
	if !done {
		settle = c.Servers[node].Owe(loop.Now())
		c.Log.Warn("a committed transaction waits for a node", "node", c.Servers[node].Name, "xid", b.String())
	}
}
