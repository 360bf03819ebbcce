package backend

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A server gives a session its global privileges and variables at login, and pooled connections outlive many clients.
// So before the clients' pool lends a connection, it makes sure that a new one would be no different: see globals.go and
// account.go. That takes a few queries a second on connections that are being borrowed, and none in an idle pool.
const (
	recheckInterval = time.Second
	// While one borrower checks, others go ahead, unless the last check is older than this.
	maxUnchecked = 1500 * time.Millisecond
	// A new connection may have taken a change that is undone before the next check, so it is checked at once. But the
	// globals are dear to read, and are passed over if that was done within this time.
	recheckAtLogin = 50 * time.Millisecond
)

// A recheck is work that all borrowers need to have been done recently. One of them does it.
type recheck struct {
	doneAt  atomic.Int64 // when the latest run began, on the loops' clock, or 0
	running atomic.Bool
	ended   netloop.Signal
}

func (r *recheck) isOlder(now, age time.Duration) bool {
	doneAt := time.Duration(r.doneAt.Load())
	return doneAt == 0 || now-doneAt >= age
}

func (r *recheck) run(t *netloop.Task, work func() error) error {
	began := t.Loop().Now()
	if !r.running.CompareAndSwap(false, true) {
		if r.isOlder(began, maxUnchecked) {
			r.ended.Await(t, began+ownTimeout, func() bool { return !r.running.Load() })
		}
		return nil
	}
	defer r.ended.Broadcast()
	defer r.running.Store(false)
	err := work()
	if err == nil {
		r.doneAt.Store(int64(began))
	}
	return err
}

// recheck looks for changes to the server's globals and to c's account, unless that was done recently. If there
// are any, c is no longer fresh. An error means that c cannot be used.
func (c *Conn) recheck(t *netloop.Task, want Want, isNew bool) error {
	now := t.Loop().Now()
	globals, account := &c.Server.globals, c.account
	if account == nil || want.KeepsDiagnostics && !isNew {
		return nil
	}
	if globals.isOlder(now, recheckInterval) || isNew && globals.isOlder(now, recheckAtLogin) {
		if err := globals.run(t, func() error { return globals.read(t, c) }); err != nil {
			return err
		}
	}
	if isNew || account.isOlder(now, recheckInterval) || account.passwordChanges.Load() != globals.passwordChanges.Load() {
		return account.run(t, func() error { return account.read(t, c, want) })
	}
	return nil
}

// show runs a SHOW statement under the settings that c began with, since a client's could change its output. It passes
// each row to visit, which must not keep it. If the server refuses the statement, there are no rows.
func (c *Conn) show(t *netloop.Task, sql string, visit func(row []byte)) error {
	c.stream.SetTimeout(ownTimeout)
	defer c.stream.SetTimeout(0)
	if err := c.Restore(t, Want{Settings: c.Initial.With(Variable{varSelectLimit, noSelectLimit})}); err != nil {
		return err
	}
	c.Send(wire.ComQuery, []byte(BackgroundComment+sql))
	columns, err := c.ReadHead(t)
	for i := 0; i < columns && err == nil; i++ {
		_, err = c.ReadPacket(t)
	}
	for more := columns > 0; more && err == nil; {
		var row []byte
		row, err = c.ReadRow(t)
		more = row != nil
		if more {
			visit(row)
		}
	}
	if c.Lost() {
		return err
	}
	return nil
}

// showAll returns the undecoded rows of some SHOW statements, for comparing with an earlier time's.
func (c *Conn) showAll(t *netloop.Task, statements ...string) (string, error) {
	var all strings.Builder
	for _, sql := range statements {
		if err := c.show(t, sql, func(row []byte) { all.Write(row) }); err != nil {
			return "", err
		}
	}
	return all.String(), nil
}

// PerServer keeps a T for each server that an address has led to, since a load balancer's servers differ.
type PerServer[T any] map[Identity]*T

// maxServersPerAddress bounds a PerServer. When it is full, all the servers are forgotten.
const maxServersPerAddress = 256

// Of returns a server's T, which is zero at first.
func (p *PerServer[T]) Of(server Identity) *T {
	if (*p)[server] == nil {
		if *p == nil || len(*p) >= maxServersPerAddress {
			*p = PerServer[T]{}
		}
		(*p)[server] = new(T)
	}
	return (*p)[server]
}
