package txn

import (
	"errors"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// ReleaseIdle gives back the connections that neither the transaction nor a pin needs. It reports false if a needed
// one has been lost, in which case the client cannot go on.
func (c *Conns) ReleaseIdle(tx *Transaction) (intact bool) {
	intact = true
	for node, conn := range c.held {
		switch {
		case conn == nil:
		case tx.branch(node) != nil || c.pinnedTo(node):
			intact = intact && !conn.Lost()
		default:
			c.held[node] = nil
			conn.Release()
		}
	}
	return intact
}

func (c *Conns) pinnedTo(node int) bool { return c.Session.Pins.Any() && node == c.Default() }

// EndStatement is ReleaseIdle for a statement that has ended. It must come before the client is told of a write, so
// that whoever hears of the write also reads it.
func (c *Conns) EndStatement(tx *Transaction) (intact bool) {
	mayCommitLater := tx.onServer() || c.Session.Pins.Any()
	c.Router.publishWrites(mayCommitLater)
	c.Router.UsePrimaries()
	return c.ReleaseIdle(tx)
}

// ReleaseAll rolls back the transaction, drops the pinned state, and gives back every connection.
func (c *Conns) ReleaseAll(t *netloop.Task, tx *Transaction) {
	const timeout = time.Minute
	for node, conn := range c.held {
		if conn == nil {
			continue
		}
		conn.Stream().SetTimeout(timeout)
		switch {
		case conn.Busy() || c.Session.Pins.Has(clientXA):
			conn.NoReuse("its state is unknown") // A reset would break a prepared branch.
		case c.pinnedTo(node):
			// The reset frees the locks before the client goes on. It leaves too much behind for reuse.
			conn.NoReuse("it had a client's state")
			conn.Send(wire.ComResetConnection, nil)
			_, _ = conn.ReadAll(t)
		case tx.branch(node) != nil:
			tx.rollBackBranch(t, *tx.branch(node))
		}
		conn.Stream().SetTimeout(0)
		c.held[node] = nil
		conn.Release()
	}
	tx.current = current{}
	c.Session.Pins = nil
}

// AbortAll closes the client's connections, whose state is no longer known.
func (c *Conns) AbortAll() {
	for _, conn := range c.held {
		if conn != nil {
			conn.Abort(errors.New("its client failed"))
		}
	}
}
