// Package sink stores the ingest door's events in a MySQL table or a kv stream. It knows nothing of their connections.
// An event is marked Stored only after its commit, and Rejected only if its own payload is at fault. In any doubt it stays Resend.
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
	// Store sets the result of each event that it stores or rejects. Its error says why the others must be resent.
	Store(ctx context.Context, events []Event) error
	// Workers is how many calls of Store should run at once.
	Workers() int
	Close()
}
