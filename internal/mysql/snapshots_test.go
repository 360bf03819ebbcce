package mysql_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	bankRules = "{name: shop.accounts, key: id, shards: 4}, {name: shop.fees, by: copy}"
	bankUsers = "{name: app, password: app}, {name: viewer, password: viewer}"
	// bankTotal is what the accounts, the fees and the vault hold together.
	bankAccounts, bankTotal = 8, "800"
	// wholeBank is gathered. It reads shards, a copy and a plain table.
	wholeBank = "SELECT (SELECT SUM(balance) FROM accounts) + (SELECT balance FROM fees) + (SELECT balance FROM vault)"
)

// openBank makes the tables through a proxy. Accounts 0 and 1 are on the first node, and 2 and 3 on the second.
func openBank(t *testing.T, c *cluster, s setup) (*proxy, setup) {
	c.addUser(t, "app", "ALL ON shop.*")
	c.addUser(t, "viewer", "SELECT ON shop.*")
	s.tables = bankRules
	s.users = bankUsers
	p := c.proxy(t, s)
	owner := connect(t, p.addr, inShop)
	for _, table := range []string{"accounts", "fees", "vault"} {
		owner.run("CREATE TABLE " + table + " (id INT PRIMARY KEY, balance INT NOT NULL)")
	}
	owner.run("INSERT INTO fees VALUES (0, 0)", "INSERT INTO vault VALUES (0, 0)")
	for id := range bankAccounts {
		owner.run(fmt.Sprintf("INSERT INTO accounts VALUES (%d, 100)", id))
	}
	return p, s
}

func addToAccount(id, amount int) string {
	return fmt.Sprintf("UPDATE accounts SET balance = balance + %d WHERE id = %d", amount, id)
}

func (c *client) beginTransfer(from, to, amount int) {
	c.run("BEGIN", addToAccount(from, -amount), addToAccount(to, amount))
}

// keepTransferring runs transfers between accounts until stop is called. They may lose to a deadlock with another client.
func keepTransferring(t *testing.T, proxies ...*proxy) (stop func()) {
	byShard := [bankAccounts]int{0, 4, 1, 5, 2, 6, 3, 7}
	var running sync.WaitGroup
	var stopped atomic.Bool
	for i := range 4 {
		one, random := connect(t, proxies[i%len(proxies)].addr, as("app")), rand.New(rand.NewPCG(1, uint64(i)))
		running.Go(func() {
			for !stopped.Load() {
				first, amount := random.IntN(bankAccounts-1), 1+random.IntN(9)
				second := first + 1 + random.IntN(bankAccounts-1-first)
				one.transact("BEGIN", addToAccount(byShard[first], -amount), addToAccount(byShard[second], amount), "COMMIT")
			}
		})
	}
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		running.Wait()
	})
	t.Cleanup(stop)
	return stop
}

// transact runs statements until one gets error 1213, and returns the rows of those that have any, or nil after that error.
func (c *client) transact(statements ...string) (results []string) {
	for _, sql := range statements {
		a := c.query(sql)
		if a.err != nil && a.err.Code == wire.CodeDeadlock {
			return nil
		}
		if a.err != nil {
			c.t.Errorf("%s: %v", sql, a.err)
			return nil
		}
		if a.rows() != "" {
			results = append(results, a.rows())
		}
	}
	return results
}

func sumOf(results []string) string {
	total := 0
	for _, result := range results {
		for value := range strings.SplitSeq(result, "; ") {
			var n int
			_, _ = fmt.Sscan(value, &n)
			total += n
		}
	}
	return fmt.Sprint(total)
}

func TestNoReadSeesHalfATransaction(t *testing.T) {
	const (
		rounds     = 20
		sum        = "SELECT SUM(balance) FROM accounts"
		firstNode  = "SELECT SUM(balance) FROM accounts WHERE id IN (0, 1, 4, 5)"
		secondNode = "SELECT SUM(balance) FROM accounts WHERE id IN (2, 3, 6, 7)"
		committed  = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
		anyWrite   = "UPDATE vault SET balance = balance WHERE id = 1"
	)
	eachFlavor(t, func(t *testing.T, c *cluster) {
		first, s := openBank(t, c, setup{network: netloop.Options{Loops: 2}})
		second := c.proxy(t, s)
		defer keepTransferring(t, first, second)()
		app, viewer := connect(t, first.addr, as("app")), connect(t, second.addr, as("viewer"))
		for _, test := range []struct {
			who        *client
			mayFail    int // of the rounds, with error 1213
			statements []string
		}{
			{viewer, 0, []string{sum}},
			{viewer, 0, []string{"SELECT balance FROM accounts"}},
			{viewer, 0, []string{wholeBank}},
			{app, 0, []string{wholeBank}},
			{app, 0, []string{"SELECT SUM(a.balance) FROM accounts a JOIN accounts b ON a.id = 7 - b.id"}},
			{app, rounds / 2, []string{sum + " LOCK IN SHARE MODE"}}, // It can lose to a deadlock, as on one server.
			{app, 0, []string{committed, sum}},
			{app, 0, []string{committed, "BEGIN", "SAVEPOINT s", sum, "ROLLBACK TO s", "COMMIT"}},
			{app, 2, []string{committed, "BEGIN", anyWrite, sum, "COMMIT"}},
			{app, 2, []string{committed, "BEGIN", anyWrite, wholeBank, "COMMIT"}},
			{viewer, 0, []string{"BEGIN", sum, "COMMIT"}},
			{viewer, 0, []string{"START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY", secondNode, firstNode, "COMMIT"}},
			{viewer, 1, []string{"BEGIN", secondNode, firstNode, "COMMIT"}},
			{app, 1, []string{"SET autocommit = 0", firstNode, secondNode, "SET autocommit = 1"}},
			{app, 2, []string{"BEGIN", anyWrite, sum, "COMMIT"}},
		} {
			failed := 0
			for range rounds {
				results := test.who.transact(test.statements...)
				if results == nil {
					failed++
				} else if sumOf(results) != bankTotal {
					t.Fatalf("%q gave %q", test.statements, results)
				}
			}
			if failed > test.mayFail {
				t.Errorf("%q failed %d times in %d", test.statements, failed, rounds)
			}
		}
	})
}

func TestAReadWaitsForACommitThatIsHalfDone(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		second := newTap(t, c.n2.Addr)
		p, s := openBank(t, c, setup{nodes: []string{c.n1.Addr, second.addr}})
		other := c.proxy(t, s)
		writer := connect(t, p.addr, as("app"))
		for _, test := range []struct{ write, read, want string }{
			{"UPDATE accounts SET balance = balance + IF(id = 0, -5, 5) WHERE id IN (0, 2)", "SELECT balance FROM accounts WHERE id IN (0, 2) ORDER BY id", "95; 105"},
			{"UPDATE fees SET balance = 7", "SELECT f.balance FROM accounts a JOIN fees f WHERE a.id IN (0, 2)", "7; 7"},
		} {
			release := second.holdAt(t, "XA COMMIT", func() { writer.send(test.write) })
			reader := connect(t, other.addr, as("viewer"))
			asked := second.background("XA RECOVER")
			reader.send(test.read)
			eventually(t, "the reader has had a pause", func() bool { return second.background("XA RECOVER") > asked+2 })
			release()
			if got := reader.answer(false).rows(); got != test.want {
				t.Errorf("%s gave %s", test.read, got)
			}
			if a := writer.answer(false); a.err != nil {
				t.Fatal(a.err)
			}
		}
	})
}

func TestASnapshotIsWholeOrFails(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p, _ := openBank(t, c, setup{})
		reader, writer := connect(t, p.addr, as("app")), connect(t, p.addr, as("app"))
		transfer := func() {
			writer.beginTransfer(0, 2, 1)
			writer.run("COMMIT")
		}
		reader.run("BEGIN", "UPDATE accounts SET balance = 0 WHERE id = 1")
		reader.expect("SELECT balance FROM accounts WHERE id = 0", "100")
		transfer()
		a := reader.query("SELECT balance FROM accounts WHERE id = 2")
		if a.expectError(t, wire.CodeDeadlock, "half of a commit"); a.err.State != "40001" {
			t.Errorf("the SQL state is %s", a.err.State)
		}
		reader.run("COMMIT")
		reader.expect("SELECT balance FROM accounts WHERE id = 1", "100")

		// The transaction is run again, and now begins on both nodes.
		reader.run("BEGIN")
		reader.expect("SELECT balance FROM accounts WHERE id = 0", "99")
		transfer()
		reader.expect("SELECT balance FROM accounts WHERE id = 2", "101")
		// Its commit gets the slot that the transfer has used since the snapshot.
		reader.run("UPDATE accounts SET balance = 7 WHERE id IN (1, 3)", "COMMIT")

		for _, begin := range []string{"START TRANSACTION WITH CONSISTENT SNAPSHOT", "START TRANSACTION READ WRITE, /*!40100 WITH CONSISTENT SNAPSHOT */"} {
			reader.run("BEGIN", "INSERT INTO accounts VALUES (10, 0)", begin)
			writer.run("DELETE FROM accounts WHERE id = 10")
			reader.expect("SELECT COUNT(*) FROM accounts WHERE id = 10", "1")
			reader.run("UPDATE vault SET balance = 1", "ROLLBACK")
		}
	})
}

func TestReadsGoOnAfterANodeHasLostACommit(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p, _ := openBank(t, c, setup{})
		app, second := connect(t, p.addr, as("app")), connect(t, c.n2.Addr, inShop)
		for _, loss := range []string{"DELETE FROM _carpool.commits", "DROP TABLE _carpool.commits"} {
			app.beginTransfer(0, 2, 1)
			app.run("COMMIT")
			second.run(loss)
			app.expect("SELECT SUM(balance) FROM accounts", bankTotal)
		}
	})
}

func TestIdleDigestsAreFoldedTogether(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p, s := openBank(t, c, setup{mysql: "decision_retention: 1s"})
		for _, through := range []*proxy{p, c.proxy(t, s), c.proxy(t, s)} {
			connect(t, through.addr, as("app")).run("UPDATE accounts SET balance = balance + 1")
		}
		direct := connect(t, c.n1.Addr, inShop)
		const digest = "SELECT BIT_XOR(digest) FROM _carpool.commits"
		before := direct.run(digest)
		direct.expect("SELECT COUNT(*) FROM _carpool.commits", "3")
		direct.run("UPDATE _carpool.commits SET used_at = used_at - INTERVAL 2 HOUR")
		direct.await("SELECT COUNT(*) FROM _carpool.commits", "1")
		direct.expect(digest, before)
	})
}

func TestAFrozenProxyLosesItsPause(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		first := newTap(t, c.n1.Addr)
		p, s := openBank(t, c, setup{})
		s.nodes = []string{first.addr, c.n2.Addr}
		reader := connect(t, c.proxy(t, s).addr, as("app"))
		reader.run("BEGIN", "UPDATE vault SET balance = 0")
		first.holdAt(t, "RELEASE_LOCK('carpool-gate-", func() { reader.send("SELECT SUM(balance) FROM accounts") })

		other := connect(t, p.addr, as("app"))
		other.beginTransfer(0, 2, 1)
		other.expect("SELECT SUM(balance) FROM accounts", bankTotal)
		other.run("COMMIT")
	})
}

func TestSnapshotsOutlastARollbackToASavepoint(t *testing.T) {
	const sum = "SELECT SUM(balance) FROM accounts"
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p, _ := openBank(t, c, setup{})
		reader, writer := connect(t, p.addr, as("app")), connect(t, p.addr, as("app"))
		for _, statements := range [][]string{
			{"SELECT balance FROM accounts WHERE id = 0", "SAVEPOINT s", sum, "ROLLBACK TO s"},
			{"SAVEPOINT s", sum, "ROLLBACK TO s", "SELECT balance FROM accounts WHERE id = 0"},
			{"UPDATE accounts SET balance = balance WHERE id = 3", "SAVEPOINT s", sum, "ROLLBACK TO s"},
			{"SAVEPOINT r", "SELECT balance FROM accounts WHERE id = 2", "SAVEPOINT s", sum, "ROLLBACK TO s", "ROLLBACK TO r"},
		} {
			writer.run("UPDATE accounts SET balance = 100")
			reader.run(append([]string{"BEGIN"}, statements...)...)
			writer.beginTransfer(0, 2, 5)
			writer.run("COMMIT")
			reader.expect("SELECT balance FROM accounts WHERE id IN (0, 2)", "100; 100")
			reader.run("COMMIT")
		}
	})
}

func TestAGatherInReadCommittedSeesWholeCommits(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		first := newTap(t, c.n1.Addr)
		p, s := openBank(t, c, setup{nodes: []string{first.addr, c.n2.Addr}})
		s.nodes = nil
		writer, reader := connect(t, p.addr, as("app")), connect(t, c.proxy(t, s).addr, as("app"))
		reader.run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "BEGIN", addToAccount(1, 0))
		writer.run("BEGIN", addToAccount(2, -5), "UPDATE vault SET balance = balance + 5")
		release := first.holdAt(t, "XA COMMIT", func() { writer.send("COMMIT") })
		reader.send("SELECT (SELECT SUM(balance) FROM accounts) + (SELECT balance FROM vault) + SLEEP(0.5)")
		connect(t, c.n1.Addr, inShop).await("SELECT COUNT(*) > 0 FROM information_schema.PROCESSLIST WHERE STATE = 'User sleep' AND INFO LIKE '%vault%'"+
			" OR ID = IS_USED_LOCK('carpool-gate-turn')", "1")
		release()
		if a := reader.answer(false); a.rows() != bankTotal {
			t.Errorf("got %v", a)
		}
		reader.run("COMMIT")
	})
}
