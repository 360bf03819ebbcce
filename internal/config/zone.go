package config

import (
	"errors"
	"strings"
	"time"
	_ "time/tzdata" // placement must not depend on what the machine has installed
)

// LocalZone is the time_zone that means the proxy's own.
const LocalZone = "local"

var timeZone = grammar{"`local`, `Area/City` or `+08:00`", func(name string) (string, error) {
	if strings.EqualFold(name, LocalZone) {
		name = LocalZone
	}
	if (Table{TimeZone: name}).Location() == nil {
		return "", errors.New("is not a time zone such as UTC, Asia/Shanghai, +08:00 or local")
	}
	return name, nil
}}

// Location loads the table's time zone. It is nil without one.
func (t Table) Location() *time.Location {
	switch t.TimeZone {
	case "":
		return nil
	case LocalZone:
		return time.Local
	}
	if at, err := time.Parse("-07:00", t.TimeZone); err == nil {
		_, offset := at.Zone()
		return time.FixedZone(t.TimeZone, offset)
	}
	location, _ := time.LoadLocation(t.TimeZone)
	return location
}
