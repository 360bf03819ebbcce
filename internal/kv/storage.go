package kv

import (
	"errors"
	"log/slog"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/kv/command"
)

// openStorage loads a directory into the server, and then has the server log to it.
func openStorage(*config.KV, *command.Server, *slog.Logger) (storage, error) {
	return nil, errors.New("kv.dir is not supported")
}
