package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/demo"
)

type demoCommand struct {
	Listen string `placeholder:"ADDR" help:"Where to listen (default 127.0.0.1:9696, or a free port if that is taken)."`
}

func (c *demoCommand) Run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	quiet := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return demo.Run(ctx, demo.Options{
		Listen:   c.Listen,
		Out:      os.Stdout,
		Progress: os.Stderr,
		StartProxy: func(cfg *config.Config) (string, string, func(), error) {
			running, err := startProxy(cfg, "", quiet, new(slog.LevelVar))
			if err != nil {
				return "", "", nil, err
			}
			return running.mysql.Addrs()[0], running.ingest.Addrs()[0], running.close, nil
		},
	})
}
