package frame

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"time"
)

const (
	firstBackoff = 20 * time.Millisecond
	writeSize    = 64 << 10
	readSize     = 16 << 10
)

var errResend = errors.New("frame: the server could not store an event yet")

// A link is one connection of a client. The client's lock guards all but conn.
type link struct {
	conn net.Conn
	// refused are the events to send again after a pause.
	refused []*event
	// progressed is set by an event that is settled.
	progressed bool
}

func (c *Client) connect(ctx context.Context) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, c.opts.Timeout)
	defer cancel()
	network, dial := "tcp", new(net.Dialer).DialContext
	address, local := strings.CutPrefix(c.address, "unix:")
	if local {
		network = "unix"
	}
	if c.opts.TLS != nil {
		dial = (&tls.Dialer{Config: c.opts.TLS}).DialContext
	}
	conn, err := dial(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("frame: %w", err)
	}
	spare := context.AfterFunc(ctx, func() { conn.Close() })
	if err = c.logIn(conn); !spare() {
		err = fmt.Errorf("frame: logging in: %w", context.Cause(ctx))
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &link{conn: conn}, nil
}

func (c *Client) logIn(conn net.Conn) error {
	var room [HeaderSize + 1]byte
	_, err := conn.Write(c.login)
	if err == nil {
		_, err = io.ReadFull(conn, room[:])
	}
	if err != nil {
		return fmt.Errorf("frame: logging in: %w", err)
	}
	switch ack, _ := Next(room[:], len(room)); {
	case ack == nil:
		return fmt.Errorf("%w: %s does not speak this protocol", ErrMalformed, c.address)
	case ack.Result() == Unauthorized:
		return ErrUnauthorized
	case ack.Result() != Stored:
		return errors.New("frame: the server is too busy for another client")
	}
	return nil
}

func (c *Client) start(first *link) {
	var ctx context.Context
	ctx, c.stop = context.WithCancel(context.Background())
	go c.run(ctx, first)
}

// run has a link for as long as it can, and makes a new one only when there is something to send.
func (c *Client) run(ctx context.Context, l *link) {
	defer close(c.stopped)
	for backoff := time.Duration(0); ; l = nil {
		var err error
		if l == nil {
			if c.awaitEvents(ctx, nil); ctx.Err() != nil {
				return
			}
			l, err = c.connect(ctx)
		}
		if err == nil {
			err = c.use(ctx, l, &backoff)
		}
		switch {
		case errors.Is(err, ErrUnauthorized):
			c.fail(err)
			return
		case ctx.Err() != nil:
			return
		case err != nil:
			c.pause(ctx, &backoff, err)
		}
	}
}

func (c *Client) awaitEvents(ctx context.Context, l *link) {
	c.mu.Lock()
	idle, awake := len(c.unsent) == 0 && (l == nil || len(l.refused) == 0), c.awake.channel()
	c.mu.Unlock()
	if idle {
		select {
		case <-awake:
		case <-ctx.Done():
		}
	}
}

// pause waits for a random part of the backoff, so that a fleet does not come back all at once.
func (c *Client) pause(ctx context.Context, backoff *time.Duration, cause error) {
	c.mu.Lock()
	c.latest = cause
	c.mu.Unlock()
	if c.opts.OnRetry != nil {
		c.opts.OnRetry(cause)
	}
	*backoff = min(max(2**backoff, firstBackoff), c.opts.MaxBackoff)
	select {
	case <-time.After(*backoff/2 + rand.N(*backoff/2+1)):
	case <-ctx.Done():
	}
}

// use returns nil if the link ends while nothing is owed, as when the server closes an idle one.
func (c *Client) use(ctx context.Context, l *link, backoff *time.Duration) error {
	ctx, end := context.WithCancelCause(ctx)
	reading := make(chan struct{})
	context.AfterFunc(ctx, func() { l.conn.Close() })
	go func() {
		defer close(reading)
		end(c.read(l))
	}()
	end(c.write(ctx, l, backoff))
	<-reading

	c.mu.Lock()
	defer c.mu.Unlock()
	if l.progressed {
		*backoff = 0
	}
	if c.failure != nil || c.count == 0 {
		return nil
	}
	c.unsent, c.sent = append(append(l.refused, c.sent...), c.unsent...), nil
	return context.Cause(ctx)
}

func (c *Client) write(ctx context.Context, l *link, backoff *time.Duration) error {
	var out []byte
	for c.awaitEvents(ctx, l); ctx.Err() == nil; c.awaitEvents(ctx, l) {
		c.mu.Lock()
		if l.progressed {
			l.progressed, *backoff = false, 0
		}
		if len(l.refused) > 0 {
			c.mu.Unlock()
			c.pause(ctx, backoff, errResend)
			if c.mu.Lock(); c.failure == nil {
				c.unsent, l.refused = append(l.refused, c.unsent...), nil
			}
		}
		for out = out[:0]; len(c.unsent) > 0 && len(out) < writeSize; c.unsent[0], c.unsent = nil, c.unsent[1:] {
			if out, c.sent = append(out, c.unsent[0].frame...), append(c.sent, c.unsent[0]); len(c.sent) == 1 {
				c.expectAck(l)
			}
		}
		c.mu.Unlock()
		if _, err := l.conn.Write(out); err != nil {
			return fmt.Errorf("frame: %w", err)
		}
	}
	return nil
}

// expectAck needs the lock.
func (c *Client) expectAck(l *link) {
	var deadline time.Time
	if len(c.sent) > 0 {
		deadline = time.Now().Add(c.opts.Timeout)
	}
	_ = l.conn.SetReadDeadline(deadline) // if it is closed, the read says so
}

func (c *Client) read(l *link) error {
	in := make([]byte, 0, readSize)
	for {
		n, err := l.conn.Read(in[len(in):cap(in)])
		rest, failure := c.takeAcks(l, in[:len(in)+n])
		if failure != nil {
			return failure
		} else if err != nil {
			return fmt.Errorf("frame: waiting for an ack: %w", err)
		}
		in = append(in[:0], rest...)
	}
}

func (c *Client) takeAcks(l *link, in []byte) (rest []byte, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.expectAck(l)
	for {
		ack, err := Next(in, SubmitAckSize)
		if ack == nil {
			return in, err
		} else if ack.Command() != SubmitAck || len(c.sent) == 0 || ack.ID() != c.sent[0].frame.ID() || ack.Result() > Unauthorized {
			return nil, fmt.Errorf("%w: an ack that was not owed", ErrMalformed)
		} else if ack.Result() == Unauthorized {
			return nil, ErrUnauthorized
		}
		e := c.sent[0]
		in, c.sent[0], c.sent = in[len(ack):], nil, c.sent[1:]
		switch ack.Result() {
		case Resend:
			l.refused = append(l.refused, e)
			c.awake.raise()
			continue
		case Rejected:
			err = ErrRejected
		}
		l.progressed, c.latest = true, nil
		c.settle(e, err)
	}
}
