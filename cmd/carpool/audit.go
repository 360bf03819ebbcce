package main

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/carpooldb/carpool/internal/audit"
	"github.com/carpooldb/carpool/internal/config"
)

type auditCommand struct {
	Config string `required:"" placeholder:"FILE" help:"The configuration file."`
}

func (c *auditCommand) Run(log *slog.Logger) error {
	cfg, err := loadConfig(c.Config)
	if err != nil {
		return err
	}
	if cfg.MySQL == nil {
		return &config.Error{File: c.Config, Cause: "nothing to audit: there is no mysql section"}
	}
	for _, warning := range cfg.Saved.Warnings {
		log.Warn(warning)
	}
	findings := 0
	err = audit.Run(context.Background(), cfg.MySQL, func(finding audit.Finding) {
		findings++
		fmt.Println(finding)
	})
	if err != nil {
		return err
	}
	if findings > 0 {
		return fmt.Errorf("the audit is not clean; findings: %d", findings)
	}
	fmt.Printf("ok: no findings; tables audited: %d\n", len(cfg.MySQL.Tables))
	return nil
}

func (*auditCommand) Help() string {
	return examples("carpool audit --config carpool.yaml")
}
