package backend

import (
	"testing"

	"github.com/carpooldb/carpool/internal/netloop"
)

func TestMySQLDisconnectsAfterItsIdleTimeout(t *testing.T) {
	f := newFake(t, 1)
	c := f.get(alice)
	f.run(func(task *netloop.Task) {
		if _, err := c.Query(task, "FAIL 4031"); !IsGone(err) || !c.Lost() || f.faults != 1 {
			t.Errorf("got %v, and %d faults", err, f.faults)
		}
	})
}
