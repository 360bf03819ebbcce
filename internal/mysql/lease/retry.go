package lease

import (
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A Checkpoint is a client between two statements.
type Checkpoint struct {
	transaction
	movable bool
}

// Checkpoint records the client before a statement.
func (l *Lease) Checkpoint(c *Checkpoint) {
	if c.movable, l.undone = !l.open() && !l.Pinned(), false; c.movable {
		c.transaction = l.transaction
	}
}

// Movable reports whether the client had nothing on any server at a checkpoint, and has been pinned to none since.
func (l *Lease) Movable(c *Checkpoint) bool { return c.movable && !l.Pinned() }

// Rewind takes a movable client back to its checkpoint.
func (l *Lease) Rewind(t *netloop.Task, c *Checkpoint) {
	l.Rollback(t)
	l.Settle()
	l.transaction = c.transaction
}

// Undone reports whether the statement ran in a transaction of its own, which was rolled back.
func (l *Lease) Undone() bool { return l.undone }

// LostConnection reports whether one of the statement's connections has ended.
func (l *Lease) LostConnection() bool {
	return slices.ContainsFunc(l.held, func(c *backend.Conn) bool { return c != nil && c.Lost() })
}

// Switching reports whether some node has shown a sign of failing over.
func (c *Cluster) Switching(since time.Time) bool {
	return slices.ContainsFunc(c.Servers, func(n *cluster.Node) bool { return n.TroubledSince(since) })
}

// Replicated reports whether some node has replicas.
func (c *Cluster) Replicated() bool {
	return slices.ContainsFunc(c.Servers, (*cluster.Node).Replicated)
}
