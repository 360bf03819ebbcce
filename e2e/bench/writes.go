package main

import (
	"context"
	_ "embed"
	"os"
	"path/filepath"
)

const (
	hotRowsFile  = "hotrows.lua"
	aboutDurable = "The server has a binlog, and flushes both its logs at each commit."
)

//go:embed hotrows.lua
var hotRowsScript []byte

func (r *rig) setUpDurable(ctx context.Context) error {
	server, err := r.startWithTable(ctx, durable, "--log-bin=binlog", "--server-id=1", "--sync-binlog=1")
	if err != nil {
		return err
	}
	return r.addProxies(ctx, server)
}

func (r *rig) setUpHotRows(ctx context.Context) error {
	if err := os.WriteFile(filepath.Join(r.dir, hotRowsFile), hotRowsScript, 0o600); err != nil {
		return err
	}
	if err := r.setUpDurable(ctx); err != nil {
		return err
	}
	return r.targets[0].servers[0].Exec(ctx,
		"CREATE TABLE "+database+".counters (id INT PRIMARY KEY, n BIGINT NOT NULL)", "INSERT INTO "+database+".counters VALUES (1, 0), (2, 0)")
}
