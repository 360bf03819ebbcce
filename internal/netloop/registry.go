package netloop

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"
)

// A Registry is the set of one door's sessions. Each session is kept by the loop of its connection, so no lock is needed.
type Registry[S comparable] struct {
	group  *Group
	byLoop []map[S]*Conn
	count  atomic.Int64
}

func NewRegistry[S comparable](g *Group) *Registry[S] {
	r := &Registry[S]{group: g}
	for range g.loops {
		r.byLoop = append(r.byLoop, map[S]*Conn{})
	}
	return r
}

// Add registers a session, and returns the new number of sessions.
func (r *Registry[S]) Add(s S, c *Conn) int {
	r.byLoop[c.loop.index][s] = c
	return int(r.count.Add(1))
}

func (r *Registry[S]) Remove(s S, c *Conn) {
	delete(r.byLoop[c.loop.index], s)
	r.count.Add(-1)
}

// Len counts the sessions. Any goroutine may call it.
func (r *Registry[S]) Len() int64 { return r.count.Load() }

// Each visits every session on its loop, a few at a time so that the loops go on serving. A loop must not call it.
func (r *Registry[S]) Each(visit func(S)) {
	const perTurn = 500
	for _, l := range r.group.loops {
		var sessions []S
		l.Call(func() { sessions = slices.Collect(maps.Keys(r.byLoop[l.index])) })
		for some := range slices.Chunk(sessions, perTurn) {
			l.Call(func() {
				for _, s := range some {
					if r.byLoop[l.index][s] != nil { // It may have left between two turns.
						visit(s)
					}
				}
			})
		}
	}
}

// Drain calls leave on every session repeatedly, until all have closed or ctx ends. It then aborts the rest, and
// returns ctx's error if there were any.
func (r *Registry[S]) Drain(ctx context.Context, leave func(S)) error {
	const pause = 5 * time.Millisecond
	r.Each(leave)
	for r.Len() > 0 && ctx.Err() == nil {
		time.Sleep(pause)
		r.Each(leave)
	}
	if r.Len() == 0 {
		return nil
	}
	r.group.Each(func(l *Loop) {
		for _, c := range r.byLoop[l.index] {
			c.Abort(ErrStopped)
		}
	})
	return ctx.Err()
}
