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
	for _, test := range []struct{ waiting, maxInFlight, want int }{
		{40, 1, 40}, {41, 2, 21}, {6, 4, minBatch}, {3, 4, 3}, {500, 1, 100},
	} {
		q := queue{waiting: make([]*Request, test.waiting), inFlight: 1, maxInFlight: test.maxInFlight, maxRequests: 100}
		expect(t, fmt.Sprintf("%+v", test), q.batchSize(), test.want)
	}
}
