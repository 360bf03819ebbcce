package netloop

import (
	"context"
	"sync/atomic"
	"time"
)

// A Roster is the sessions of one door. Each stays on the loop of its connection.
type Roster[S comparable] struct {
	group  *Group
	byLoop []map[S]*Conn
	count  atomic.Int64
}

// NewRoster returns an empty roster.
func NewRoster[S comparable](g *Group) *Roster[S] {
	r := &Roster[S]{group: g}
	for range g.loops {
		r.byLoop = append(r.byLoop, map[S]*Conn{})
	}
	return r
}

// Add enters a session, and returns how many there are with it.
func (r *Roster[S]) Add(s S, c *Conn) int {
	r.byLoop[c.loop.index][s] = c
	return int(r.count.Add(1))
}

// Remove undoes Add.
func (r *Roster[S]) Remove(s S, c *Conn) {
	delete(r.byLoop[c.loop.index], s)
	r.count.Add(-1)
}

// Len counts the sessions. Any goroutine may call it.
func (r *Roster[S]) Len() int64 { return r.count.Load() }

// Each visits every session on its loop. A loop must not call it.
func (r *Roster[S]) Each(visit func(S)) {
	r.group.Each(func(l *Loop) {
		for s := range r.byLoop[l.index] {
			visit(s)
		}
	})
}

// Drain keeps asking the sessions to leave, until all have or ctx ends. It then cuts off the rest.
func (r *Roster[S]) Drain(ctx context.Context, leave func(S)) (allLeft bool) {
	const pause = 5 * time.Millisecond
	for r.Each(leave); r.Len() > 0 && ctx.Err() == nil; r.Each(leave) {
		time.Sleep(pause)
	}
	allLeft = r.Len() == 0
	r.group.Each(func(l *Loop) {
		for _, c := range r.byLoop[l.index] {
			c.Abort(ErrStopped)
		}
	})
	return allLeft
}
