package state

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan"
)

// Past these limits a client stays pinned until it resets or leaves.
const (
	maxPins    = 1024
	maxPinName = 1024
)

// Pins are the pieces of a client's state that exist only on its connection to the default node.
type Pins map[plan.Pin]struct{}

// Any reports whether the client is pinned.
func (p Pins) Any() bool { return len(p) > 0 }

// Has reports whether the client has a piece of state.
func (p Pins) Has(pin plan.Pin) bool {
	_, ok := p[pin]
	return ok
}

// Add records a piece of state. The client must be holding the connection that has it.
func (p *Pins) Add(pin plan.Pin) {
	if *p == nil {
		*p = Pins{}
	}
	if len(*p) >= maxPins && !p.Has(pin) || len(pin.Name) > maxPinName {
		pin = plan.Pin{Reason: plan.OtherState}
	}
	(*p)[pin] = struct{}{}
}

// Names lists the pins that have one reason, in order.
func (p Pins) Names(reason plan.PinReason) (names []string) {
	for pin := range p {
		if pin.Reason == reason {
			names = append(names, pin.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Describe lists all the pins for an operator to read.
func (p Pins) Describe() []string {
	descriptions := []string{}
	for pin := range p {
		descriptions = append(descriptions, pin.String())
	}
	slices.Sort(descriptions)
	return descriptions
}
