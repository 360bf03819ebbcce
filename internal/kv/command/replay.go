package command

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/carpooldb/carpool/internal/kv/store"
)

var errBadRecord = errors.New("it is not a list of commands")

// replayRecord runs a record that Storage was given. It is for the time before there are clients or Storage.
func (c *Call) replayRecord(record []byte) error {
	number := func() int {
		n, size := binary.Uvarint(record)
		if size <= 0 || n > uint64(max(len(record)-size, store.Databases)) {
			return -1
		}
		record = record[size:]
		return int(n)
	}
	for len(record) > 0 {
		db, count := number(), number()
		if db < 0 || db >= store.Databases || count <= 0 {
			return errBadRecord
		}
		var args [][]byte
		for range count {
			length := number()
			if length < 0 || length > len(record) {
				return errBadRecord
			}
			args, record = append(args, record[:length:length]), record[length:]
		}
		if err := c.replay(db, args); err != nil {
			return err
		}
	}
	return nil
}

func (c *Call) replaying() bool { return c.tx.Now == 0 }

// replay stops the clock, so that keys expire where the log says they did.
func (c *Call) replay(db int, args [][]byte) error {
	cmd, err := c.srv.table.find(args, nil)
	if err != nil || !cmd.is(writes) {
		return fmt.Errorf("%.40q is not a write that this release knows", args[0])
	}
	if c.client == nil {
		c.client = &Client{loggedIn: true}
	}
	c.tx.Now, c.tx.DB, c.B = 0, db, c.B[:0]
	if c.runInside(cmd, args); len(c.B) > 0 && c.B[0] == '-' {
		return fmt.Errorf("%s failed: %s", cmd.name, c.B[1:len(c.B)-2])
	}
	return nil
}
