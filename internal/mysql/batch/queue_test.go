package batch

import (
	"fmt"
	"testing"
	"time"
)

func TestSlowBatchesGoSideBySide(t *testing.T) {
	for _, test := range []struct {
		took                    time.Duration
		requests, before, after int
	}{
		{slowRequest, 8, 3, 2},
		{slowRequest, 8, 1, 1},
		{time.Second, 8, 1, 2},
		{time.Second, 8, 4, 4},
		{time.Second, minBatch - 1, 4, 3},
		{time.Second, 1, 1, 2},
	} {
		q := queue{limiter: &limiter{limit: 4}, maxInFlight: test.before}
		q.adapt(test.took, test.requests)
		expect(t, fmt.Sprintf("%+v", test), q.maxInFlight, test.after)
	}
}

func TestWaitingRequestsAreSharedBetweenTheQueriesThatCanStart(t *testing.T) {
	for _, test := range []struct{ waiting, maxInFlight, width, want int }{
		{40, 1, 8, 40}, {41, 2, 8, 21}, {6, 4, 8, minBatch}, {3, 4, 8, 3}, {500, 1, 8, 100},
		{60, 12, 1, 60}, {60, 12, 2, 30}, // The limiter lets fewer start than the queue would.
	} {
		q := queue{waiting: make([]*Request, test.waiting), inFlight: 1, maxInFlight: test.maxInFlight, maxRequests: 100}
		q.limiter = &limiter{inFlight: 1, width: test.width}
		expect(t, fmt.Sprintf("%+v", test), q.batchSize(), test.want)
	}
}
