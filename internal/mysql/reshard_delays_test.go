package mysql_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/reshard"
)

// The command keeps ALTER TABLE away while it catches up, which can take long. That is no part of the clients' pause.
func TestReshardLetsReadsAcrossShardsRunUntilItsPause(t *testing.T) {
	eachResharding(t, twoShards, func(t *testing.T, r *resharding) {
		r.createOrders()
		var run *reshardRun
		release := r.throughTap(threeShards).holdAt(t, "'holding'", func() { run = r.start(reshard.Options{}) })
		giveUp := time.AfterFunc(5*time.Second, release)
		r.compare(allOrders)
		if !giveUp.Stop() {
			t.Error("the read waited for the command")
		}
		release()
		r.finish(run)
		r.compare(allOrders)
	})
}

// The proxy learns of the switch only from a missing table, and the default node is then slow to confirm it.
func TestReshardGivesNoErrorThroughAProxyThatIsSlowToHearOfIt(t *testing.T) {
	eachResharding(t, twoShards, func(t *testing.T, r *resharding) {
		r.createOrders()
		first, second := newTap(t, r.cluster.n1.Addr), newTap(t, r.cluster.n2.Addr)
		late := connect(t, r.cluster.proxy(t, setup{tables: twoShards, nodes: []string{first.addr, second.addr}}).addr, inShop)
		const update = "UPDATE orders SET total = total + 1 WHERE id = 3"
		release := second.holdAt(t, "total + 1", func() { late.send(update) })
		first.gate.Lock()
		r.edit(threeShards)
		_, err := r.wait(r.start(reshard.Options{}))
		time.AfterFunc(time.Second, first.gate.Unlock)
		must(t, err)
		release()
		if a := late.answer(false); a.err != nil {
			t.Fatal(a.err)
		}
		r.plain.run(update)
		r.compare(allOrders)
	})
}

// The renames stand for a switch that began and was undone while the proxy was frozen.
func TestReshardGivesNoErrorForAnUndoneSwitchThatAProxyMissed(t *testing.T) {
	eachResharding(t, twoShards, func(t *testing.T, r *resharding) {
		r.createOrders()
		second := newTap(t, r.cluster.n2.Addr)
		late := connect(t, r.cluster.proxy(t, setup{tables: twoShards, nodes: []string{r.cluster.n1.Addr, second.addr}}).addr, inShop)
		var run *reshardRun
		// The command is held before it starts to copy, since its other workers would meet the renamed table.
		resume := r.throughTap(threeShards).holdAt(t, "CREATE DATABASE IF NOT EXISTS `_carpool_new_", func() { run = r.start(reshard.Options{}) })

		const update = "UPDATE orders SET total = total + 1 WHERE id = 3"
		releaseFirst := second.holdAt(t, "total + 1", func() { late.send(update) })
		must(t, r.cluster.n2.Exec(t.Context(), "RENAME TABLE shop.orders_0001 TO shop.away"))
		releaseSecond := second.holdAt(t, "total + 1", releaseFirst)
		must(t, r.cluster.n2.Exec(t.Context(), "RENAME TABLE shop.away TO shop.orders_0001"))
		releaseSecond()
		if a := late.answer(false); a.err != nil {
			t.Fatal(a.err)
		}
		r.plain.run(update)
		resume()
		r.finish(run)
		r.compare(allOrders)
	})
}

// A read cannot run again once some of its rows have left the proxy. Its error must then ask for a retry, and not deny that the table exists.
func TestReshardAsksForARetryOfAReadThatItCutsShort(t *testing.T) {
	const fourShards = "{name: shop.orders, key: id, shards: 4}"
	eachResharding(t, fourShards, func(t *testing.T, r *resharding) {
		r.createOrders()
		second := newTap(t, r.cluster.n2.Addr)
		late := connect(t, r.cluster.proxy(t, setup{tables: fourShards, nodes: []string{r.cluster.n1.Addr, second.addr}}).addr, inShop)
		var run *reshardRun
		resume := r.throughTap(threeShards).holdAt(t, "CREATE DATABASE IF NOT EXISTS `_carpool_new_", func() { run = r.start(reshard.Options{}) })
		defer resume()

		release := second.holdAt(t, "orders_0003", func() { late.send("SELECT total FROM orders") })
		packet := late.read() // The first node's part of the result has begun to arrive.
		must(t, r.cluster.n2.Exec(t.Context(), "RENAME TABLE shop.orders_0003 TO shop.away"))
		release()
		for packet[0] != wire.MarkError {
			packet = late.read()
		}
		answer{err: wire.ParseError(packet)}.expectError(t, wire.CodeDeadlock, "resharded")

		must(t, r.cluster.n2.Exec(t.Context(), "RENAME TABLE shop.away TO shop.orders_0003"))
		resume()
		r.finish(run)
		late.expect("SELECT COUNT(*) FROM orders", fmt.Sprint(orderRows))
	})
}
