package main

import (
	"fmt"
	"os"

	"github.com/carpooldb/carpool/internal/kingshard"
)

type importCommand struct {
	Kingshard importKingshardCommand `cmd:"" help:"Print the carpool.yaml that serves a kingshard deployment in place."`
}

type importKingshardCommand struct {
	File     string `arg:"" help:"kingshard's configuration file."`
	User     string `placeholder:"NAME" help:"Convert only this user and its schema."`
	TimeZone string `placeholder:"ZONE" help:"The zone that dated tables' periods begin in, such as Asia/Shanghai or +08:00. The default is the proxy's own."`
}

func (c *importKingshardCommand) Run() error {
	result, err := kingshard.Import(c.File, kingshard.Options{User: c.User, TimeZone: c.TimeZone})
	if err != nil {
		return err
	}
	for _, note := range result.Notes {
		fmt.Fprintln(os.Stderr, "note:", note)
	}
	_, err = fmt.Print(result.YAML)
	return err
}

func (*importCommand) Help() string {
	return examples("carpool import kingshard ks.yaml > carpool.yaml")
}
