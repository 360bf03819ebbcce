// Package sink stores the ingest door's events. It knows nothing of their connections.
package sink

import (
	"context"
	"time"

	"github.com/carpooldb/carpool/frame"
)

// An Event is one Submit.
type Event struct {
	Client     string
	ID         frame.ID
	Payload    []byte
	ReceivedAt time.Time

	// Result is Resend until a sink sets it. Cause says why it is Rejected.
	Result frame.Result
	Cause  error
}

func (e *Event) reject(cause error) { e.Result, e.Cause = frame.Rejected, cause }

// A Sink is where a topic's events go.
type Sink interface {
	// Store sets the results of the events that it has stored or rejected. Its error is why the rest must be resent.
	Store(ctx context.Context, events []Event) error
	// Workers is how many calls of Store should run at once.
	Workers() int
	Close()
}
