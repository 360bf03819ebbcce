package command

import "github.com/carpooldb/carpool/internal/kv/resp"

const (
	// errHTTP is never sent. A web page can make a browser post to the port, with commands in the body.
	errHTTP   = resp.Error("ERR HTTP is not served")
	errNoAuth = resp.Error("NOAUTH Authentication required.")
	errOOM    = resp.Error("OOM command not allowed when used memory > 'maxmemory'.")
	errBusy   = resp.Error("BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.")
)

// admit returns why a command may not run now, or nil. It first evicts for one that writes.
func (c *Call) admit(cmd *command, args [][]byte) error {
	client, flags := c.client, cmd.flags
	if client.queue != nil && cmd.name == "exec" {
		flags |= client.queue.flags & (writes | grows)
	}
	if !client.loggedIn && !cmd.is(forGuests) {
		if client.loggedIn = *c.srv.Password.Load() == ""; !client.loggedIn {
			return errNoAuth
		}
	}
	c.full = flags&(writes|exclusive) != 0 && c.srv.MaxMemory.Load() > 0 && !c.makeRoom(client.incoming(args))
	switch {
	case client.queue != nil && cmd.is(noMulti):
		return errorf("Command not allowed inside a transaction")
	case len(args) > maxNames && cmd.is(blocks):
		return errorf("a command that may block takes %d arguments", maxNames)
	case c.full && flags&grows != 0:
		return errOOM
	case !c.V3 && client.listening() && !cmd.is(whileListening):
		return errorf("Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", cmd.name)
	case c.srv.gate.held.Load() && !cmd.is(whileBusy) && c.srv.busy():
		return errBusy
	case flags&writes != 0:
		return c.storageErr()
	}
	return nil
}

func (c *Call) storageErr() error {
	if c.srv.Storage == nil {
		return nil
	}
	if err := c.srv.Storage.Err(); err != nil {
		return Unstored(err)
	}
	return nil
}

// Unstored is the error for a write that storage cannot take.
func Unstored(cause error) error {
	return resp.Error("MISCONF Errors writing to the AOF file: " + cause.Error())
}

func (c *Call) reject(cmd *command, err error) {
	if c.counters.errors.Add(1); cmd != nil {
		c.counters.commands[cmd.id].rejected.Add(1)
	}
	switch q := c.client.queue; {
	case err == errHTTP: //nolint:errorlint // nothing wraps it
		c.client.Leaving = true
		return
	case cmd != nil && cmd.name == "exec":
		c.endTransaction()
		err = resp.Error("EXECABORT Transaction discarded because of: " + trimCode(err))
	case q != nil:
		q.spoiled = true
	}
	c.Fail(err)
}
