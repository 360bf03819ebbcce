package frame

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Errors of a Client.
var (
	ErrRejected     = errors.New("frame: the server rejected the event")
	ErrUnauthorized = errors.New("frame: the server refused the topic or the token")
	ErrClosed       = errors.New("frame: the client is closed")
)

// Options configure a Client. Only Topic is required.
type Options struct {
	Topic, Token string
	// Name labels the events where they are stored. The default is a random one.
	Name string
	// TLS is nil for a plain connection.
	TLS *tls.Config
	// Window is how many events may be unacknowledged, by default 4096, and WindowBytes how much they may take, by default 16 MiB.
	Window, WindowBytes int
	// MaxSize must not be more than the server's max_frame. The default is DefaultMaxSize.
	MaxSize int
	// Timeout is how long connecting or the next ack may take, before the client connects again. The default is a minute.
	Timeout time.Duration
	// MaxBackoff is the longest pause between attempts. The default is 5 s.
	MaxBackoff time.Duration
	// OnRetry, if set, is told why the client pauses. It must not call the client.
	OnRetry func(cause error)
}

// A Client sends events to one topic. It reconnects and resends until each is stored or
// rejected, so events may be stored in another order. Any goroutine may use it.
type Client struct {
	address string
	opts    Options
	login   []byte
	stop    context.CancelFunc
	stopped chan struct{}

	mu sync.Mutex
	// nextID starts at random, so that no restart, wrong clock or twin repeats an id.
	nextID         uint64
	unsent, sent   []*event
	bytes          int
	head, tail     *event // of those not yet settled, from the oldest on
	count          int
	rejected       int // since the last Flush, of those that Send took
	failure        error
	latest         error // why it last had to retry, if nothing was acknowledged since
	changed, awake signal
}

type event struct {
	frame      Frame
	number     uint64
	done       func(error)
	prev, next *event
}

// A signal wakes those who took its channel.
type signal struct{ ch chan struct{} }

func (s *signal) channel() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) raise() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// Dial connects to host:port or unix:/path and logs in. It tries once; later failures are retried.
func Dial(ctx context.Context, address string, opts Options) (*Client, error) {
	c, err := newClient(address, opts)
	if err != nil {
		return nil, err
	}
	first, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	c.start(first)
	return c, nil
}

// NewClient is Dial for a program that must start while the server is out of reach. It connects for its first event.
func NewClient(address string, opts Options) (*Client, error) {
	c, err := newClient(address, opts)
	if err == nil {
		c.start(nil)
	}
	return c, err
}

func newClient(address string, opts Options) (*Client, error) {
	if opts.Topic == "" {
		return nil, errors.New("frame: Options.Topic is empty")
	} else if min(opts.Window, opts.WindowBytes, opts.MaxSize) < 0 || min(opts.Timeout, opts.MaxBackoff) < 0 {
		return nil, errors.New("frame: an option is negative")
	}
	opts.Window, opts.WindowBytes, opts.MaxSize = cmp.Or(opts.Window, 4096), cmp.Or(opts.WindowBytes, 16<<20), cmp.Or(opts.MaxSize, DefaultMaxSize)
	opts.Timeout, opts.MaxBackoff = cmp.Or(opts.Timeout, time.Minute), cmp.Or(opts.MaxBackoff, 5*time.Second)
	login, err := AppendConn(nil, Login{opts.Topic, cmp.Or(opts.Name, "client-"+rand.Text()[:16]), opts.Token})
	if err != nil {
		return nil, err
	}
	var first ID
	_, _ = rand.Read(first[:]) // it never fails
	return &Client{address: address, opts: opts, login: login, nextID: binary.BigEndian.Uint64(first[:]) >> 1, stopped: make(chan struct{})}, nil
}

// Send queues a copy of an event, and waits only while the window is full. Flush says what became of it.
func (c *Client) Send(ctx context.Context, payload []byte) error {
	return c.SendFunc(ctx, payload, nil)
}

// SendFunc is Send that, unless it fails, calls done once: with nil when the event is stored, with ErrRejected, or with
// the error that ended the client, which leaves the outcome unknown. done must return soon, and must not call the client.
func (c *Client) SendFunc(ctx context.Context, payload []byte, done func(error)) error {
	size := SubmitOverhead + len(payload)
	if size > c.opts.MaxSize {
		return fmt.Errorf("%w: a payload of %d bytes, where the limit is %d", ErrTooLarge, len(payload), c.opts.MaxSize-SubmitOverhead)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.await(ctx, func() bool { return c.count == 0 || c.count < c.opts.Window && c.bytes+size <= c.opts.WindowBytes }); err != nil {
		return err
	}
	var id ID
	binary.BigEndian.PutUint64(id[:], c.nextID)
	e := &event{frame: AppendSubmit(make([]byte, 0, size), id, payload), number: c.nextID, done: done, prev: c.tail}
	if c.tail == nil {
		c.head = e
	} else {
		c.tail.next = e
	}
	c.tail, c.unsent = e, append(c.unsent, e)
	c.nextID, c.count, c.bytes = c.nextID+1, c.count+1, c.bytes+size
	c.awake.raise()
	return nil
}

// Submit sends an event and waits until it is stored. If ctx ends first, the client may still deliver it.
func (c *Client) Submit(ctx context.Context, payload []byte) error {
	outcome := make(chan error, 1)
	if err := c.SendFunc(ctx, payload, func(err error) { outcome <- err }); err != nil {
		return err
	}
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.gaveUp(ctx)
	}
}

// Flush waits for the events queued so far. It reports ErrRejected if the server
// has rejected any, since the last Flush, that were queued without a callback.
func (c *Client) Flush(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	end := c.nextID
	err := c.await(ctx, func() bool { return c.head == nil || c.head.number >= end })
	if err == nil && c.rejected > 0 {
		err, c.rejected = fmt.Errorf("%w (%d in all)", ErrRejected, c.rejected), 0
	}
	return err
}

// Close ends the client at once. It reports an error if that abandons events, so call Flush first.
func (c *Client) Close() error {
	abandoned := c.fail(ErrClosed)
	c.stop()
	if <-c.stopped; abandoned > 0 {
		return fmt.Errorf("%w with %d events unacknowledged", ErrClosed, abandoned)
	}
	return nil
}

// await needs the lock, and gives it up while it waits.
func (c *Client) await(ctx context.Context, holds func() bool) error {
	for c.failure == nil {
		if ctx.Err() != nil {
			return c.gaveUp(ctx)
		} else if holds() {
			break
		}
		changed := c.changed.channel()
		c.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	return c.failure
}

func (c *Client) gaveUp(ctx context.Context) error {
	if c.latest != nil {
		return fmt.Errorf("%w (last attempt: %v)", context.Cause(ctx), c.latest)
	}
	return context.Cause(ctx)
}

// settle needs the lock, which it keeps through the callback so that Flush returns only after that.
func (c *Client) settle(e *event, outcome error) {
	if e.prev == nil {
		c.head = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		c.tail = e.prev
	} else {
		e.next.prev = e.prev
	}
	c.count, c.bytes = c.count-1, c.bytes-len(e.frame)
	if e.done != nil {
		e.done(outcome)
	} else if errors.Is(outcome, ErrRejected) {
		c.rejected++
	}
	c.changed.raise()
}

func (c *Client) fail(cause error) (abandoned int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure, c.unsent, c.sent, abandoned = cmp.Or(c.failure, cause), nil, nil, c.count
	for c.head != nil {
		c.settle(c.head, c.failure)
	}
	c.changed.raise()
	return abandoned
}
