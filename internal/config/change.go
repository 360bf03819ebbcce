package config

import (
	"fmt"
	"slices"
	"strings"
)

// Settable are the single values that can change at run time.
var Settable = []string{"log.level", "mysql.online", "mysql.query_log.mode", "mysql.query_log.slow_time", "mysql.query_log.literals"}

// Clone returns a copy in which all that can change at run time is its own.
func (c *Config) Clone() *Config {
	clone := *c
	if c.MySQL == nil {
		return &clone
	}
	m := *c.MySQL
	m.Allow, m.Block, m.Nodes = slices.Clone(m.Allow), slices.Clone(m.Block), slices.Clone(m.Nodes)
	for i := range m.Nodes {
		n := &m.Nodes[i]
		n.Replicas, n.Drained = slices.Clone(n.Replicas), slices.Clone(n.Drained)
	}
	clone.MySQL = &m
	return &clone
}

func fieldNamed[T any](s *schema[T], section *T, name string) field {
	return s.keys[slices.IndexFunc(s.keys, func(k key[T]) bool { return k.name == name })].field(section)
}

func (c *Config) settable(path string) field {
	switch name := path[strings.LastIndexByte(path, '.')+1:]; strings.TrimSuffix(path, name) {
	case "log.":
		return fieldNamed(logSchema, &c.Log, name)
	case "mysql.":
		return fieldNamed(mysqlSchema, c.MySQL, name)
	default:
		return fieldNamed(queryLogSchema, &c.MySQL.QueryLog, name)
	}
}

// Get returns one of Settable as a file would spell it, without quotes.
func (c *Config) Get(path string) string {
	var p printer
	c.settable(path).write(&p)
	return strings.Trim(p.out.String(), " \"\n")
}

// Set reads value as a file's would be read, except that it takes nothing from the environment.
func (c *Config) Set(path, value string) error {
	if !slices.Contains(Settable, path) {
		return fmt.Errorf("%s cannot be set at run time; these can: %s", quote(path), strings.Join(Settable, ", "))
	}
	if err := c.settable(path).read(input{node: literal(value)}); err != nil {
		return fmt.Errorf("%s", err.(*Error).Cause) //nolint:errorlint // fields return no other kind
	}
	return nil
}

// ParseServerAddress returns a server's address in its usual spelling.
func ParseServerAddress(address string) (string, error) { return parseServerAddress(address) }

// ParseWeight reads a replica's weight.
func ParseWeight(text string) (int, error) { return integer{min: 0, max: maxWeight}.parse(text) }
