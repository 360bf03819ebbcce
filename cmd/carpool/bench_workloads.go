package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/bench/load"
)

const maxBenchValue = 16 << 20

type keyFlags struct {
	Distribution string  `default:"uniform" enum:"uniform,zipf" help:"How keys are chosen: uniform or zipf."`
	Skew         float64 `default:"1.1" help:"Zipf's exponent. Key 1 is the hottest."`
}

func (f keyFlags) keys(flag string, count int) (load.Keys, error) {
	keys := load.Keys{Count: count}
	if f.Distribution == "zipf" {
		keys.Skew = f.Skew
	}
	return keys, checkLimits(limit{flag, float64(count), 1, 2e9}, limit{"skew", f.Skew, 1.01, 10})
}

type benchSQLCommand struct {
	benchFlags
	keyFlags
	Workload    string        `default:"lookup" enum:"lookup,read-write" help:"lookup, or sysbench's read-write transaction."`
	Query       []string      `private:"" sep:"none" placeholder:"SQL" help:"Your own statement, with {key}, {key+N}, {int:LOW..HIGH}, {text:LENGTH} and {table}. If it repeats, a request runs all in order."`
	AllowWrites bool          `help:"Let --query write."`
	Prepared    bool          `help:"Use prepared statements."`
	Tables      int           `default:"1" help:"The number of tables."`
	Rows        int           `default:"100000" help:"The rows in each."`
	TablePrefix string        `default:"sbtest" help:"How their names begin."`
	Client      string        `default:"native" enum:"native,go" help:"native, or go for database/sql."`
	MaxOpen     int           `placeholder:"N" help:"With --client go, SetMaxOpenConns (default no limit)."`
	MaxIdle     *int          `placeholder:"N" help:"With --client go, SetMaxIdleConns (default 2)."`
	MaxLifetime time.Duration `help:"With --client go, SetConnMaxLifetime."`
	MaxIdleTime time.Duration `help:"With --client go, SetConnMaxIdleTime."`
}

func (*benchSQLCommand) Help() string {
	return examples(`carpool bench sql --setup --target direct=mysql://app:secret@127.0.0.1:3306/bench \
    --target proxy=mysql://app:secret@127.0.0.1:9696/bench --out run.json --html run.html`)
}

func (c *benchSQLCommand) Run() error {
	w := &load.SQL{Queries: c.Query, ReadWrite: c.Workload == "read-write", AllowWrites: c.AllowWrites, Prefix: c.TablePrefix, Tables: c.Tables, Prepared: c.Prepared}
	switch {
	case c.Query != nil && w.ReadWrite:
		return usageError{errors.New("give either --query or --workload")}
	case c.Client == "go":
		w.Pool = &load.PoolSettings{MaxOpen: c.MaxOpen, MaxIdle: *cmp.Or(c.MaxIdle, new(2)), MaxLifetime: c.MaxLifetime, MaxIdleTime: c.MaxIdleTime}
	case c.MaxOpen != 0 || c.MaxIdle != nil || c.MaxLifetime != 0 || c.MaxIdleTime != 0:
		return usageError{errors.New("the pool's settings go with --client go")}
	}
	b, err := c.plan("sql", "mysql", len(strings.Join(c.Query, "")))
	if err != nil {
		return err
	}
	w.Keys, err = c.keys("rows", c.Rows)
	if err = cmp.Or(err, checkLimits(limit{"tables", float64(c.Tables), 1, 1000})); err != nil {
		return err
	} else if err = w.Compile(b.Load.Window); err != nil {
		return usageError{err}
	}
	return c.run(b, w)
}

type benchKVCommand struct {
	benchFlags
	keyFlags
	Mix       string `default:"get=9,set=1" help:"Commands and their weights, of get, set, del, incr, ping, lpush, rpop, sadd, hset, hget and zadd."`
	Keys      int    `default:"100000" help:"The number of keys."`
	ValueSize string `default:"32" placeholder:"BYTES" help:"The size of a value, or a range such as 16-1024 (default 32)."`
}

func (*benchKVCommand) Help() string {
	return examples("carpool bench kv --setup --pipeline 32 --target valkey=redis://127.0.0.1:6379 --target carpool=redis://127.0.0.1:6380")
}

func (c *benchKVCommand) Run() error {
	from, to, isRange := strings.Cut(c.ValueSize, "-")
	if !isRange {
		to = from
	}
	smallest, badFrom := strconv.Atoi(from)
	largest, badTo := strconv.Atoi(to)
	if badFrom != nil || badTo != nil || smallest > largest {
		return usageError{errors.New("--value-size must be a number of bytes, or a range such as 16-1024")}
	}
	keys, err := c.keys("keys", c.Keys)
	if err = cmp.Or(err, checkLimits(limit{"value-size", float64(largest), 0, maxBenchValue})); err != nil {
		return err
	}
	w, err := load.NewKV(c.Mix, keys, smallest, largest)
	if err != nil {
		return usageError{fmt.Errorf("--mix: %w", err)}
	}
	b, err := c.plan("kv", "redis", largest)
	if err != nil {
		return err
	}
	return c.run(b, w)
}

type benchIngestCommand struct {
	benchFlags
	Topic       string `help:"The topic, unless a URL has one, as in frame://token@host:port/topic. With neither, clients are anonymous."`
	PayloadSize int    `default:"32" help:"The bytes of an event."`
}

func (*benchIngestCommand) Help() string {
	return examples("carpool bench ingest --target frame://127.0.0.1:8888 --topic load --window 1024")
}

func (c *benchIngestCommand) Run() error {
	const usualWindow = 256
	if c.Pipeline == 0 && !c.Reconnect {
		c.Pipeline = usualWindow
	}
	b, err := c.plan("ingest", "frame", c.PayloadSize)
	if err = cmp.Or(checkLimits(limit{"payload-size", float64(c.PayloadSize), 0, maxBenchValue}), err); err != nil {
		return err
	}
	return c.run(b, &load.Ingest{Topic: c.Topic, PayloadSize: c.PayloadSize})
}
