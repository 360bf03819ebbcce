package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/carpooldb/carpool/internal/check"
)

type checkCommand struct {
	Config  string `required:"" placeholder:"FILE" help:"The configuration file."`
	Offline bool   `help:"Validate the file without reaching the nodes."`
	Print   bool   `help:"Print the effective configuration, with secrets hidden."`
}

func (c *checkCommand) Run() error {
	cfg, err := loadConfig(c.Config)
	if err != nil {
		return err
	}
	out := os.Stdout
	if c.Print {
		if _, err := fmt.Print(cfg.YAML()); err != nil {
			return err
		}
		out = os.Stderr // so that standard output is a file that loads
	}
	fmt.Fprintln(out, check.Finding{Level: check.OK, Message: "the configuration is valid"})
	if cfg.Saved.Applied != nil {
		fmt.Fprintln(out, check.Finding{Level: check.OK, Message: cfg.Saved.Path + " changes " + strings.Join(cfg.Saved.Applied, ", ")})
	}
	for _, warning := range cfg.Saved.Warnings {
		fmt.Fprintln(out, check.Finding{Level: check.Warning, Message: warning})
	}
	if c.Offline || cfg.MySQL == nil {
		return nil
	}
	report := check.Run(context.Background(), cfg.MySQL, cfg.Ingest)
	fmt.Fprint(out, report)
	if failures := report.Count(check.Failure); failures > 0 {
		return fmt.Errorf("%d of the checks failed", failures)
	}
	return nil
}

func (*checkCommand) Help() string {
	return examples("carpool check --config carpool.yaml", "carpool check --config carpool.yaml --offline --print")
}
