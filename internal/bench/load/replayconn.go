package load

import (
	"errors"
	"fmt"
	"time"

	"github.com/carpooldb/carpool/internal/bench/replay"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A replayConn is the connection on which one logged connection is replayed. It does not ask to send several statements
// in one command, so the server refuses any that the script took for one.
type replayConn struct {
	mysqlConn
	plan    *replayPlan
	timeout time.Duration
}

// openReplay logs in for a session. Unless the script writes, it returns only a connection that is read-only.
func (c *client) openReplay(session *replay.Session) (*replayConn, error) {
	socket, err := dial(c.task, &c.plan.target, 1, c.opts.Timeout)
	if err != nil {
		return nil, err
	}
	c.opened.Add(1)
	conn := &replayConn{mysqlConn: newMySQLConn(socket), plan: c.plan.replay, timeout: c.opts.Timeout}
	if err := conn.logIn(conn.plan.database(session.Database)); err != nil {
		socket.Abort(err)
		return nil, err
	}
	if conn.plan.script.Writes {
		return conn, nil
	}
	if _, err := conn.run(&replay.Step{SQL: []byte(replay.ReadOnlyGuard)}); err != nil {
		conn.close()
		return nil, fmt.Errorf("the session could not be made read-only: %w", err)
	}
	return conn, nil
}

func (c *replayConn) close() {
	c.quit()
	c.Close(netloop.ErrClosed)
}

// run sends a step and reads its whole reply. After an error that is not a badReply, the connection is unusable.
func (c *replayConn) run(step *replay.Step) (replay.Answer, error) {
	c.SetTimeout(c.timeout)
	if step.Database != "" {
		c.command(wire.ComInitDB, func(dst []byte) []byte { return append(dst, c.plan.database(step.Database)...) })
	} else {
		c.command(wire.ComQuery, func(dst []byte) []byte { return append(dst, step.SQL...) })
	}
	var answer replay.Answer
	for {
		end, err := c.readResult(&answer)
		if err != nil {
			return failedAnswer(err), err
		}
		if !c.statusOf(end).Has(wire.StatusMoreResults) {
			return answer, nil
		}
	}
}

// failedAnswer keeps only the error's number. How many rows came before an error depends on the server's buffers.
func failedAnswer(err error) replay.Answer {
	reply, ok := errors.AsType[*wire.Error](err)
	if !ok {
		return replay.Answer{}
	}
	return replay.Answer{Error: uint16(reply.Code)}
}

// readResult adds one result to answer, and returns the packet that ends it.
func (c *replayConn) readResult(answer *replay.Answer) (end []byte, _ error) {
	first, err := c.read()
	if err != nil {
		return nil, err
	}
	head := wire.NewReader(first)
	if first[0] == wire.MarkOK {
		head.Byte()
		answer.Rows += head.Length()
		return first, nil
	}
	if err := c.readColumns(head.Length(), answer); err != nil {
		return nil, err
	}
	for {
		row, err := c.read()
		if err != nil {
			return nil, err
		}
		if wire.EndsRows(row[0], min(len(row), wire.MaxChunk)) {
			return row, nil
		}
		if c.plan.answers != nil {
			answer.AddRow(row)
		}
	}
}

func (c *replayConn) readColumns(count uint64, answer *replay.Answer) error {
	if c.plan.answers == nil {
		return c.skipDefinitions(count)
	}
	for range count {
		definition, err := c.read()
		if err != nil {
			return err
		}
		column, err := wire.ParseColumn(definition, wantedCapabilities)
		if err != nil {
			return err
		}
		answer.AddColumn(column.Name, byte(column.Type))
	}
	if c.sendsEOF {
		_, err := c.read()
		return err
	}
	return nil
}
