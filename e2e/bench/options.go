package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/testbed"
)

type options struct {
	cases     []benchCase
	kvCases   []kvCase
	ingest    []string // the names of those cases
	keys      int
	clients   []int // empty for each case's own
	targets   []string
	rounds    int
	duration  time.Duration
	server    testbed.Flavor
	rowmap    bool
	generator bool
	hold      bool
}

func (o options) clientsFor(c benchCase) []int {
	if len(o.clients) > 0 {
		return o.clients
	}
	return c.clients
}

func (o options) needsShards() bool {
	return slices.Contains(o.targets, carpool) && slices.ContainsFunc(o.cases, func(c benchCase) bool { return c.sharded })
}

// parseOptions explains any error on usage.
func parseOptions(args []string, usage io.Writer) (options, error) {
	var caseNames []string
	for _, c := range cases {
		caseNames = append(caseNames, c.name)
	}
	for _, c := range kvCases {
		caseNames = append(caseNames, c.name)
	}
	caseNames = append(append(caseNames, ingestCases...), rowmapCase, generatorCase)
	targetNames := []string{direct, haproxy, carpool}
	o := options{cases: cases, kvCases: kvCases, ingest: ingestCases, rowmap: true, generator: true, keys: 1_000_000, targets: targetNames, duration: 5 * time.Second, rounds: 5, server: testbed.MariaDB}

	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.Func("cases", "comma-separated `cases` (default "+strings.Join(caseNames, ",")+")", func(list string) error {
		names, err := pick(list, caseNames)
		o.cases = slices.DeleteFunc(slices.Clone(cases), func(c benchCase) bool { return !slices.Contains(names, c.name) })
		o.kvCases = slices.DeleteFunc(slices.Clone(kvCases), func(c kvCase) bool { return !slices.Contains(names, c.name) })
		o.rowmap, o.generator = slices.Contains(names, rowmapCase), slices.Contains(names, generatorCase)
		o.ingest = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(ingestCases, name) })
		return err
	})
	flags.Func("targets", "comma-separated `targets` of the SQL cases (default "+strings.Join(targetNames, ",")+")", func(list string) (err error) {
		o.targets, err = pick(list, targetNames)
		return err
	})
	flags.Func("clients", "comma-separated client `counts` (default: each case's own)", func(list string) (err error) {
		o.clients, err = parseCounts(list)
		return err
	})
	flags.Func("rounds", "the `number` of measurements of each target (default 5)", func(text string) (err error) {
		o.rounds, err = parseCount(text)
		return err
	})
	flags.Func("keys", "the `number` of keys in the kv cases, and a tenth of kv-large's (default 1000000)", func(text string) (err error) {
		o.keys, err = parseCount(text)
		return err
	})
	flags.Func("duration", "the `length` of one measurement (default 5s)", func(text string) (err error) {
		o.duration, err = time.ParseDuration(text)
		if err != nil || o.duration < time.Second || o.duration%time.Second != 0 {
			return errors.New("want whole seconds, such as 5s")
		}
		return nil
	})
	flags.Func("server", "`mariadb` (the default) or mysql", func(name string) error {
		if o.server = testbed.Flavor(name); o.server != testbed.MariaDB && o.server != testbed.MySQL {
			return errors.New("want mariadb or mysql")
		}
		return nil
	})
	flags.BoolVar(&o.hold, "hold", false, "set everything up, print how to reach it and wait for Ctrl-C, for profiling")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		err := fmt.Errorf("unexpected argument %q", flags.Arg(0))
		fmt.Fprintln(usage, err)
		return o, err
	}
	return o, nil
}

// pick returns the names in a comma-separated list, once each, in the order of known.
func pick(list string, known []string) ([]string, error) {
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(known), func(name string) bool { return !slices.Contains(names, name) }), nil
}

func parseCounts(list string) ([]int, error) {
	var counts []int
	for text := range strings.SplitSeq(list, ",") {
		count, err := parseCount(text)
		if err != nil {
			return nil, err
		}
		counts = append(counts, count)
	}
	return counts, nil
}

func parseCount(text string) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 {
		return 0, fmt.Errorf("%q is not a positive number", text)
	}
	return count, nil
}
