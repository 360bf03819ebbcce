package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	shopFile    = "shop.lua"
	readClients = 64
)

//go:embed shop.lua
var shopScript []byte

// A readKind is the workload of shop.lua that has its name.
type readKind struct {
	name, about string
}

// A readsCase measures kinds of read on a small shop: directly, through HAProxy and through Carpool.
type readsCase struct {
	name   string
	rounds int
	kinds  []readKind
}

var readsCases = []readsCase{
	// This case has so many kinds that it can afford only a few rounds of each.
	{name: "reads", rounds: 4, kinds: []readKind{
		{"secondary", "A customer's orders, about ten, by a secondary index"},
		{"in-list", "Five customers, by `IN`"},
		{"count", "`COUNT(*)` of a customer's orders"},
		{"aggregate", "`SUM` and `MAX` of a customer's orders"},
		{"join", "An order, joined to its customer"},
		{"limit", "A customer's latest three orders"},
		{"prefix", "An order's three items, by the first column of their primary key"},
		{"condition", "A session by its string key, `AND expires >=` a time that differs in every query"},
		{"expression", "A customer, with expressions as columns"},
		{"identical", "The visible categories, by the same query each time, which has no key"},
		{"read-committed", "A customer in READ COMMITTED, in Django's four queries: `SET autocommit=0`, the read, `COMMIT` and `SET autocommit=1`"},
	}},
	{name: "read-transactions", rounds: manyRounds, kinds: []readKind{
		{"begin-commit", "A customer in REPEATABLE READ, in three queries: `BEGIN`, the read and `COMMIT`"},
		{"rollback", "A customer in REPEATABLE READ with autocommit off, in SQLAlchemy's two queries: the read and `ROLLBACK`"},
	}},
}

// The protocols in which a read can be sent.
const (
	textProtocol     = "text"
	preparedProtocol = "prepared"
)

var protocolFlags = map[string]string{textProtocol: "--db-ps-mode=disable", preparedProtocol: "--db-ps-mode=auto"}

func kindNames() []string {
	var names []string
	for _, c := range readsCases {
		for _, kind := range c.kinds {
			names = append(names, kind.name)
		}
	}
	return names
}

// hasAnyKind reports whether a case measures any of the named kinds.
func hasAnyKind(caseName string, kinds []string) bool {
	return slices.ContainsFunc(readsCases, func(c readsCase) bool {
		return c.name == caseName && len(c.chosenKinds(kinds)) > 0
	})
}

// chosenKinds returns the case's kinds that are among names, or all its kinds if there are no names.
func (c readsCase) chosenKinds(names []string) []readKind {
	return slices.DeleteFunc(slices.Clone(c.kinds), func(kind readKind) bool {
		return len(names) > 0 && !slices.Contains(names, kind.name)
	})
}

// loads lists a load for each chosen kind, protocol and number of clients.
func (c readsCase) loads(opts options) []loadSpec {
	var loads []loadSpec
	for _, kind := range c.chosenKinds(opts.kinds) {
		for _, protocol := range opts.protocols {
			name := kind.name
			if protocol != textProtocol {
				name += ", " + protocol
			}
			script := []string{
				"./" + shopFile, "--kind=" + kind.name, protocolFlags[protocol],
				fmt.Sprint("--customers=", shopCustomers), fmt.Sprint("--orders=", shopOrders),
			}
			for _, clients := range opts.clientsOr(readClients) {
				loads = append(loads, loadSpec{name: name, sysbench: script, clients: clients, duration: opts.duration})
			}
		}
	}
	return loads
}

func (c readsCase) run(ctx context.Context, r *rig) error {
	if err := r.noteSysbenchVersion(ctx); err != nil {
		return err
	}
	fmt.Fprintf(r.progress, "%s: starting %s and loading %d orders\n", c.name, r.flavor, shopOrders)
	if err := r.setUpShop(ctx); err != nil {
		return err
	}
	loads := c.loads(r.options)
	if r.hold {
		r.printSysbenchCommands(r.results, loads[0])
		return hold(ctx, r.results)
	}
	var rows []row
	for _, load := range loads {
		samples, err := runRounds(r.targets, r.rounds, load, r.progress, func(t target, load loadSpec) (sample, error) {
			return t.measureWithCounters(ctx, func() (loadResult, error) { return r.runSysbench(ctx, t.addr, load) })
		})
		if err != nil {
			return err
		}
		for _, row := range summarise(load.clients, namesOf(r.targets), samples) {
			row.load = load.name
			rows = append(rows, row)
		}
	}
	c.print(r, rows)
	return nil
}

func (r *rig) setUpShop(ctx context.Context) error {
	if err := os.WriteFile(filepath.Join(r.dir, shopFile), shopScript, 0o600); err != nil {
		return err
	}
	server, err := r.startServer(ctx, database, sqlServerFlags()...)
	if err != nil {
		return err
	}
	if err := loadTables(ctx, server.Addr, shopTables); err != nil {
		return fmt.Errorf("load the shop: %w", err)
	}
	return r.addProxies(ctx, server)
}

func (c readsCase) print(r *rig, rows []row) {
	fmt.Fprintf(r.results, "`sysbench %s` on %d customers and %d orders, with uniform random keys, in %s. Versions: %s.\n\n",
		shopFile, shopCustomers, shopOrders, r.describeRounds(), strings.Join(r.versions, ", "))
	fmt.Fprintln(r.results, "| Kind | Reads |\n|---|---|")
	for _, kind := range c.chosenKinds(r.kinds) {
		fmt.Fprintf(r.results, "| %s | %s |\n", kind.name, kind.about)
	}
	kindColumn := textColumn("Kind", func(r row) string { return r.load })
	printColumns(r.results, slices.Concat([]column{kindColumn}, queryColumns(direct), []column{mergedColumn}), rows)
}
