package probe

import (
	"os"
	"testing"
	"time"
)

func TestProcAgreesWithTheProcessItself(t *testing.T) {
	total := func(u Usage) time.Duration { return u.User + u.System }
	before := total(OwnUsage())
	for before < 20*clockTick {
		before = total(OwnUsage())
	}
	seen, err := UsageOf(os.Getpid())
	// Each of its two times is rounded down to a tick.
	if after := total(OwnUsage()); err != nil || total(seen) < before-2*clockTick || total(seen) > after+clockTick {
		t.Errorf("%+v is not from %v to %v (%v)", seen, before, after, err)
	}
}
