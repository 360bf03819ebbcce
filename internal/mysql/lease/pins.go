package lease

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan"
)

// Past these limits a client stays pinned until it resets or leaves.
const (
	maxPins    = 1024
	maxPinName = 1024
)

// Pinned reports whether the client has state on its connection to the default node.
func (l *Lease) Pinned() bool { return len(l.pins) > 0 }

// has reports whether the client has a piece of state.
func (l *Lease) has(pin plan.Pin) bool {
	_, ok := l.pins[pin]
	return ok
}

// Pin keeps the default node's connection, which must be held.
func (l *Lease) Pin(pin plan.Pin) {
	if l.pins == nil {
		l.pins = map[plan.Pin]struct{}{}
	}
	if len(l.pins) >= maxPins && !l.has(pin) || len(pin.Name) > maxPinName {
		pin = plan.Pin{Reason: plan.OtherState}
	}
	l.pins[pin] = struct{}{}
}

// Unpin records that a piece of state is gone.
func (l *Lease) Unpin(pin plan.Pin) { delete(l.pins, pin) }

// Names lists the pins that have one reason.
func (l *Lease) Names(reason plan.Reason) (names []string) {
	for pin := range l.pins {
		if pin.Reason == reason {
			names = append(names, pin.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Reasons says why the client is pinned.
func (l *Lease) Reasons() (reasons []string) {
	for pin := range l.pins {
		reasons = append(reasons, pin.String())
	}
	slices.Sort(reasons)
	return reasons
}

// PinnedBy reports whether any of the pins has a reason.
func (l *Lease) PinnedBy(reason plan.Reason) bool {
	for pin := range l.pins {
		if pin.Reason == reason {
			return true
		}
	}
	return false
}
