package faults

import (
	"context"
	"slices"
	"testing"
	"time"
)

// These show what a server is waiting for. Each kind of server refuses some of them.
var diagnosticQueries = []string{
	"SELECT id, user, command, time, state, LEFT(info, 120) FROM information_schema.processlist WHERE command <> 'Sleep'",
	"SELECT trx_mysql_thread_id, trx_state, trx_started, trx_rows_locked, trx_rows_modified, LEFT(trx_query, 120) FROM information_schema.innodb_trx",
	"XA RECOVER",
	"SHOW REPLICA STATUS",
	"SELECT member_port, member_state, member_role FROM performance_schema.replication_group_members",
}

// diagnose logs the state of every server if the test has failed. It must run while the workload still does.
func (c *cluster) diagnose(t *testing.T) {
	if !t.Failed() {
		return
	}
	for _, n := range c.nodes {
		for _, server := range n.servers {
			for _, statement := range diagnosticQueries {
				ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
				rows, _ := query(ctx, server.DB(), statement)
				cancel()
				for _, row := range rows {
					t.Logf("%s at %s: %.20s: %q", n, server.Addr, statement, slices.DeleteFunc(row, func(value string) bool { return value == "" }))
				}
			}
		}
	}
}
