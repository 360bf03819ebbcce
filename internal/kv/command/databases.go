package command

import (
	"cmp"

	"github.com/carpooldb/carpool/internal/kv/store"
)

var databaseCommands = []command{
	{name: "dbsize", arity: 1, flags: everyStripe, run: dbsize},
	{name: "flushdb", arity: -1, flags: writes | everyStripe, run: func(c *Call) error { return c.flush(c.tx.DB, c.tx.DB) }},
	{name: "flushall", arity: -1, flags: writes | everyStripe, run: func(c *Call) error { return c.flush(0, store.Databases-1) }},
	{name: "swapdb", arity: 3, flags: writes | everyStripe, run: swapdb},
}

func dbsize(c *Call) error {
	keys, _ := c.tx.Size(c.tx.DB)
	c.Int(keys)
	return nil
}

func (c *Call) flush(first, last int) error {
	if len(c.args) > 2 || len(c.args) == 2 && !c.is(1, "sync") && !c.is(1, "async") {
		return errSyntax
	}
	for db := first; db <= last; db++ {
		c.signalExisting(db)
		c.tx.Flush(db)
	}
	c.markDirty()
	c.OK()
	return nil
}

func swapdb(c *Call) error {
	a, errA := c.dbArg(1, errorf("invalid first DB index"))
	b, errB := c.dbArg(2, errorf("invalid second DB index"))
	if errA == errNoSuchDB { //nolint:errorlint // nothing wraps it
		errA = cmp.Or(errB, errA) // Redis parses both numbers before it checks their range.
	}
	if err := cmp.Or(errA, errB); err != nil {
		return err
	}
	if a != b {
		signalBoth := func() {
			c.signalExisting(a)
			c.signalExisting(b)
		}
		signalBoth()
		c.tx.Swap(a, b)
		c.propagate("SWAPDB", a, b) // Log the swap now, since signalBoth may find expired keys and log their deletion.
		signalBoth()
		c.markDirty()
	}
	c.OK()
	return nil
}
