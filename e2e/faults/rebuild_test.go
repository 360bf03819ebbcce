package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/testbed"
)

// MariaDB 10.11 does not keep XA steps, its binlog and a replica's position in
// agreement through a crash. With no proxy at all, a prepared branch that is
// rolled back just before kill -9 is prepared again afterwards, and its second
// rollback stops the replica. So after a kill, and at no other time, the soak
// looks for XA's kinds of damage and rebuilds the replica. The primary, which
// is what the audit reads, is never touched.

// crashDamage says how the replica of an idle, settled node is broken, or "" once it has caught up.
func crashDamage(t *testing.T, n *node) (damage string) {
	replica := n.replicas(t)[0]
	position, err := query(t.Context(), n.primary(t).DB(), "SELECT @@gtid_binlog_pos")
	must(t, err)
	must(t, poll(t.Context(), func(ctx context.Context) error {
		// With one applier and no writers, only a prepared branch can make it wait for a lock.
		state, err := query(ctx, replica.DB(), fmt.Sprintf(
			"SELECT MASTER_GTID_WAIT('%s', 0.2) = 0 OR EXISTS (SELECT 1 FROM information_schema.innodb_lock_waits)", position[0][0]))
		if err != nil {
			return err
		}
		if state[0][0] == "1" {
			xids, err := prepared(ctx, replica)
			if xids != nil {
				damage = fmt.Sprintf("only it still has %q prepared", xids)
			}
			return err
		}
		status, err := query(ctx, replica.DB(), "SHOW REPLICA STATUS")
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(status[0], func(value string) bool { return strings.Contains(value, "XAER_") }); i >= 0 {
			damage = status[0][i]
			return nil
		}
		return errors.New("the replica does not catch up: " + strings.Join(status[0], " "))
	}))
	return damage
}

// rebuildReplica copies what changes in a soak from the primary of an idle, settled node, and resumes replication there.
func rebuildReplica(t *testing.T, n *node) {
	ctx, primary, replica := t.Context(), n.primary(t), n.replicas(t)[0]
	const unlogged = "SET sql_log_bin = 0"
	// STOP REPLICA alone would sit out the applier's wait for a lock.
	appliers, err := query(ctx, replica.DB(), "SELECT id FROM information_schema.processlist WHERE command = 'Slave_SQL'")
	must(t, err)
	for _, applier := range appliers {
		_ = replica.Exec(ctx, "KILL "+applier[0]) // it may have just stopped by itself
	}
	must(t, replica.Exec(ctx, "STOP REPLICA"))
	branches, err := query(ctx, replica.DB(), "XA RECOVER FORMAT = 'SQL'")
	must(t, err)
	for _, branch := range branches {
		must(t, replica.Exec(ctx, unlogged, "XA ROLLBACK "+branch[3]))
	}

	// The lock holds off the proxies' purging.
	source, err := primary.DB().Conn(ctx)
	must(t, err)
	_, err = source.ExecContext(ctx, "FLUSH TABLES WITH READ LOCK")
	must(t, err)
	defer func() { must(t, finish(ctx, source, "UNLOCK TABLES")) }()

	statements := []string{unlogged}
	for _, table := range slices.Concat(n.shards("accounts"), n.shards("transfers"), []string{"_carpool.decisions", "_carpool.commits"}) {
		rows, err := query(ctx, source, "SELECT * FROM "+table)
		must(t, err)
		values := make([]string, len(rows))
		for i, row := range rows {
			values[i] = "('" + strings.Join(row, "','") + "')" // none has a quote or a NULL
		}
		statements = append(statements, "DELETE FROM "+table)
		// After a long soak, one INSERT of all the rows could exceed max_allowed_packet.
		for chunk := range slices.Chunk(values, 10_000) {
			statements = append(statements, "INSERT INTO "+table+" VALUES "+strings.Join(chunk, ","))
		}
	}
	position, err := query(ctx, source, "SELECT @@gtid_binlog_pos")
	must(t, err)
	must(t, replica.Exec(ctx, append(statements, "SET GLOBAL gtid_slave_pos = '"+position[0][0]+"'", "START REPLICA")...))
}

// A crash does this damage too seldom to rely on, so here it is done by keeping one XA step out of the binlog.
func TestRebuildReplica(t *testing.T) {
	flavors, err := testbed.Flavors()
	if must(t, err); !slices.Contains(flavors, testbed.MariaDB) {
		t.Skip("only MariaDB's replicas are rebuilt")
	}
	t.Parallel()
	c := startCluster(t, testbed.MariaDB)
	p := newProxy(t, c)
	p.start()
	openBank(t, c, p, shardCount)
	p.process().Kill()
	n := c.nodes[0]
	update := "UPDATE " + n.shards("accounts")[0] + " SET balance = balance + 1"
	prepare := []string{"XA START 'x'", update, "XA END 'x'", "XA PREPARE 'x'"}
	for _, damage := range []struct {
		prepareLogged, endLogged int
		then                     string
	}{{0, 1, update}, {1, 0, "DO 0"}, {1, 0, update}} {
		if got := crashDamage(t, n); got != "" {
			t.Fatalf("a sound replica has damage: %s", got)
		}
		primary := n.primary(t)
		must(t, primary.Exec(t.Context(), append([]string{fmt.Sprint("SET sql_log_bin = ", damage.prepareLogged)}, prepare...)...))
		must(t, poll(t.Context(), func(ctx context.Context) error {
			return primary.Exec(ctx, fmt.Sprint("SET sql_log_bin = ", damage.endLogged), "XA ROLLBACK 'x'")
		}))
		must(t, primary.Exec(t.Context(), damage.then))
		got := crashDamage(t, n)
		if t.Log(got); got == "" {
			t.Fatalf("%+v went unseen", damage)
		}
		rebuildReplica(t, n)
		c.checkReplicas(t)
	}
}
