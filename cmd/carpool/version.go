package main

import (
	"fmt"
	"runtime"

	"github.com/carpooldb/carpool/internal/self"
)

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Printf("carpool %s %s %s/%s\n", self.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
