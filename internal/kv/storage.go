package kv

import (
	"fmt"
	"log/slog"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/kv/command"
	"github.com/carpooldb/carpool/internal/kv/persist"
)

// openStorage loads a directory into the server, and then has the server log to it.
func openStorage(cfg *config.KV, server *command.Server, log *slog.Logger) (storage, error) {
	dir, err := persist.Open(cfg.Dir, cfg.Fsync, server.NewImage(), log)
	if err != nil {
		return nil, fmt.Errorf("kv.dir: %w", err)
	}
	server.Storage = dir
	dir.CompactAsNeeded()
	return dir, nil
}
