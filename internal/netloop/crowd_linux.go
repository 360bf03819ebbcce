package netloop

import "time"

const (
	fewClients  = 3
	crowdSize   = 16
	crowdWindow = time.Millisecond
)

// A crowd tells when many clients are sending at once. A loop then does better to let their requests
// gather than to wake for each: they share its system calls, and no sender has to wake it.
type crowd struct {
	since           time.Duration // when this window began
	count, previous int           // clients heard in it, and in the one before
	// relayedAt is when a server was last heard. Its answers must not wait, for many clients wait on them.
	relayedAt time.Duration
}

func (w *crowd) heard(c *Conn) {
	now := c.loop.now
	if age := now - w.since; age > 2*crowdWindow {
		w.since, w.count, w.previous = now, 0, 0
	} else if age > crowdWindow {
		w.since, w.count, w.previous = now, 0, w.count
	}
	if c.dialled {
		w.relayedAt = now
	} else if c.heardIn != w.since {
		c.heardIn = w.since
		w.count++
	}
}

func (w *crowd) present(now time.Duration) bool {
	return max(w.count, w.previous) >= crowdSize && now-w.since < 2*crowdWindow && now-w.relayedAt > 2*crowdWindow
}

// few reports that polling can pay. More clients keep the cores awake, and need them.
func (w *crowd) few() bool { return max(w.count, w.previous) <= fewClients }
