package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/carpooldb/carpool/internal/config"
)

const drainTimeout = 30 * time.Second

type serveCommand struct {
	Config     string   `placeholder:"FILE" help:"The configuration file."`
	Backend    string   `placeholder:"URL" help:"Serve one server without a file: mysql://user:password@host:port."`
	Listen     []string `placeholder:"ADDR" sep:"none" help:"With --backend, where to listen (default 127.0.0.1:9696). May repeat."`
	CPUProfile string   `name:"cpu-profile" placeholder:"FILE" help:"Record a Go CPU profile until exit."`
}

func (c *serveCommand) Validate() error {
	switch {
	case (c.Config == "") == (c.Backend == ""):
		return errors.New("give either --config FILE or --backend URL")
	case c.Config != "" && len(c.Listen) > 0:
		return errors.New("--listen goes with --backend; in a file, set mysql.listen")
	}
	return nil
}

func (c *serveCommand) load() (*config.Config, error) {
	if c.Config != "" {
		return loadConfig(c.Config)
	}
	return config.FromBackend(c.Backend, c.Listen)
}

func (c *serveCommand) Run(log *slog.Logger) (err error) {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	if c.CPUProfile != "" {
		finish, profileErr := startCPUProfile(c.CPUProfile)
		if profileErr != nil {
			return fmt.Errorf("--cpu-profile: %w", profileErr)
		}
		defer func() { err = errors.Join(err, finish()) }()
	}
	return serve(cfg, log)
}

func serve(cfg *config.Config, log *slog.Logger) error {
	// Signals are caught before "listening" is logged, so a supervisor may
	// send one as soon as it reads that line.
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt, syscall.SIGHUP)

	running, err := startProxy(cfg, log)
	if err != nil {
		return err
	}
	for _, address := range running.mysqlAddresses() {
		log.Info("listening", "door", "mysql", "address", address)
	}

	log.Info("draining", "signal", awaitStop(signals, log), "timeout", drainTimeout)
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	go func() {
		awaitStop(signals, log)
		cancel()
	}()
	err = running.shutdown(ctx)
	if ctx.Err() != nil {
		log.Warn("closed the connections that had not drained")
	} else if err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}

func awaitStop(signals <-chan os.Signal, log *slog.Logger) os.Signal {
	for {
		received := <-signals
		if received != syscall.SIGHUP {
			return received
		}
		log.Warn("reloading on SIGHUP is not supported; restart to apply changes")
	}
}

func startCPUProfile(path string) (finish func() error, err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		file.Close()
		return nil, err
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, nil
}
