package netloop

import (
	"testing"
	"time"
)

func TestActivityCountsClientsThatSendAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		clients int
		apart   time.Duration
		relays  bool
		want    bool
	}{
		"many":          {50, 10 * time.Microsecond, false, true},
		"few and fast":  {manyClients - 1, time.Microsecond, false, false},
		"very few":      {fewClients, time.Microsecond, false, false},
		"many and slow": {50, 200 * time.Microsecond, false, false},
		"behind a pool": {50, 10 * time.Microsecond, true, false},
	} {
		var w activity
		l, conns := &Loop{now: time.Second}, make([]Conn, c.clients)
		conns[0].dialled = c.relays
		for i := range 1000 {
			conns[i%c.clients].loop, l.now = l, l.now+c.apart
			w.record(&conns[i%c.clients])
		}
		if w.many(l.now) != c.want || w.many(l.now+3*activityWindow) || w.few() != (c.clients == fewClients) {
			t.Errorf("%s: %+v", name, w)
		}
	}
}
