package command

import (
	"sync/atomic"
	"time"
)

// patience is how long a loop waits for a script, before it serves its other clients.
const patience = 5 * time.Millisecond

// StallPause is how soon a command that is Stalled should be tried again.
const StallPause = 5 * time.Millisecond

// The gate keeps all other commands out while a script runs. A script cannot hold the stripes
// for that, since then no loop would be free to hear SCRIPT KILL. A command looks at the gate
// once it has its stripes, so it runs wholly before the script's first use of them, or not at all.
type gate struct {
	token chan struct{}
	held  atomic.Bool
	// since is when the running script began, in Unix milliseconds, or 0.
	since atomic.Int64
	// missedAt is when a command last gave up waiting for it.
	missedAt atomic.Int64
}

// contested reports whether a command that has waited is about to try again, so that a new script should let it go first.
func (g *gate) contested(now int64) bool { return now-g.missedAt.Load() <= 2*StallPause.Milliseconds() }

func (g *gate) take() (taken bool) {
	defer func() {
		if !taken {
			g.missedAt.Store(time.Now().UnixMilli())
		}
	}()
	select {
	case g.token <- struct{}{}:
	default:
		if since := g.since.Load(); since != 0 && time.Since(time.UnixMilli(since)) > patience+time.Millisecond {
			return false
		}
		select {
		case g.token <- struct{}{}:
		case <-time.After(patience):
			return false
		}
	}
	g.held.Store(true)
	return true
}

func (g *gate) release() {
	g.since.Store(0)
	g.held.Store(false)
	<-g.token
}

func (s *Server) busy() bool {
	since := s.gate.since.Load()
	return since != 0 && time.Now().UnixMilli()-since > s.busyMillis.Load()
}
