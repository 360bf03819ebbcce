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
	Listen string `placeholder:"ADDR" help:"Where the MySQL door listens. Each door takes its usual port if that is free; with port 0, any."`
}

func (c *demoCommand) Run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	quiet := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return demo.Run(ctx, demo.Options{
		Listen:   c.Listen,
		Out:      os.Stdout,
		Progress: os.Stderr,
		StartProxy: func(cfg *config.Config) (map[string]string, func(), error) {
			running, err := startProxy(cfg, quiet, new(slog.LevelVar))
			if err != nil {
				return nil, nil, err
			}
			addresses := map[string]string{}
			for _, l := range running.listeners() {
				addresses[l.door] = l.address
			}
			return addresses, running.close, nil
		},
	})
}

func (*demoCommand) Help() string {
	return examples("carpool demo", "carpool demo --listen 127.0.0.1:0")
}
