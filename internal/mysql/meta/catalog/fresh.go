package catalog

import (
	"hash/maphash"
	"regexp"

	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

var (
	fingerprintSeed = maphash.MakeSeed()
	nextID          = regexp.MustCompile(` AUTO_INCREMENT=\d+`)
)

// checks are those that Fresh makes of one table. They are numbered as they begin, and only one runs at a time.
type checks struct {
	begun, ended uint64
	changed      netloop.Signal
	// fingerprint is of the table's definition just before it was last loaded, or 0.
	fingerprint uint64
}

// Fresh is Get that also notices DDL which has bypassed the proxies. That takes a query, which all who wait together
// share. If the server cannot be asked, Fresh returns what is known, which may be nil.
func (c *Catalog) Fresh(t *netloop.Task, name Name) *schema.Table {
	e := c.entry(name)
	wanted := e.checks.begun + 1
	mayGoOn := func() bool { return e.checks.ended >= wanted || e.checks.ended == e.checks.begun }
	for e.checks.changed.Await(t, t.Loop().Now()+knownLifetime, mayGoOn) && e.checks.ended < wanted {
		c.check(t, e)
	}
	return e.known.Table
}

func (c *Catalog) check(t *netloop.Task, e *entry) {
	e.checks.begun++
	defer func() {
		e.checks.ended++
		e.checks.changed.BroadcastFrom(c.loop)
	}()
	server := e.name.Node.Current(cluster.Maintenance)
	if server == nil {
		return
	}
	rows, err := server.Query(t, "SHOW CREATE TABLE "+scan.QuoteName(e.name.Database)+"."+scan.QuoteName(e.name.Table))
	fingerprint := maphash.String(fingerprintSeed, nextID.ReplaceAllString(rows.Text(0, 1), ""))
	if err != nil || fingerprint == e.checks.fingerprint {
		return
	}
	for e.loading { // That load may have begun before the change.
		e.waiters = append(e.waiters, t)
		t.Park()
	}
	e.loading = true
	c.load(t, e)
	if e.err == nil {
		e.checks.fingerprint = fingerprint
	}
}
