package cache

import (
	"errors"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/binlog"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	// maxCheckWait is the longest that a hit waits for its check.
	maxCheckWait = 50 * time.Millisecond
	// While checks are too slow to wait for, one is made this often, to learn when they are quick again.
	probeInterval = 10 * time.Millisecond
	// Reading the binlog's end waits for the disk while a transaction is being flushed. If rounds take longer than slowRound,
	// MariaDB is asked for its committed position instead, for slowPeriod. That does not wait, but costs ten times the work.
	slowRound  = 2 * time.Millisecond
	slowPeriod = time.Second
)

// A checker makes sure, for one loop's hits, that a node's history has every commit so far. It does so in rounds, one at a time.
// A round reads where the binlog ends, and waits until the stream has come that far. It serves the hits that arrived before it began.
type checker struct {
	loop     *netloop.Loop
	follower *follower

	// These count rounds. confirmed is the latest that succeeded, and did so for the history of that generation.
	wanted, begun, ended, confirmed uint64
	generation                      uint64
	running                         bool
	roundEnded                      [2]netloop.Signal // for the even rounds and the odd ones

	beganAt, endedAt time.Duration // of the latest round
	usual            time.Duration // a moving average of the rounds' times
	slowUntil        time.Duration

	slowdown slowdown // of the reads that did not wait for a round
}

// delay estimates how long a hit would wait.
func (c *checker) delay() time.Duration {
	if c.begun > c.ended {
		return max(c.usual, c.loop.Now()-c.beganAt)
	}
	return c.usual
}

// request returns the number of a round that has not begun yet, and sees to it that it will.
func (c *checker) request() uint64 {
	c.wanted = c.begun + 1
	if !c.running {
		c.running = true
		c.loop.GoLast(c) // So the round serves all the reads of this pass.
	}
	return c.wanted
}

// probe is request for a hit that will not wait.
func (c *checker) probe() {
	if !c.running && c.loop.Now()-c.endedAt > probeInterval {
		c.request()
	}
}

// await reports whether a round, or a later one, succeeds in time for a history of the given generation.
func (c *checker) await(t *netloop.Task, round, generation uint64, deadline time.Duration) bool {
	c.roundEnded[round%2].Await(t, deadline, func() bool { return c.ended >= round })
	return c.confirmed >= round && c.generation == generation
}

// Run is the task of one round.
func (c *checker) Run(t *netloop.Task) {
	c.begun++
	c.beganAt = c.loop.Now()
	if h := c.follower.current(); h != nil && c.catchUp(t, h) {
		c.confirmed = c.begun
		c.generation = h.generation.Load()
	}
	c.ended++
	c.endedAt = c.loop.Now()
	const weight = 8
	c.usual += (min(c.endedAt-c.beganAt, maxCheckWait) - c.usual) / weight
	c.roundEnded[c.ended%2].BroadcastFrom(c.loop)
	c.running = c.wanted > c.begun
	if c.running {
		c.loop.GoLast(c)
	}
}

func (c *checker) catchUp(t *netloop.Task, h *history) bool {
	visible := h.visibleTo()
	read := binlog.End
	if c.usual > slowRound && c.beganAt > c.slowUntil {
		c.slowUntil = c.beganAt + slowPeriod
	}
	if h.mariaDB && c.beganAt < c.slowUntil {
		read = binlog.Committed
	}
	var end binlog.Place
	err := h.withConn(t, func(conn *backend.Conn) (err error) {
		end, err = read(t, conn)
		return err
	})
	if err != nil {
		return false
	}
	if end.Position < visible {
		h.end(errors.New("the binlog was reset"))
		return false
	}
	hasReached := func() bool { return h.streamedTo() >= end.Position }
	if hasReached() {
		return true
	}
	h.advanced.Await(t, c.loop.Now()+maxCheckWait, func() bool { return hasReached() || h.hasEnded() })
	return hasReached()
}
