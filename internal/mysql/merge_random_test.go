package mysql_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

var randomShapes = flag.Int("shapes", 40, "how many shapes TestRandomMergedReads runs, for each layout and flavor")

// Owners below writtenOwners are only read while a round is compared. The others are written all the time.
const writtenOwners = 400

var mergeFixture = []string{
	`CREATE TABLE owners (id INT PRIMARY KEY, email VARCHAR(20) UNIQUE, name VARCHAR(20), team INT, born DATE, bio TEXT, KEY (team))`,
	`CREATE TABLE pets (id BIGINT PRIMARY KEY, owner INT, kind ENUM('dog','cat','eel'), name VARCHAR(12) COLLATE utf8mb4_general_ci,
		tag VARCHAR(12) COLLATE utf8mb4_bin, nick VARCHAR(12) COLLATE utf8mb4_unicode_ci, age TINYINT, price DECIMAL(7,2), weight DOUBLE,
		seen DATETIME, fed DATETIME(6), added TIMESTAMP NULL, KEY (owner), KEY (name), KEY (nick, age), KEY (fed))`,
	`CREATE TABLE visits (owner INT, day DATE, n INT, cost DECIMAL(6,3), note VARCHAR(10), PRIMARY KEY (owner, day, n))`,
	`CREATE TABLE teams (id INT PRIMARY KEY, title VARCHAR(20))`,
}

type mergeGenerator struct{ *rand.Rand }

func (g mergeGenerator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// word gives one of several spellings that most collations find equal.
func (g mergeGenerator) word(different int) string {
	return fmt.Sprintf(g.pick("e%d", "E%d", "é%d", "e%d "), g.IntN(different))
}

func (g mergeGenerator) day() string { return fmt.Sprintf("2020-01-%02d", 1+g.IntN(9)) }

func (g mergeGenerator) orNull(format string, values ...any) string {
	if g.IntN(8) == 0 {
		return "NULL"
	}
	return fmt.Sprintf(format, values...)
}

func (g mergeGenerator) rows() (inserts []string) {
	insert := func(table string, n int, row func(i int) string) {
		rows := make([]string, n)
		for i := range rows {
			rows[i] = "(" + row(i) + ")"
		}
		inserts = append(inserts, "INSERT INTO "+table+" VALUES "+strings.Join(rows, ","))
	}
	insert("teams", 300, func(i int) string { return fmt.Sprintf("%d,'%s'", i, g.word(5)) })
	insert("owners", 1200, func(i int) string {
		return fmt.Sprintf("%d,'e%[1]d',%s,%s,%s,REPEAT('x',%d)", i, g.orNull("'%s'", g.word(4)), g.orNull("%d", g.IntN(320)), g.orNull("'%s'", g.day()), g.IntN(40))
	})
	insert("pets", 4000, func(i int) string {
		owner := g.IntN(writtenOwners)
		if i%10 == 0 {
			owner = g.IntN(12) // Some have so many rows that a server's sort is not stable.
		}
		return strings.Join([]string{
			fmt.Sprint(i), g.orNull("%d", owner), g.orNull("%d", 1+g.IntN(3)), g.orNull("'%s'", g.word(400)), g.orNull("'%s'", g.word(3)),
			g.orNull("'%s'", g.word(400)), g.orNull("%d", g.IntN(6)), g.orNull("%d.%02d", g.IntN(30), g.IntN(100)), g.orNull("%v", g.Float64()),
			g.orNull("'%s 10:00:00'", g.day()), g.orNull("'%s 10:00:00.%06d'", g.day(), g.IntN(1e6)), g.orNull("'%s 08:00:00'", g.day()),
		}, ",")
	})
	insert("visits", 4000, func(i int) string {
		return fmt.Sprintf("%d,'%s',%d,%s,%s", g.IntN(writtenOwners), g.day(), i, g.orNull("%d.%03d", g.IntN(9), g.IntN(1000)), g.orNull("'%s'", g.word(3)))
	})
	return inserts
}

// A readSource is a FROM clause and what can be asked of it. In each text, {x} stands for a value of kind x.
type readSource struct {
	from                              string
	keys, items, totals, filters, ups []string
}

var (
	petItems  = []string{"p.id", "p.name", "p.kind", "p.price", "p.weight", "p.fed", "p.added", "p.tag AS label", "p.age + {fixed}", "CONCAT(p.name, '!')", "p.price / 3", "DATE(p.seen) d", "p.age IS NULL", "UPPER(p.nick)", "'x'", "CASE WHEN p.age > 2 THEN p.tag END"}
	petTotals = []string{"COUNT(*)", "COUNT(p.age) n", "COUNT(DISTINCT p.name)", "SUM(p.price)", "AVG(p.price)", "AVG(p.age)", "MIN(p.age)", "MAX(p.seen)", "MAX(p.fed)", "MIN(p.added)", "MAX(p.id)", "COALESCE(SUM(p.price * p.age), 0)", "SUM(p.price) / COUNT(*)", "SUM(p.kind = 'dog')", "BIT_OR(p.age)", "COUNT(*) > 3", "MAX(p.name)", "SUM(p.weight)"}
	petTests  = []string{"p.kind = {kind}", "p.age >= {age}", "p.age IN ({age}, {age})", "p.seen >= {moment}", "p.fed > {moment}", "p.added < {moment}", "p.seen BETWEEN {day} AND '2020-01-08'", "p.price < {price}", "p.tag = {tag}", "p.tag <> {tag}", "p.age IS NOT NULL", "(p.age = 1 OR p.kind = 'cat')", "p.tag LIKE 'e%'", "p.age + 1 > {age}", "p.age = {odd}", "p.seen < NOW()", "NOT p.age = 2"}
	petOrders = []string{"p.id", "p.id DESC", "p.age", "p.age DESC, p.id", "p.tag", "p.name DESC", "p.kind, p.seen", "p.fed DESC", "p.weight", "p.owner, p.price"}

	readSources = []readSource{
		{
			"pets p", []string{"p.owner = {owner}", "p.owner = {owner}", "p.owner IN ({owner}, {owner})", "p.id = {pet}", "p.id IN ({pet}, {pet}, {pet})", "p.name = {word}", "p.name IN ({word}, {word})", "p.nick = {word}", "p.nick = {word} AND p.age = {age}"},
			append(petItems, "p.*"), petTotals, petTests, petOrders,
		},
		{
			"visits v", []string{"v.owner = {owner}", "v.owner = {owner} AND v.day = {day}", "v.owner = {owner} AND v.day IN ({day}, {day})"},
			[]string{"v.*", "v.n", "v.cost * 2", "v.note"}, []string{"COUNT(*)", "SUM(v.cost)", "AVG(v.cost)", "MAX(v.day)", "MIN(v.n)"},
			[]string{"v.day >= {day}", "v.note = {tag}", "v.cost IS NULL"}, []string{"v.day", "v.day DESC", "v.day DESC, v.n DESC", "v.note", "v.cost, v.n"},
		},
		{
			"pets p JOIN owners o ON o.id = p.owner", []string{"p.id = {pet}", "p.owner = {owner}", "o.id = {owner}", "o.email = {word}"},
			append(petItems, "o.*", "o.name", "o.bio"), petTotals, append(petTests, "o.born > {day}"), append(petOrders, "o.name, p.id"),
		},
		{
			"owners o LEFT JOIN teams t ON t.id = o.team", []string{"o.id = {owner}", "o.email = {word}", "o.id IN ({owner}, {owner})"},
			[]string{"*", "o.id", "t.title", "IFNULL(t.title, o.name)"}, []string{"COUNT(t.id)"}, []string{"t.title = {tag}", "t.id IS NULL"}, []string{"o.id", "t.title, o.id"},
		},
		{
			"owners o LEFT JOIN visits v ON v.owner = o.id AND v.day < '2020-01-05'", []string{"o.id = {owner}", "o.email = {word}"},
			[]string{"o.name", "v.*", "v.n"}, []string{"COUNT(v.n)", "SUM(v.cost)"}, []string{"o.born <= {day}"}, []string{"v.n", "v.cost DESC", "v.day, v.n"},
		},
	}
)

// shape returns a read with placeholders.
func (g mergeGenerator) shape() string {
	source := readSources[g.IntN(len(readSources))]
	aggregates := g.IntN(4) == 0
	var items []string
	for range 1 + g.IntN(3) {
		choices := source.items
		if aggregates {
			choices = source.totals
		}
		if item := g.pick(choices...); item != "*" || items == nil {
			items = append(items, item)
		}
	}
	conditions := []string{g.pick(source.keys...)}
	for range g.IntN(3) {
		conditions = slices.Insert(conditions, g.IntN(len(conditions)+1), g.pick(source.filters...))
	}
	sql := "SELECT " + strings.Join(items, ", ") + " FROM " + source.from + " WHERE " + strings.Join(conditions, " AND ")
	if !aggregates && g.IntN(3) > 0 {
		sql += " ORDER BY " + g.pick(source.ups...)
	}
	return sql + g.pick("", "", " LIMIT 1", " LIMIT {limit}")
}

func (g mergeGenerator) value(kind string) any {
	switch kind {
	case "owner":
		return []int{g.IntN(12), g.IntN(writtenOwners), g.IntN(writtenOwners), 9999}[g.IntN(4)]
	case "pet":
		return g.IntN(4200)
	case "age":
		return g.IntN(6)
	case "limit":
		return 1 + g.IntN(30)
	case "word":
		return g.word(writtenOwners)
	case "tag":
		return g.word(3)
	case "kind":
		return g.pick("dog", "cat", "eel", "DOG")
	case "day":
		return g.day()
	case "moment":
		return g.day() + g.pick("", " 10:00:00", " 10:00:00.5", " 09:59:59.999999")
	case "price":
		return g.IntN(30)
	case "odd":
		return []any{1, "2", "3x", 2.5, nil}[g.IntN(5)]
	}
	return 7
}

// fill gives a shape its values.
func (g mergeGenerator) fill(shape string, prepared bool) (l lookup) {
	for {
		before, rest, found := strings.Cut(shape, "{")
		l.sql += before
		if !found {
			return l
		}
		var kind string
		kind, shape, _ = strings.Cut(rest, "}")
		value := g.value(kind)
		if text, isText := value.(string); prepared {
			l.sql += "?"
			l.values = append(l.values, value)
		} else if isText {
			l.sql += "'" + text + "'"
		} else {
			l.sql += strings.Replace(fmt.Sprint(value), "<nil>", "NULL", 1)
		}
	}
}

// Each round has many clients send one shape while the servers are held back. Every byte of every answer must be what
// the same statement then gets alone, through a proxy that merges nothing.
func TestRandomMergedReads(t *testing.T) {
	layouts := map[string]string{
		"plain":   "",
		"sharded": "{name: shop.owners, key: id, shards: 4}, {name: shop.visits, key: owner, shards: 4}, {name: shop.teams, by: copy}",
	}
	for name, rules := range layouts {
		t.Run(name, func(t *testing.T) {
			eachFlavor(t, func(t *testing.T, c *cluster) { compareMergedReads(t, c, rules) })
		})
	}
}

func compareMergedReads(t *testing.T, c *cluster, rules string) {
	const clientsPerAccount, maxFailures = 12, 10
	g := mergeGenerator{rand.New(rand.NewPCG(*randomSeed, uint64(len(rules))))}
	taps := []*tap{newTap(t, c.n1.Addr), newTap(t, c.n2.Addr)}
	s := setup{tables: rules, users: "{name: narrow, password: narrow}", nodes: []string{taps[0].addr, taps[1].addr}, network: netloop.Options{Loops: 1}}
	merging := &merger{proxy: c.proxy(t, s)}
	s.mysql = "merge_reads: false"
	single := c.proxy(t, s)
	fixture := slices.Clone(mergeFixture)
	if rules != "" { // A sharded table cannot have another unique key.
		fixture[0] = strings.Replace(strings.Replace(fixture[0], " UNIQUE", "", 1), "KEY (team)", "KEY (email)", 1)
	}
	connect(t, merging.addr, inShop).run(slices.Concat(fixture, g.rows(), []string{"ANALYZE TABLE owners, pets, visits, teams"})...)
	c.addUser(t, "narrow")
	must(t, c.n1.Exec(t.Context(), "GRANT SELECT (id, owner, name, kind, age, price) ON shop.pets TO narrow"))
	for _, table := range []string{"pets WHERE id", "owners WHERE id", "teams WHERE id", "visits WHERE owner"} {
		merging.learn(t, "SELECT 1 FROM "+table+" = 0")
	}

	accounts := []login{inShop, {database: "shop"}, as("narrow")}
	var clients, references []*client
	for _, account := range accounts {
		references = append(references, connect(t, single.addr, account))
		for range clientsPerAccount {
			clients = append(clients, connect(t, merging.addr, account))
		}
	}
	defer writeOtherOwners(t, single.addr)()

	barrier, writer := connect(t, merging.addr, inShop), connect(t, single.addr, inShop)
	failures, mergedShapes := 0, 0
	for round := 0; round < *randomShapes && failures < maxFailures; round++ {
		writer.run(fmt.Sprintf("UPDATE pets SET age = %d WHERE owner = %d", g.IntN(6), g.IntN(12))) // The next reads must see this.
		shape, prepared := g.shape(), g.IntN(3) == 0
		lookups, ids := make([]lookup, len(clients)), make([]uint32, len(clients))
		for i, one := range clients {
			renewDeadline(t, one)
			lookups[i] = g.fill(shape, prepared && i < 2*clientsPerAccount) // The narrow account could not prepare most.
			if rules != "" && !isOnOneShard(barrier, lookups[i]) {          // Tied rows of several shards come in any order.
				lookups[i] = lookup{sql: "SELECT COUNT(*) FROM visits"}
			}
			if lookups[i].values != nil {
				ids[i] = one.mustPrepare(lookups[i].sql)
			}
		}
		for _, tp := range taps {
			tp.take()
			tp.gate.Lock()
		}
		for i, one := range clients {
			if lookups[i].values == nil {
				one.send(lookups[i].sql)
			} else {
				one.sendExecute(ids[i], lookups[i].values...)
			}
		}
		barrier.ask(wire.ComPing, nil)
		for _, tp := range taps {
			tp.gate.Unlock()
		}
		answers := make([]answer, len(clients))
		for i, one := range clients {
			answers[i] = one.answer(lookups[i].values != nil)
		}
		for i := range clients {
			l, reference := lookups[i], references[i/clientsPerAccount]
			renewDeadline(t, reference, barrier, writer)
			got, want := answers[i], reference.look(l)
			if !withoutPlanFlags(got).identical(withoutPlanFlags(want)) && isRepeatable(t, single.addr, accounts[i/clientsPerAccount], l, want) {
				t.Errorf("round %d, client %d: %v: %s", round, i, l, got.difference(want))
				failures++
				break
			}
		}
		mergedShapes += min(taps[0].take().merged()+taps[1].take().merged(), 1)
	}
	t.Logf("seed %d: %d of %d shapes were merged", *randomSeed, mergedShapes, *randomShapes)
	if mergedShapes < *randomShapes/3 {
		t.Error("too few shapes were merged for the comparison to mean much")
	}
}

// isRepeatable reports whether a server always gives a statement the same answer. One that sorts a temporary table in
// memory leaves tied rows in the order of their addresses.
func isRepeatable(t *testing.T, address string, account login, l lookup, first answer) bool {
	for range 20 {
		other := connect(t, address, account)
		other.run("BEGIN") // Each keeps a connection of its own.
		defer other.conn.Close()
		if again := other.look(l); again.rows() != first.rows() {
			t.Logf("%v gives different answers even alone", l)
			return false
		}
	}
	return true
}

func isOnOneShard(c *client, l lookup) bool {
	l.sql = "EXPLAIN ROUTE " + l.sql
	isOther := func(packet []byte) bool {
		return bytes.Contains(packet, []byte("Scatter")) || bytes.Contains(packet, []byte("Gather"))
	}
	return !slices.ContainsFunc(c.look(l).packets, isOther)
}

func renewDeadline(t *testing.T, clients ...*client) {
	for _, c := range clients {
		must(t, c.conn.SetDeadline(time.Now().Add(5*stallLimit)))
	}
}

// withoutPlanFlags drops the closing flags by which a server says that it used no index.
func withoutPlanFlags(a answer) answer {
	last := slices.Clone(a.packets[len(a.packets)-1])
	if last[0] == wire.MarkEnd { // The flags are at the same place in both forms of that packet.
		last[3] &^= byte(wire.StatusNoIndexUsed | wire.StatusNoGoodIndexUsed)
	}
	a.packets = append(slices.Clone(a.packets[:len(a.packets)-1]), last)
	return a
}

// writeOtherOwners keeps changing rows that no read asks for, until it is stopped.
func writeOtherOwners(t *testing.T, address string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	writer := connect(t, address, inShop)
	var running sync.WaitGroup
	running.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			renewDeadline(t, writer)
			writer.query(fmt.Sprintf("REPLACE INTO pets (id, owner, age) VALUES (%d, %d, %d)", 5000+i%50, writtenOwners+i%7, i%6))
			time.Sleep(time.Millisecond)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
