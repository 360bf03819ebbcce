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

// Prepare has nothing to make.
func (w *Ingest) Prepare(ctx context.Context, target Target, _ bool) (Plan, error) {
	payload := bytes.Repeat([]byte("x"), w.PayloadSize)
	if opening := `{"bench":"`; len(payload) >= len(opening)+2 { // so that a topic of JSON takes it
		copy(payload, opening)
		copy(payload[len(payload)-2:], `"}`)
	}
	open := func(l *link, random *rand.Rand) (conversation, error) {
		d := &device{link: l, payload: payload}
		login := frame.Login{Topic: cmp.Or(target.Path, w.Topic), Name: fmt.Sprintf("carpool-bench-%016x", random.Uint64()), Token: cmp.Or(target.Password, target.User)}
		return d, d.logIn(login)
	}
	return Plan{target: target, open: open, slides: true}, control(ctx, target, 1, func(l *link) error {
		_, err := open(l, newRandom())
		return err
	})
}

// Clean leaves the events, which the protocol cannot remove.
func (*Ingest) Clean(context.Context, Target) error { return nil }

type device struct {
	*link
	payload     []byte
	sent, acked uint64
}

func (d *device) logIn(login frame.Login) error {
	if login.Topic == "" {
		return nil
	}
	hello, err := frame.AppendConn(nil, login)
	if err != nil {
		return err
	}
	d.Write(hello)
	ack, err := d.next(frame.ConnAck, frame.HeaderSize+1)
	if err == nil && ack.Result() != frame.Stored {
		return fmt.Errorf("topic %q: %s", login.Topic, ack.Result())
	}
	return err
}

func (d *device) next(command frame.Command, size int) (frame.Frame, error) {
	in, err := d.Peek(d.task, size)
	if err != nil {
		return nil, err
	}
	f, err := frame.Next(in, size)
	if err != nil || f == nil || f.Command() != command {
		return nil, fmt.Errorf("%.20q is not the ack of an ingest server", in)
	}
	d.Consume(len(f))
	return f, nil
}

func eventID(n uint64) (id frame.ID) {
	binary.BigEndian.PutUint64(id[:], n)
	return id
}

func (d *device) send(int) {
	d.sent++
	d.Commit(frame.AppendSubmit(d.Buffer(frame.SubmitOverhead+len(d.payload)), eventID(d.sent), d.payload))
}

func (d *device) receive(int) error {
	ack, err := d.next(frame.SubmitAck, frame.SubmitAckSize)
	switch d.acked++; {
	case err != nil:
		return err
	case ack.ID() != eventID(d.acked):
		return fmt.Errorf("event %d got the ack of %x", d.acked, ack.ID())
	case ack.Result() != frame.Stored:
		return refused("an event was not stored: %s", ack.Result())
	}
	return nil
}
