package exec

import (
	"errors"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// errEnough is how a sink declines further rows.
var errEnough = errors.New("enough rows")

// A head is the start of a result.
type head struct {
	definitions [][]byte
	columns     []wire.Column
	format      wire.RowFormat
}

// A sink takes the rows of several parts. Rows last only until it returns or waits.
type sink interface {
	begin(head) error
	row(t *netloop.Task, part int, row []byte) error
}

// A clientSink writes a result that several tasks may feed.
type clientSink struct {
	*Runner
	head    head
	started bool
	pacing  bool
	waiting []*netloop.Task
}

func (c *clientSink) begin(h head) error {
	c.head = h
	return nil
}

// start waits for the first row, so that an early error is the whole answer.
func (c *clientSink) start() {
	if c.started {
		return
	}
	c.started, c.outcome.HadRows, c.outcome.Columns = true, true, len(c.head.definitions)
	c.Out.BeginResult(len(c.head.definitions))
	for _, definition := range c.head.definitions {
		c.Out.Send(definition)
	}
	c.Out.EndColumns(0)
}

func (c *clientSink) row(t *netloop.Task, _ int, row []byte) error {
	c.start()
	c.Out.Send(row)
	c.outcome.Rows++
	for c.pacing { // a connection wakes only one waiter
		c.waiting = append(c.waiting, t)
		t.Park()
	}
	c.pacing = true
	err := c.Out.Pace(t)
	for _, other := range c.waiting {
		other.Wake()
	}
	c.pacing, c.waiting = false, nil
	return err
}

func (c *clientSink) end() {
	c.Out.Status = c.Lease.Status()
	c.start()
	c.outcome.Warnings = c.warningsNoted()
	c.Out.End(wire.OK{Status: c.Out.Status, Warnings: c.outcome.Warnings})
}
