package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/carpooldb/carpool/internal/testbed"
)

const (
	accountCount   = 1000
	openingBalance = 1000
	accountsFile   = "accounts.lua"

	durable = "--innodb-flush-log-at-trx-commit=1"
)

//go:embed accounts.lua
var accountsScript []byte

// An accountsCase is the workload of accounts.lua that has its name, on accounts that are sharded over two servers.
type accountsCase struct {
	name    string
	clients []int
	// besideSums compares Carpool alone with Carpool beside a client that adds up all accounts.
	// Without it, Carpool is compared with one unsharded server.
	besideSums bool
	about      string
}

var accountsCases = []accountsCase{
	{
		name: "one-node", clients: []int{16},
		about: "Each transaction is five queries on one node, in REPEATABLE READ: `BEGIN`, a plain read, two updates and `COMMIT`. Direct is one unsharded server.",
	},
	{
		name: "transfers", clients: []int{16}, besideSums: true,
		about: "Each transaction is four queries: `BEGIN`, an update on each node and `COMMIT`. Alone is Carpool with only those.\n" +
			"In the other row, one more client runs `SELECT SUM(balance)` in a loop. Its queries are not counted, but their CPU time is.",
	},
	{
		name: "cross-node-read", clients: []int{1, 16},
		about: "Each query reads two accounts on different nodes, in autocommit, and nothing is written. Direct is one unsharded server.",
	},
}

func (c accountsCase) run(ctx context.Context, r *rig) error {
	if err := r.noteSysbenchVersion(ctx); err != nil {
		return err
	}
	fmt.Fprintf(r.progress, "%s: starting %s and loading %d accounts\n", c.name, r.flavor, accountCount)
	if err := c.setUp(ctx, r); err != nil {
		return err
	}
	script := []string{"./" + accountsFile, "--workload=" + c.name, fmt.Sprint("--accounts=", accountCount), fmt.Sprint("--shards=", shardCount)}
	var rows []row
	var sums strings.Builder
	for _, clients := range r.clientsOr(c.clients...) {
		load := loadSpec{name: c.name, sysbench: script, clients: clients, duration: r.duration}
		if r.hold {
			r.printSysbenchCommands(r.results, load)
			return hold(ctx, r.results)
		}
		samples, err := runRounds(r.targets, r.rounds, load, r.progress, func(t target, load loadSpec) (sample, error) {
			return c.measure(ctx, r, t, load)
		})
		if err != nil {
			return err
		}
		rows = append(rows, summarise(clients, namesOf(r.targets), samples)...)
		if c.besideSums {
			printSums(&sums, clients, samples)
		}
		if len(samples[baselineAlone]) > 0 {
			load.name += " alone"
			printComparison(r.progress, load, samples[alone], samples[baselineAlone])
		}
	}
	fmt.Fprintf(r.results, "`sysbench %s` on %d accounts, in %s. Versions: %s.\n", accountsFile, accountCount, r.describeRounds(), strings.Join(r.versions, ", "))
	fmt.Fprintf(r.results, "Carpool has the table in %d shards on two servers, whose CPU time is summed. Every server flushes its log at each commit.\n", shardCount)
	fmt.Fprintln(r.results, c.about)
	printTable(r.results, rows)
	fmt.Fprint(r.results, sums.String())
	return nil
}

func (c accountsCase) measure(ctx context.Context, r *rig, t target, load loadSpec) (sample, error) {
	run := func() (sample, error) {
		return t.measure(func() (loadResult, error) { return r.runSysbench(ctx, t.addr, load) })
	}
	if !c.besideSums || t.name == alone || t.name == baselineAlone {
		return run()
	}
	return measureBesideSums(ctx, t, run)
}

func (c accountsCase) setUp(ctx context.Context, r *rig) error {
	if err := os.WriteFile(filepath.Join(r.dir, accountsFile), accountsScript, 0o600); err != nil {
		return err
	}
	if !c.besideSums {
		unsharded, err := r.startServer(ctx, database, sqlServerFlags(durable)...)
		if err != nil {
			return err
		}
		if err := loadAccounts(ctx, unsharded.Addr); err != nil {
			return err
		}
		r.addDirect(unsharded)
	}
	var servers []*testbed.Server
	for range 2 {
		server, err := r.startServer(ctx, database, sqlServerFlags(durable)...)
		if err != nil {
			return err
		}
		servers = append(servers, server)
	}
	nodes := node("n1", servers[0], "") + "," + node("n2", servers[1], "")
	tables := fmt.Sprintf("  tables: [{name: %s.accounts, key: id, by: hash, shards: %d}]\n", database, shardCount)
	if err := r.addBuilds(ctx, r.builds, mysqlConfig(nodes, tables), servers...); err != nil {
		return err
	}
	if c.besideSums {
		r.targets = withAloneTargets(r.targets)
	}
	return loadAccounts(ctx, r.targets[len(r.targets)-1].addr)
}

func loadAccounts(ctx context.Context, addr string) error {
	db, err := openDB(addr)
	if err != nil {
		return err
	}
	defer db.Close()
	rows := make([]string, accountCount)
	for id := range rows {
		rows[id] = fmt.Sprintf("(%d, %d)", id, openingBalance)
	}
	for _, statement := range []string{
		"CREATE TABLE " + database + ".accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL)",
		"INSERT INTO " + database + ".accounts (id, balance) VALUES " + strings.Join(rows, ", "),
	} {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("load the accounts: %w", err)
		}
	}
	return nil
}
