package main

import (
	"context"
	"fmt"
	"io"

	"github.com/carpooldb/carpool/internal/testbed"
)

const shardCount = 8

const shardedConfig = `mysql:
  listen: %q
  users:
    - {name: ` + testbed.AdminUser + `, password: ` + testbed.AdminPassword + `}
  nodes:
    - {name: n1, primary: %q}
    - {name: n2, primary: %q}
  tables:
    - {name: ` + database + `.sbtest1, key: id, by: hash, shards: %d}
`

// setUpShards starts two more servers and a Carpool, and loads the table through it.
func (r *rig) setUpShards(ctx context.Context, progress io.Writer) (err error) {
	fmt.Fprintf(progress, "starting two more servers for %d shards\n", shardCount)
	t := &r.sharded
	t.name = carpool
	for range 2 {
		server, err := startServer(ctx, r.server.Flavor)
		if err != nil {
			return err
		}
		t.servers = append(t.servers, server)
		if err := server.Exec(ctx, "CREATE DATABASE "+database); err != nil {
			return err
		}
	}
	if t.addr, err = testbed.FreeAddr(); err != nil {
		return err
	}
	if t.proxy, err = startConfigured(ctx, t.addr, fmt.Appendf(nil, shardedConfig, t.addr, t.servers[0].Addr, t.servers[1].Addr, shardCount)); err != nil {
		return fmt.Errorf("start the sharded %s: %w", carpool, err)
	}
	fmt.Fprintf(progress, "loading %d rows through it\n", tableRows)
	_, err = output(ctx, r.sysbench, prepareArgs(t.addr)...)
	return err
}

func (r *rig) targetsFor(c benchCase) []target {
	if c.steered {
		return r.steered
	}
	if !c.sharded {
		return r.targets
	}
	var targets []target
	for _, t := range r.targets {
		switch t.name {
		case direct:
			targets = append(targets, t)
		case carpool:
			targets = append(targets, r.sharded)
		}
	}
	return targets
}
