package load

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"github.com/carpooldb/carpool/frame"
)

// Ingest sends events to a topic: the target's path, or else Topic. With neither it sends no Conn.
type Ingest struct {
	Topic       string
	PayloadSize int
}

func (w *Ingest) String() string { return fmt.Sprintf("events of %d bytes", w.PayloadSize) }

// Prepare only checks that the target accepts a login.
func (w *Ingest) Prepare(ctx context.Context, target Target, _ bool) (Plan, error) {
	payload := bytes.Repeat([]byte("x"), w.PayloadSize)
	if opening := `{"bench":"`; len(payload) >= len(opening)+2 { // so that a topic of JSON takes it
		copy(payload, opening)
		copy(payload[len(payload)-2:], `"}`)
	}
	open := func(conn *connection, random *rand.Rand) (protocol, error) {
		c := &ingestClient{connection: conn, payload: payload}
		login := frame.Login{Topic: cmp.Or(target.Path, w.Topic), Name: fmt.Sprintf("carpool-bench-%016x", random.Uint64()), Token: cmp.Or(target.Password, target.User)}
		return c, c.logIn(login)
	}
	return Plan{target: target, open: open, slidingWindow: true}, withSetupConnection(ctx, target, func(conn *connection) error {
		_, err := open(conn, newRandom())
		return err
	})
}

// Clean leaves the events, which the protocol cannot remove.
func (*Ingest) Clean(context.Context, Target) error { return nil }

type ingestClient struct {
	*connection
	payload     []byte
	sent, acked uint64
}

func (c *ingestClient) logIn(login frame.Login) error {
	if login.Topic == "" {
		return nil
	}
	hello, err := frame.AppendConn(nil, login)
	if err != nil {
		return err
	}
	c.Write(hello)
	ack, err := c.next(frame.ConnAck, frame.HeaderSize+1)
	if err == nil && ack.Result() != frame.Stored {
		return fmt.Errorf("topic %q: %s", login.Topic, ack.Result())
	}
	return err
}

func (c *ingestClient) next(command frame.Command, size int) (frame.Frame, error) {
	in, err := c.Peek(c.task, size)
	if err != nil {
		return nil, err
	}
	f, err := frame.Next(in, size)
	if err != nil || f == nil || f.Command() != command {
		return nil, fmt.Errorf("%.20q is not the ack of an ingest server", in)
	}
	c.Consume(len(f))
	return f, nil
}

func eventID(n uint64) (id frame.ID) {
	binary.BigEndian.PutUint64(id[:], n)
	return id
}

func (c *ingestClient) send(int) {
	c.sent++
	c.Commit(frame.AppendSubmit(c.Buffer(frame.SubmitOverhead+len(c.payload)), eventID(c.sent), c.payload))
}

func (c *ingestClient) receive(int) error {
	ack, err := c.next(frame.SubmitAck, frame.SubmitAckSize)
	c.acked++
	switch {
	case err != nil:
		return err
	case ack.ID() != eventID(c.acked):
		return fmt.Errorf("event %d got the ack of %x", c.acked, ack.ID())
	case ack.Result() != frame.Stored:
		return badReplyf("an event was not stored: %s", ack.Result())
	}
	return nil
}
