package netloop

import (
	"context"
	"sync/atomic"
	"time"
)

// A Roster is the set of one door's sessions. Each session is kept by the loop of its connection, so no lock is needed.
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

// Add registers a session, and returns the new number of sessions.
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

// Drain calls leave on every session repeatedly, until all have closed or ctx ends. It then aborts the rest.
func (r *Roster[S]) Drain(ctx context.Context, leave func(S)) {
	const pause = 5 * time.Millisecond
	for r.Each(leave); r.Len() > 0 && ctx.Err() == nil; r.Each(leave) {
		time.Sleep(pause)
	}
	r.group.Each(func(l *Loop) {
		for _, c := range r.byLoop[l.index] {
			c.Abort(ErrStopped)
		}
	})
}
