package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/testbed"
)

const (
	reportRounds = 3
	reportOrders = 5_000_000
	// The table wide has few rows in very many shards.
	wideRows, wideShards = 100_000, 1024
)

var reportTables = []generatedTable{
	{
		name: "customers", key: "id", rows: 250_000, shards: shardCount,
		columns: "id BIGINT PRIMARY KEY, name VARCHAR(40) NOT NULL, country CHAR(2) NOT NULL, tier VARCHAR(8) NOT NULL",
		values:  "i, CONCAT('customer ', i), CONCAT(CHAR(65 + i % 7 USING ascii), CHAR(65 + i % 5 USING ascii)), IF(i % 11, 'silver', 'gold')",
	},
	{
		name: "items", key: "id", rows: 10_000, shards: shardCount,
		columns: "id INT PRIMARY KEY, category VARCHAR(12) NOT NULL, price DECIMAL(8,2) NOT NULL",
		values:  "i, CONCAT('category ', i % 23), 1 + CRC32(i) % 9900 / 100",
	},
	{
		name: "orders", key: "customer_id", rows: reportOrders, shards: shardCount,
		columns: "id BIGINT PRIMARY KEY AUTO_INCREMENT, customer_id BIGINT NOT NULL, payer_id BIGINT NOT NULL, item_id INT NOT NULL, qty INT NOT NULL, " +
			"total DECIMAL(10,2) NOT NULL, status VARCHAR(8) NOT NULL, placed DATETIME NOT NULL, KEY (customer_id), KEY (placed)",
		values: "i + 1, CRC32(i) % 249989, CRC32(-i) % 250000, CRC32(i * 3) % 9973, 1 + i % 5, CRC32(i * 7) % 50000 / 100, " +
			"ELT(1 + i % 7, 'new', 'paid', 'paid', 'sent', 'sent', 'sent', 'returned'), '2024-01-01' + INTERVAL i * 12 SECOND",
	},
	{name: "wide", key: "id", rows: wideRows, shards: wideShards, columns: "id INT PRIMARY KEY, code INT NOT NULL, KEY (code)", values: "i, i * 7"},
}

type reportQuery struct{ name, sql string }

var reports = []reportQuery{
	{"A counted page", "SELECT SQL_CALC_FOUND_ROWS id, total FROM orders WHERE status = 'paid' ORDER BY placed DESC LIMIT 10"},
	{"A count with an order", "SELECT COUNT(*) FROM orders WHERE status = 'new' ORDER BY placed"},
	{"Distinct values, counted", "SELECT COUNT(DISTINCT status) FROM orders"},
	{"The latest row", "SELECT * FROM orders WHERE id = (SELECT MAX(id) FROM orders)"},
	{"A derived table, counted", "SELECT COUNT(*) FROM (SELECT customer_id FROM orders GROUP BY customer_id HAVING COUNT(*) > 25) d"},
	{"The last ten, joined on another key", "SELECT o.id, c.name FROM orders o JOIN customers c ON c.id = o.payer_id ORDER BY o.id DESC LIMIT 10"},
	{"The same, with a filter on the other side", "SELECT o.id, c.name FROM orders o JOIN customers c ON c.id = o.payer_id WHERE c.tier = 'gold' ORDER BY o.placed DESC LIMIT 50"},
	{"Months, with HAVING", "SELECT DATE_FORMAT(placed, '%Y-%m') m, COUNT(*), AVG(total) FROM orders GROUP BY m HAVING COUNT(*) > 1000"},
	{"A running total", "SELECT m, SUM(s) OVER (ORDER BY m) FROM (SELECT DATE_FORMAT(placed, '%Y-%m') m, SUM(total) s FROM orders GROUP BY m) d"},
	{"Above the average", "SELECT COUNT(*) FROM orders WHERE total > (SELECT AVG(total) FROM orders)"},
	{"Buyers by status", "SELECT status, COUNT(DISTINCT customer_id), SUM(qty * total) / COUNT(*) FROM orders GROUP BY status"},
	{"Sales by category, joined on another key", "SELECT i.category, SUM(o.qty * i.price) FROM orders o JOIN items i ON i.id = o.item_id GROUP BY i.category"},
	{"Sales by country, with ROLLUP", "SELECT c.country, SUM(o.total) FROM customers c JOIN orders o ON o.customer_id = c.id WHERE c.tier = 'gold' GROUP BY c.country WITH ROLLUP"},
	{"The best customers", "SELECT c.name, d.s FROM (SELECT customer_id, SUM(total) s FROM orders GROUP BY customer_id ORDER BY s DESC, customer_id LIMIT 10) d JOIN customers c ON c.id = d.customer_id"},
	{"The best items", "SELECT item_id, SUM(qty) q FROM orders GROUP BY item_id HAVING q > 100 ORDER BY q DESC, item_id LIMIT 10"},
	{"Items never sold", "SELECT COUNT(*) FROM items WHERE id NOT IN (SELECT item_id FROM orders)"},
	{"Orders of one category", "SELECT COUNT(*), SUM(total) FROM orders WHERE item_id IN (SELECT id FROM items WHERE category = 'category 7')"},
	{"One day's payers, by country", "SELECT c.country, COUNT(*) FROM orders o JOIN customers c ON c.id = o.payer_id WHERE o.placed >= '2025-03-01' AND o.placed < '2025-03-02' GROUP BY c.country"},
	{"Customers by their number of orders", "SELECT n, COUNT(*) FROM (SELECT COUNT(*) n FROM orders GROUP BY customer_id) d GROUP BY n"},
	{"Counts of several tables", "SELECT 'returned', COUNT(*) FROM orders WHERE status = 'returned' UNION ALL SELECT 'gold', COUNT(*) FROM customers WHERE tier = 'gold'"},
	{"A median of a million rows, all gathered", "SELECT MAX(total) FROM (SELECT total, NTILE(2) OVER (ORDER BY total) half FROM orders WHERE id <= 1000000) d WHERE half = 1"},
	{"10,000 values, on 1,024 shards", "SELECT COUNT(*), SUM(id) FROM wide WHERE code IN (" + multiples(10_000, 21) + ")"},
}

func multiples(count, step int) string {
	values := make([]string, count)
	for i := range values {
		values[i] = fmt.Sprint(i * step)
	}
	return strings.Join(values, ",")
}

// runReportsCase times single queries on large tables, whose answers must be those of one server.
func runReportsCase(ctx context.Context, r *rig) error {
	fmt.Fprintf(r.progress, "reports: starting %s and loading %d orders\n", r.flavor, reportOrders)
	if err := setUpReports(ctx, r); err != nil {
		return err
	}
	if r.hold {
		for _, t := range r.targets {
			fmt.Fprintln(r.results, t.name, "is at", t.addr)
		}
		return hold(ctx, r.results)
	}
	fmt.Fprintf(r.results, "One client runs each query on %d orders, in %d rounds. Versions: %s.\n", reportOrders, r.rounds, strings.Join(r.versions, ", "))
	fmt.Fprintf(r.results, "Carpool has the tables in %d shards on two servers, whose CPU time is summed. Direct is one unsharded server. The queries are in `e2e/bench/reports.go`.\n\n", shardCount)
	fmt.Fprintln(r.results, "| Report | Direct ms | Carpool ms | × direct's | Direct server ms | Servers ms | Proxy ms |\n|---|--:|--:|--:|--:|--:|--:|")
	pair := []target{r.targets[0], r.targets[len(r.targets)-1]}
	for _, one := range reports {
		samples, err := one.measure(ctx, r, pair)
		if err != nil {
			return fmt.Errorf("%s: %w", one.name, err)
		}
		millis := func(s sample) float64 { return 1000 / s.perSecond }
		own, others := samples[pair[1].name], samples[direct]
		fmt.Fprintf(r.results, "| %s | %.1f | %.1f | %.2f | %.0f | %.0f | %.0f |\n", one.name, medianOf(others, millis), medianOf(own, millis), medianRatio(own, others, millis),
			medianOf(others, serverCPU)/1000, medianOf(own, serverCPU)/1000, medianOf(own, proxyCPU)/1000)
	}
	fmt.Fprintf(r.results, "\nThe proxy's resident memory peaked at %d MiB.\n", procBytes(fmt.Sprintf("/proc/%d/status", pair[1].proxy.pid()), "VmHWM")>>20)
	return nil
}

func (one reportQuery) measure(ctx context.Context, r *rig, targets []target) (map[string][]sample, error) {
	var want string
	return runRounds(targets, r.rounds, loadSpec{name: one.name, clients: 1}, r.progress, func(t target, _ loadSpec) (sample, error) {
		db, err := openConnection(ctx, t.addr)
		if err != nil {
			return sample{}, err
		}
		defer db.Close()
		return t.measure(func() (loadResult, error) {
			began := time.Now()
			got, err := answerOf(ctx, db, one.sql)
			want = cmp.Or(want, got)
			if err == nil && got != want {
				err = fmt.Errorf("%s answers %.300s, and the other %.300s", t.name, got, want)
			}
			return loadResult{queries: 1, perSecond: 1 / time.Since(began).Seconds()}, err
		})
	})
}

// answerOf returns a query's rows, in an order of their own.
func answerOf(ctx context.Context, db *sql.DB, query string) (string, error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	columns, _ := rows.Columns() // This fails only once they are closed.
	var all []string
	values := make([]any, len(columns))
	for rows.Next() {
		texts := make([]sql.NullString, len(columns))
		for i := range values {
			values[i] = &texts[i]
		}
		if err := rows.Scan(values...); err != nil {
			return "", err
		}
		all = append(all, fmt.Sprint(texts))
	}
	slices.Sort(all)
	return strings.Join(all, ""), rows.Err()
}

func setUpReports(ctx context.Context, r *rig) error {
	var servers []*testbed.Server
	for range 3 {
		server, err := r.startServer(ctx, database, sqlServerFlags("--innodb-buffer-pool-size=1G", "--innodb-log-file-size=512M", "--table-definition-cache=2000")...)
		if err != nil {
			return err
		}
		servers = append(servers, server)
	}
	r.addDirect(servers[0])
	var rules []string
	for _, table := range reportTables {
		rules = append(rules, fmt.Sprintf("{name: %s.%s, key: %s, shards: %d}", database, table.name, table.key, table.shards))
	}
	nodes := node("n1", servers[1], "") + "," + node("n2", servers[2], "")
	if err := r.addBuilds(ctx, r.builds[len(r.builds)-1:], mysqlConfig(nodes, "  tables: ["+strings.Join(rules, ",")+"]\n"), servers[1:]...); err != nil {
		return err
	}
	for _, t := range r.targets {
		began := time.Now()
		if err := loadTables(ctx, t.addr, reportTables); err != nil {
			return fmt.Errorf("load %s: %w", t.name, err)
		}
		fmt.Fprintf(r.progress, "reports: %s loaded in %v\n", t.name, time.Since(began).Round(time.Second))
	}
	return nil
}
