package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

const (
	// A long freeze outlasts the patience of a commit's connections, and of a group.
	longFreeze  = 12 * time.Second
	shortFreeze = 2 * time.Second
)

// A soak is a bank at work, in which one thing after another goes wrong.
type soak struct {
	*cluster
	proxies  []*proxy
	workload *workload
	random   *rand.Rand
	round    int // how many times every kind of fault has struck
	rebuilt  int // replicas
}

// Each fault returns once what it broke is back.
var faultKinds = []struct {
	name   string
	strike func(*soak, *testing.T)
}{
	{"kill a proxy", (*soak).killProxy},
	{"kill a primary", (*soak).killPrimary},
	{"kill a replica", (*soak).killReplica},
	{"freeze a proxy", (*soak).freezeProxy},
	{"freeze a server", (*soak).freezeServer},
	{"cut connections", (*soak).cutConnections},
	{"switch over", (*soak).switchOver},
}

func TestBankSoak(t *testing.T) {
	t.Parallel()
	harness.EachFlavor(t, func(t *testing.T, flavor testbed.Flavor) {
		s := &soak{cluster: startCluster(t, flavor), random: rand.New(rand.NewPCG(*seed, 0))}
		for range proxyCount {
			p := newProxy(t, s.cluster, "recovery_interval: 200ms", "decision_retention: 5s", "cross_node_lock_wait: 2s")
			p.start()
			s.proxies = append(s.proxies, p)
		}
		openBank(t, s.cluster, s.proxies[0], soakAccounts)
		s.workload = startWorkload(t, s.proxies, readKinds(t, s.cluster))
		defer s.diagnose(t)
		s.workload.awaitProgress(t)

		// Dealt like cards, so that even a short run has every kind.
		var deck []int
		spent := map[string]time.Duration{}
		for i := range *faultCount {
			if s.round = i / len(faultKinds); len(deck) == 0 {
				deck = s.random.Perm(len(faultKinds))
			}
			s.workload.rush()
			kind, began := faultKinds[deck[0]], time.Now()
			deck = deck[1:]
			t.Logf("fault %d of seed %d at %s: %s", i+1, *seed, began.Format(clockFormat), kind.name)
			kind.strike(s, t)
			s.workload.awaitProgress(t)
			spent[kind.name] += time.Since(began).Round(100 * time.Millisecond)
		}
		t.Logf("time spent on each kind of fault: %v", spent)
		s.check(t)
	})
}

func (s *soak) check(t *testing.T) {
	s.workload.awaitDumps(t)
	attempts := s.workload.stop(t)
	s.workload.logReads(t)
	s.settle(t)
	b := readBooks(t, s.cluster)
	answers, codes, applied := map[answer]int{}, map[string]int{}, 0
	for _, a := range attempts {
		if answers[a.answer]++; a.answer == rolledBack || a.answer == unknown {
			codes[fmt.Sprint(a.answer, " ", errorCode(a.err))]++
		}
		if a.answer == unknown && b.has(a.id) {
			applied++
		}
	}
	t.Logf("%d acknowledged, %d rolled back, %d unknown (%d of them present), %d abandoned before COMMIT; by error code: %v",
		answers[acknowledged], answers[rolledBack], answers[unknown], applied, answers[abandoned], codes)
	t.Logf("%d branches recovered, %d replicas rebuilt", s.proxies[0].recoveries()+s.proxies[1].recoveries(), s.rebuilt)
	must(t, b.audit(soakAccounts, attempts))
	s.checkReplicas(t)

	for _, n := range s.nodes {
		primary := n.primary(t)
		must(t, poll(t.Context(), func(ctx context.Context) error {
			rows, err := query(ctx, primary.DB(), "SELECT id FROM _carpool.decisions WHERE committed AND made_at < UTC_TIMESTAMP() - INTERVAL 12 SECOND")
			if len(rows) > 0 {
				return fmt.Errorf("%s has not purged %d old decisions", n, len(rows))
			}
			return err
		}))
	}
}

func pick[T any](s *soak, from []T) T { return from[s.random.IntN(len(from))] }

func (s *soak) replicatedNode() *node {
	return pick(s, slices.DeleteFunc(slices.Clone(s.nodes[:]), func(n *node) bool { return n.set == nil }))
}

// linger is how long a fault lasts. Nothing relies on what happens meanwhile.
func (s *soak) linger(limit time.Duration) {
	time.Sleep(time.Duration(s.random.Int64N(int64(limit))))
}

func (s *soak) stayFrozen() {
	if s.round%3 == 1 {
		time.Sleep(longFreeze)
	} else {
		s.linger(shortFreeze)
	}
}

func (s *soak) killProxy(*testing.T) {
	p := pick(s, s.proxies)
	p.process().Kill()
	s.linger(time.Second / 2) // so that either proxy may be the one to recover
	p.start()
}

func (s *soak) killPrimary(t *testing.T) {
	n := pick(s, s.nodes[:])
	s.kill(t, n, n.primary(t))
}

func (s *soak) killReplica(t *testing.T) {
	n := s.replicatedNode()
	s.kill(t, n, pick(s, n.replicas(t)))
}

func (s *soak) kill(t *testing.T, n *node, server *testbed.Server) {
	server.Kill()
	n.restart(t, server)
	if s.flavor != testbed.MariaDB {
		return
	}
	s.workload.awaitProgress(t)
	defer s.workload.pause()()
	s.settle(t)
	if damage := crashDamage(t, n); damage != "" {
		t.Logf("rebuilding the replica of %s, since MariaDB's crash broke it: %s", n, damage)
		rebuildReplica(t, n)
		s.rebuilt++
	}
	s.checkReplicas(t)
}

func (s *soak) freezeProxy(*testing.T) {
	process := pick(s, s.proxies).process()
	process.Freeze()
	s.stayFrozen()
	process.Thaw()
}

func (s *soak) freezeServer(t *testing.T) {
	n := pick(s, s.nodes[:])
	server := pick(s, n.servers)
	server.Freeze()
	s.stayFrozen()
	if server.Thaw(); n.group { // which may have expelled it
		must(t, n.set.Rejoin(t.Context(), server))
	}
}

// cutConnections waits for a commit, which a cut at a random moment would mostly miss.
func (s *soak) cutConnections(t *testing.T) {
	p, first, at := pick(s, s.proxies), pick(s, s.nodes[:]), point{pick(s, steps), s.random.IntN(2) == 0}
	receive(t, "a commit to get "+at.String(), p.arm(at, first, func(*link) {
		for _, r := range p.relays[at.node(first)] {
			r.cutAll()
		}
	}))
}

func (s *soak) switchOver(t *testing.T) {
	n := s.replicatedNode()
	from, to := n.primary(t), pick(s, n.replicas(t))
	done := make(chan error, 1)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute) // A group's election can hang.
	defer cancel()
	go func() { done <- n.set.Switchover(ctx, to) }()
	for {
		select {
		case err := <-done:
			if err != nil {
				logLastEvents(t, from)
			}
			must(t, err)
			return
		case <-time.After(time.Second):
			unblockReadOnly(t, from)
		}
	}
}

// logLastEvents shows what a former primary has written last, which its successor may lack.
func logLastEvents(t *testing.T, server *testbed.Server) {
	const shown = 25
	logs, err := query(t.Context(), server.DB(), "SHOW BINARY LOGS")
	must(t, err)
	events, err := query(t.Context(), server.DB(), "SHOW BINLOG EVENTS IN '"+logs[len(logs)-1][0]+"'")
	must(t, err)
	for _, event := range events[max(0, len(events)-shown):] {
		t.Log(event)
	}
}

// unblockReadOnly breaks, as an operator would, a deadlock that the server cannot see: setting
// read_only waits for a write, which waits for a row, whose owner's next write waits for read_only.
func unblockReadOnly(t *testing.T, server *testbed.Server) {
	waiters, err := query(t.Context(), server.DB(), "SELECT trx_mysql_thread_id, trx_query FROM information_schema.innodb_trx WHERE trx_state = 'LOCK WAIT'"+
		" AND EXISTS (SELECT 1 FROM information_schema.processlist WHERE info = 'SET GLOBAL read_only = ON')")
	must(t, err)
	for _, waiter := range waiters {
		t.Logf("read_only waits for a statement that waits for a row, so it is killed: %s", waiter[1])
		_ = server.Exec(t.Context(), "KILL QUERY "+waiter[0]) // it may have just ended
	}
}
