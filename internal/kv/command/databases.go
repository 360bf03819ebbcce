package command

import "github.com/carpooldb/carpool/internal/kv/store"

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
	invalidFirst, invalidSecond := errorf("invalid first DB index"), errorf("invalid second DB index")
	a, errA := c.dbArg(1, invalidFirst)
	b, errB := c.dbArg(2, invalidSecond)
	switch {
	case errA != nil && errA != errNoSuchDB: //nolint:errorlint // nothing wraps these
		return errA
	case errB != nil:
		return errB
	case errA != nil:
		return errA
	}
	if a != b {
		signalBoth := func() {
			c.signalExisting(a)
			c.signalExisting(b)
		}
		signalBoth()
		c.tx.Swap(a, b)
		c.propagate("SWAPDB", a, b) // before any key is found to have expired in its new place
		signalBoth()
		c.markDirty()
	}
	c.OK()
	return nil
}
