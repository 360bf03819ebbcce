package ingest

import (
	"fmt"
	"sync/atomic"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/status"
)

// batchClasses count batches of up to 1, 4, 16 ... 4096 events.
const batchClasses = 7

// counters are those of a topic's name, and outlast its settings.
type counters struct {
	clients, requests atomic.Int64
	responses         [frame.Unauthorized]atomic.Int64 // by result
	latency, batches  status.Histogram
}

// Topics describes each that is configured. It is safe to call at any time.
func (d *Door) Topics() (rows []status.Topic) {
	e := d.era.Load()
	for _, cfg := range e.Topics {
		t := e.routes[cfg.Name].topic
		row := status.Topic{
			Topic: cfg.Name, Sink: cfg.Sink, Clients: t.clients.Load(), BatchSizes: []string{},
			Stored: t.responses[frame.Stored].Load(), Resend: t.responses[frame.Resend].Load(), Rejected: t.responses[frame.Rejected].Load(),
		}
		row.Requests, row.Responses = t.requests.Load(), row.Stored+row.Resend+row.Rejected
		t.latency.AddTo(&row.Latency)
		t.batches.AddTo(&row.Sizes)
		for class := range batchClasses {
			upTo := int64(row.Sizes.UpTo(2 * class))
			if class == batchClasses-1 {
				upTo = int64(row.Sizes.Count())
			}
			if n := upTo - row.Batches; n > 0 {
				row.Batches, row.BatchSizes = upTo, append(row.BatchSizes, fmt.Sprintf("up to %d: %d", 1<<(2*class), n))
			}
		}
		row.MeanBatch = float64(10*int64(row.Sizes.Sum)/max(row.Batches, 1)) / 10
		row.PendingBytes = t.room.inUse()
		rows = append(rows, row)
	}
	return rows
}
