package exec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

var errNoTemporary = errors.New("the account cannot create temporary tables")

// A gathering brings the rows that a statement needs to one server, which then runs it.
type gathering struct {
	*routing
	host   int
	inline bool    // no temporary table can be made there
	loads  []*load // by ref; nil for a table that is read where it is
}

func (rt *routing) newGathering() (*gathering, error) {
	s, l := rt.Spread, &rt.Lease
	if s.Gather == nil {
		return nil, wire.Refusef("%s works only where the statement needs one shard; give the shard key a value", s.Ungatherable)
	}
	g := &gathering{routing: rt, host: l.Default, loads: make([]*load, len(s.Refs))}
	// MySQL allows no temporary table inside XA, and only the first node is outside it.
	mySQL := !l.Settings.Mode.MariaDB
	if mySQL && rt.statement.Reads && !s.Homebound && !slices.ContainsFunc(s.Refs, func(ref *plan.Ref) bool { return ref.Rule == nil }) {
		g.host = l.First()
	}
	g.inline = l.ReadOnly()
	return g, nil
}

func (rt *routing) gather() error {
	g, err := rt.newGathering()
	if err != nil {
		return err
	}
	if l := &g.Lease; l.InTransaction() || !l.Settings.Autocommit { // so that the host is first, if none is yet
		if err := g.runText(proxyPlan(true), g.host, []byte("DO 0")); err != nil {
			return err
		}
		g.inline = g.inline || !l.Settings.Mode.MariaDB && l.First() != g.host
	}
	budget := *g.top().allowance()
	if err = g.run(); errors.Is(err, errNoTemporary) {
		g.inline, g.loads, *g.top().budget = true, make([]*load, len(g.Refs)), budget
		err = g.run()
	}
	return err
}

func (g *gathering) run() error {
	if err := g.Lease.Consistently(g.task, g.fetchAll); err != nil {
		return err
	}
	g.Lease.Settle()
	g.Lease.LeaveReplicas() // where a temporary table would be refused, or logged as a write of their own
	defer g.unload()
	n, err := g.load()
	if err != nil {
		return err
	}
	return g.runWhole(g.statement, g.newPart(g.host, n, g.Gather))
}

// load hands the rows to the host, and returns what stands for each ref there.
func (g *gathering) load() (naming, error) {
	n := naming{names: make([]string, len(g.Refs))}
	for i, ref := range g.Refs {
		var err error
		switch one := g.loads[i]; {
		case one == nil:
			n.names[i] = ref.Quoted()
		case one.inline:
			n.names[i], err = one.derived(g.args.Mode, g.args.Text)
		default:
			g.temporaries++
			table := fmt.Sprintf("carpool_%d_rows", g.temporaries)
			n.names[i] = scan.QuoteName(ref.Database) + "." + table
			n.renames = append(n.renames, renameTo(table, ref.Name))
			err = g.fill(one, n.names[i])
		}
		if err != nil {
			return n, err
		}
	}
	return n, nil
}

func (g *gathering) fill(one *load, name string) error {
	return g.under(func() error {
		err := g.runText(proxyPlan(true), g.host, []byte("CREATE TEMPORARY TABLE "+name+one.definition()))
		if wire.HasCode(err, wire.CodeDatabaseDenied) || wire.HasCode(err, wire.CodeUnknownDatabase) {
			g.top().noted = nil
			return errNoTemporary
		} else if err != nil {
			return err
		}
		one.temporary, g.madeTemporary = name, g.Lease.InTransaction()
		return one.inserts(name, one.all(), func(sql []byte) error { return g.runText(proxyPlan(true), g.host, sql) })
	}, loadingSettings...)
}

// unload runs even after an interrupt, so that the connection can be lent again.
func (g *gathering) unload() {
	var names []string
	for _, one := range g.loads {
		if one != nil && one.temporary != "" {
			names = append(names, one.temporary)
		}
	}
	if names == nil {
		return
	}
	c := g.Lease.Held(g.host)
	if _, err := c.Query(g.task, "DROP TEMPORARY TABLE "+strings.Join(names, ",")); err != nil {
		c.Doubt("it has gathered rows")
	}
}
