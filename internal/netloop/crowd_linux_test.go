package netloop

import (
	"testing"
	"time"
)

func TestOnlyManyClientsAtOnceAreACrowd(t *testing.T) {
	for name, c := range map[string]struct {
		clients int
		apart   time.Duration
		relays  bool
		want    bool
	}{
		"many":          {50, 10 * time.Microsecond, false, true},
		"few and fast":  {crowdSize - 1, time.Microsecond, false, false},
		"very few":      {fewClients, time.Microsecond, false, false},
		"many and slow": {50, 200 * time.Microsecond, false, false},
		"behind a pool": {50, 10 * time.Microsecond, true, false},
	} {
		var w crowd
		l, conns := &Loop{now: time.Second}, make([]Conn, c.clients)
		conns[0].dialled = c.relays
		for i := range 1000 {
			conns[i%c.clients].loop, l.now = l, l.now+c.apart
			w.heard(&conns[i%c.clients])
		}
		if w.present(l.now) != c.want || w.present(l.now+3*crowdWindow) || w.few() != (c.clients == fewClients) {
			t.Errorf("%s: %+v", name, w)
		}
	}
}
