package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/carpooldb/carpool/internal/testbed"
)

const (
	bare          = "bare"
	shardCount    = 8
	blockedShapes = 1000
)

// An sqlCase is one sysbench workload, and the targets that it is pointed at.
type sqlCase struct {
	name     string
	sysbench []string // the script and its flags
	clients  []int
	rounds   int
	setUp    func(*rig, context.Context) error
	about    string
}

var (
	lookups         = []string{"oltp_point_select", "--db-ps-mode=disable", "--rand-type=uniform"}
	preparedLookups = []string{"oltp_point_select", "--db-ps-mode=auto", "--rand-type=uniform"}
)

var sqlCases = []sqlCase{
	{name: "lookup", sysbench: lookups, clients: []int{1, 16, 64, 256}, setUp: (*rig).setUpPlain},
	{name: "prepared", sysbench: preparedLookups, clients: []int{64}, setUp: (*rig).setUpPlain},
	{name: "read-write", sysbench: []string{"oltp_read_write", "--rand-type=uniform"}, clients: []int{16}, setUp: (*rig).setUpPlain},
	{
		name: "tls", sysbench: append(slices.Clone(lookups), "--mysql-ssl=on"), clients: []int{1, 64}, setUp: (*rig).setUpTLS,
		about: "Every connection has TLS, those from Carpool to the server too.",
	},
	{
		name: "no-io-uring", sysbench: lookups, clients: []int{64}, setUp: (*rig).setUpPlainWrites,
		about: "Carpool has `network.driver: epoll`, which is what it falls back to where io_uring is refused, as in Docker.",
	},
	{
		name: "sharded", sysbench: lookups, clients: []int{64}, setUp: (*rig).setUpShards,
		about: fmt.Sprintf("Carpool has the table in %d shards on two servers, whose CPU time is summed. Direct is one unsharded server.", shardCount),
	},
	{
		name: "rules", sysbench: lookups, clients: []int{64}, rounds: 25, setUp: (*rig).setUpRules,
		about: fmt.Sprintf("Carpool has its statistics and slow log, %d blocked shapes and an allow list. Bare is Carpool with none of them.", blockedShapes),
	},
}

// mysqlSection begins a configuration, given the address to listen on and the nodes.
const mysqlSection = `mysql:
  listen: %q
  users: [{name: ` + testbed.AdminUser + `, password: ` + testbed.AdminPassword + `}]
  nodes: [%s]
`

func node(name string, server *testbed.Server, more string) string {
	return fmt.Sprintf("{name: %s, primary: %q%s}", name, server.Addr, more)
}

func (r *rig) setUpPlain(ctx context.Context) error {
	server, err := r.addDirect(ctx)
	if err == nil {
		err = r.add(haproxy, func(addr string) (*proxy, error) { return startHAProxy(ctx, addr, server.Addr) }, server)
	}
	if err != nil {
		return err
	}
	return r.addCarpool(ctx, carpool, node("n1", server, ""), "", server)
}

func (r *rig) setUpTLS(ctx context.Context) error {
	pem, _, err := testbed.SelfSigned(r.dir)
	for _, name := range []string{"client-key.pem", "client-cert.pem", "cacert.pem"} { // sysbench looks for these where it runs
		if err == nil {
			err = os.Symlink(pem, filepath.Join(r.dir, name))
		}
	}
	if err != nil {
		return err
	}
	server, err := r.addDirect(ctx, "--ssl-cert="+pem, "--ssl-key="+pem, "--ssl-ca="+pem)
	if err != nil {
		return err
	}
	return r.addCarpool(ctx, carpool, node("n1", server, fmt.Sprintf(", tls: {ca: %q}", pem)), fmt.Sprintf("  tls: {cert: %q, key: %[1]q, required: true}\n", pem), server)
}

func (r *rig) setUpPlainWrites(ctx context.Context) error {
	server, err := r.addDirect(ctx)
	if err != nil {
		return err
	}
	return r.addCarpool(ctx, carpool, node("n1", server, ""), "network: {driver: epoll}\n", server)
}

func (r *rig) setUpShards(ctx context.Context) (err error) {
	_, err = r.addDirect(ctx)
	var nodes [2]*testbed.Server
	for i := 0; i < len(nodes) && err == nil; i++ {
		nodes[i], err = r.addServer(ctx)
	}
	if err != nil {
		return err
	}
	tables := fmt.Sprintf("  tables: [{name: %s.sbtest1, key: id, by: hash, shards: %d}]\n", database, shardCount)
	if err := r.addCarpool(ctx, carpool, node("n1", nodes[0], "")+","+node("n2", nodes[1], ""), tables, nodes[:]...); err != nil {
		return err
	}
	return r.loadTable(ctx, r.targets[len(r.targets)-1].addr)
}

func (r *rig) setUpRules(ctx context.Context) error {
	server, err := r.addServer(ctx)
	if err == nil {
		err = r.loadTable(ctx, server.Addr)
	}
	if err == nil {
		err = r.addCarpool(ctx, bare, node("n1", server, ""), "  max_shapes: 0\n  query_log: {mode: off}\n", server)
	}
	if err != nil {
		return err
	}
	rules := "  allow: [10.0.0.0/8, 127.0.0.1]\n  block:\n"
	for i := range blockedShapes {
		rules += fmt.Sprintf("    - SELECT c FROM other%d WHERE id = 1\n", i)
	}
	return r.addCarpool(ctx, carpool, node("n1", server, ""), rules, server)
}
