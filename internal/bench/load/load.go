// Package load sends requests to a MySQL, Redis or ingest server, and checks and times the replies.
//
// A Workload is prepared for a target, which gives a Plan. Connect makes a Group of clients for the plan, and each call of Run
// is one measurement. At a set rate, latency counts from each request's planned time, so a stall cannot hide the waits it causes.
package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// A Workload says which requests clients send.
type Workload interface {
	fmt.Stringer
	// Prepare reaches a target and checks that it is fit for the workload. With setup, it first makes the data.
	Prepare(ctx context.Context, target Target, setup bool) (Plan, error)
	// Clean removes the data that it made.
	Clean(ctx context.Context, target Target) error
}

// A Plan is a workload that has been prepared for one target.
type Plan struct {
	target Target
	// One of open and pool is set: each client has a connection on an event loop, or they are goroutines that share a pool.
	open func(*connection, *rand.Rand) (protocol, error)
	pool func(*Group) (*goPool, error)
	// slidingWindow is set if a client sends another request after each reply, instead of waiting for all of them.
	slidingWindow bool
}

// A protocol is one client's side of a protocol.
type protocol interface {
	// send queues a request. slot is its position in the window, under which the expected reply is kept.
	send(slot int)
	// receive waits for the oldest reply. After any error but a badReply or errMiss, the connection is not used again.
	receive(slot int) error
}

// A badReply is an error reply or a wrong one. The connection is still usable.
type badReply struct{ error }

func badReplyf(format string, args ...any) error { return badReply{fmt.Errorf(format, args...)} }

func isBadReply(err error) bool {
	_, ok := errors.AsType[badReply](err)
	return ok
}

// errMiss says that the key that was read has no value. The request still counts as a success.
var errMiss = errors.New("miss")

// Options say how fast and over which connections clients send.
type Options struct {
	Threads int
	// Window is how many requests a client may have unanswered.
	Window int
	// Rate is the requests a second of all clients together. Zero is as fast as the replies come.
	Rate float64
	// Reconnect gives each request a new connection.
	Reconnect bool
	// Timeout is how long a login may take, or a reply after the end of a run.
	Timeout time.Duration
}

// Keys is how a key is chosen from 1 to Count.
type Keys struct {
	Count int
	// Skew is Zipf's exponent, above 1. Zero is uniform.
	Skew float64
}

func (k Keys) String() string {
	if k.Skew == 0 {
		return "uniform keys"
	}
	return fmt.Sprintf("Zipf keys (%g)", k.Skew)
}

func (k Keys) chooser(random *rand.Rand) func() int64 {
	if k.Skew == 0 {
		return func() int64 { return 1 + random.Int64N(int64(k.Count)) }
	}
	zipf := rand.NewZipf(random, k.Skew, 1, uint64(k.Count-1))
	return func() int64 { return 1 + int64(zipf.Uint64()) }
}

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())) }

// stampSize is the length of a stamp: the key's number, with which a stored value begins so that a reply can be checked.
const stampSize = 11

func appendStamp(dst []byte, key int64) []byte {
	dst = append(dst, "00000000000"...)
	for i := len(dst) - 1; key > 0 && i >= len(dst)-stampSize; i, key = i-1, key/10 {
		dst[i] = '0' + byte(key%10)
	}
	return dst
}

func hasStamp(value []byte, key int64) bool {
	var room [stampSize]byte
	n := min(len(value), stampSize)
	return string(value[:n]) == string(appendStamp(room[:0], key)[:n])
}
