package faults

import (
	"fmt"
	"testing"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

// Each transfer of the matrix has accounts of its own.
const matrixAccounts = 1000

// A matrix is a bank in which one commit after another is disturbed.
type matrix struct {
	*cluster
	settings []string
	// The bystander runs only when a case needs it, so that it covers up for nobody.
	proxy, bystander *proxy
	attempts         []*attempt
}

func TestCrashMatrix(t *testing.T) {
	t.Parallel()
	harness.EachFlavor(t, func(t *testing.T, flavor testbed.Flavor) {
		m := startMatrix(t, flavor)
		firsts := m.nodes[:]
		if flavor == testbed.MariaDB { // whose nodes are alike
			firsts = firsts[:1]
		}
		for _, first := range firsts {
			for _, s := range steps {
				m.strikeAt(t, first, point{s, false})
				m.strikeAt(t, first, point{s, true})
			}
		}
		m.run(t, "frozen_proxies", func(t *testing.T) { m.freezeProxies(t, firsts) })
	})
}

func startMatrix(t *testing.T, flavor testbed.Flavor) *matrix {
	m := &matrix{cluster: startCluster(t, flavor), settings: []string{"recovery_interval: 100ms"}}
	if flavor == testbed.MariaDB { // no other primary is coming, and the old one returns only once the client has its answer
		m.settings = append(m.settings, "failover_timeout: 1s")
	}
	m.proxy, m.bystander = newProxy(t, m.cluster, m.settings...), newProxy(t, m.cluster, m.settings...)
	m.proxy.start()
	openBank(t, m.cluster, m.proxy, matrixAccounts)
	// An account's first decision on a node is refused and repeated, which would spring a trap too early.
	for _, first := range m.nodes {
		tx := m.begin(t, m.proxy, first)
		tx.commit(t.Context())
		tx.awaitAnswer(t)
		must(t, tx.err)
	}
	m.prepareForeign(t)
	return m
}

func (m *matrix) strikeAt(t *testing.T, first *node, at point) {
	later := m.nodes[1-first.index]
	name := fmt.Sprintf("first_%s/%s/", first, at)
	m.run(t, name+"cut", func(t *testing.T) { m.cut(t, first, at) })
	m.run(t, name+"kill_proxy_and_restart", func(t *testing.T) { m.killProxy(t, first, at, m.proxy) })
	m.run(t, name+"kill_proxy_beside_another", func(t *testing.T) { m.killProxy(t, first, at, m.bystander) })
	// A group takes many seconds to elect and rejoin, so by default it dies only where most is at stake.
	if !first.group || *full || at == (point{commit, true}) {
		m.run(t, name+"kill_first", func(t *testing.T) { m.killPrimary(t, first, at, first) })
	}
	if !later.group || *full || at == (point{xaPrepare, true}) {
		m.run(t, name+"kill_later", func(t *testing.T) { m.killPrimary(t, first, at, later) })
	}
}

// run ends the matrix at the first failure, whose remains would fail every later case.
func (m *matrix) run(t *testing.T, name string, test func(*testing.T)) {
	if !t.Run(name, test) {
		t.FailNow()
	}
}

func (m *matrix) cut(t *testing.T, first *node, at point) {
	tx := m.begin(t, m.proxy, first)
	tx.strike(t, at, (*link).cut)
	tx.awaitAnswer(t)
	// Every server is there to be asked, so the proxy has no excuse for not knowing.
	if tx.answer == unknown {
		t.Errorf("the answer is %v", tx.err)
	}
	must(t, tx.readBack(t.Context()))
	m.check(t, tx)
}

func (m *matrix) killProxy(t *testing.T, first *node, at point, rescuer *proxy) {
	if rescuer == m.bystander {
		m.bystander.start()
		defer m.proxy.start()
		defer m.bystander.process().Kill()
	}
	recoveries := rescuer.recoveries()
	tx := m.begin(t, m.proxy, first)
	tx.strike(t, at, func(l *link) {
		m.proxy.process().Kill()
		l.cut()
	})
	tx.awaitAnswer(t)
	if rescuer == m.proxy {
		m.proxy.start()
	}
	if m.check(t, tx).has(tx.id) && !at.committed() {
		t.Error("the transfer is present, though its COMMIT never reached a server")
	}
	if at.inDoubt() {
		must(t, rescuer.awaitRecoveries(t.Context(), recoveries+1))
	}
}

func (m *matrix) killPrimary(t *testing.T, first *node, at point, victim *node) {
	primary := victim.primary(t)
	// MariaDB does not flush an XA ROLLBACK, so the kill could bring back an earlier case's branch.
	must(t, primary.Exec(t.Context(), "FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS"))
	tx := m.begin(t, m.proxy, first)
	tx.strike(t, at, func(l *link) {
		if primary.Kill(); at.node(first) == victim.index {
			l.cut() // an answer that got out would make this the next point
		}
	})
	tx.awaitAnswer(t)
	// The reader starts first, to catch the moment when the node is back and the branch is not yet committed.
	read := make(chan error, 1)
	go func() { read <- tx.readBack(t.Context()) }()
	victim.restart(t, primary)
	must(t, <-read)
	m.check(t, tx)
}

// freezeProxies has a proxy for each case, so that they share the wait for the servers to drop their connections.
func (m *matrix) freezeProxies(t *testing.T, firsts []*node) {
	var frozen []*transaction
	recoveries := m.proxy.recoveries()
	for _, first := range firsts {
		for _, s := range []step{xaPrepare, decide, commit} {
			p := newProxy(t, m.cluster, m.settings...)
			p.start()
			defer p.process().Kill()
			tx := m.begin(t, p, first)
			tx.strike(t, point{s, true}, func(*link) { p.process().Freeze() })
			frozen = append(frozen, tx)
		}
	}
	must(t, m.proxy.awaitRecoveries(t.Context(), recoveries+len(frozen)))
	m.awaitRecovery(t)
	for _, tx := range frozen {
		tx.proxy.process().Thaw()
		if tx.awaitAnswer(t); tx.answer == acknowledged && !tx.at.committed() {
			t.Errorf("%s: the transfer was acknowledged after another proxy had given it up", tx.at)
		}
		must(t, tx.readBack(t.Context()))
	}
	m.check(t, frozen...)
}

// check audits the bank once it has settled.
func (m *matrix) check(t *testing.T, struck ...*transaction) books {
	m.settle(t)
	b := readBooks(t, m.cluster)
	must(t, b.audit(matrixAccounts, m.attempts))
	for _, tx := range struck {
		t.Logf("%s: %s, present: %t (%v)", tx.at, tx.answer, b.has(tx.id), tx.err)
		if tx.at.committed() && !b.has(tx.id) {
			t.Errorf("%s: the transfer is absent, though the first node committed it", tx.at)
		}
	}
	m.checkReplicas(t)
	return b
}
