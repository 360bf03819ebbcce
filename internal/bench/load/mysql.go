package load

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

var rollback = &statement{parts: [][]string{{"ROLLBACK"}}, verb: "ROLLBACK"}

// An sqlClient speaks the MySQL protocol itself, and decodes only what it checks.
type sqlClient struct {
	sqlRun
	mysqlConn
	*generator
	ids      map[string]uint32 // of the prepared statements, by their text
	idOf     [][]uint32        // by place in the script, and table
	inFlight []sentQuery
	execute  wire.Execute
	numbers  []byte
}

type sentQuery struct {
	table int
	key   int64
}

func (r sqlRun) open(conn *connection, random *rand.Rand) (*sqlClient, error) {
	c := &sqlClient{sqlRun: r, mysqlConn: newMySQLConn(conn), generator: newGenerator(r.Keys, random)}
	c.inFlight = make([]sentQuery, conn.window)
	c.ids = map[string]uint32{}
	c.idOf = make([][]uint32, len(r.script))
	err := c.logIn(conn.target.Path)
	for i, s := range r.script {
		for table := 0; table < r.Tables && r.prepares(s) && err == nil; table++ {
			var id uint32
			id, err = c.prepare(s.withPlaceholders(table))
			c.idOf[i] = append(c.idOf[i], id)
		}
	}
	return c, err
}

func (c *sqlClient) prepare(text string) (uint32, error) {
	if id, ok := c.ids[text]; ok {
		return id, nil
	}
	c.command(wire.ComPrepare, func(dst []byte) []byte { return append(dst, text...) })
	payload, err := c.read()
	if err != nil {
		return 0, err
	}
	p, err := wire.ParsePrepared(payload)
	c.ids[text] = p.ID
	return p.ID, cmp.Or(err, c.skipDefinitions(uint64(p.Params)), c.skipDefinitions(uint64(p.Columns)))
}

func (c *sqlClient) send(slot int) {
	table := 0
	if c.Tables > 1 {
		table = c.random.IntN(c.Tables)
	}
	c.write(0, table)
	c.inFlight[slot] = sentQuery{table, c.key}
}

func (c *sqlClient) write(step, table int) {
	s := c.script[step]
	values := c.next(s)
	if !c.prepares(s) {
		c.command(wire.ComQuery, func(dst []byte) []byte { return s.appendText(dst, table, values) })
		return
	}
	c.execute.ID = c.idOf[step][table]
	c.execute.Params = c.execute.Params[:0]
	c.numbers = c.numbers[:0]
	for _, v := range values {
		p := wire.Param{Type: wire.TypeVarString, Value: v.text}
		if v.text == nil {
			c.numbers = binary.LittleEndian.AppendUint64(c.numbers, uint64(v.number))
			p = wire.Param{Type: wire.TypeLongLong, Value: c.numbers[len(c.numbers)-8:]}
		}
		c.execute.Params = append(c.execute.Params, p)
	}
	c.command(wire.ComExecute, c.execute.Append)
}

// receive reads the first statement's reply, and then runs the rest of the script.
func (c *sqlClient) receive(slot int) error {
	q := c.inFlight[slot]
	err := c.readResults(c.script[0], q.key)
	for step := 1; step < len(c.script) && err == nil; step++ {
		c.write(step, q.table)
		err = c.readResults(c.script[step], c.key)
	}
	if err != nil && len(c.script) > 1 && isBadReply(err) {
		c.command(wire.ComQuery, func(dst []byte) []byte { return rollback.appendText(dst, 0, nil) })
		if failure := c.readResults(rollback, 0); failure != nil {
			return fmt.Errorf("%v, and then ROLLBACK failed: %v", err, failure)
		}
	}
	return err
}

func (c *sqlClient) readResults(s *statement, key int64) (wrong error) {
	for rows := 0; ; {
		payload, err := c.read()
		if err != nil {
			return err
		}
		if payload[0] != wire.MarkOK {
			head := wire.NewReader(payload)
			if err = c.skipDefinitions(head.Length()); err != nil {
				return err
			}
			for ; ; rows++ {
				payload, err = c.read()
				if err != nil {
					return err
				} else if wire.EndsRows(payload[0], min(len(payload), wire.MaxChunk)) {
					break
				} else if s.looksUp && wrong == nil {
					wrong = c.checkRow(s, key, c.firstColumn(payload))
				}
			}
		}
		if !c.statusOf(payload).Has(wire.StatusMoreResults) {
			return cmp.Or(wrong, checkCount(s, key, rows))
		}
	}
}

func (c *sqlClient) firstColumn(row []byte) []byte {
	r := wire.NewReader(row)
	if c.Prepared {
		r.Bytes(2) // a zero, and the bits of one column's NULL
	}
	return r.Nullable()
}
