package catalog

import (
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

var orders = Name{Database: "shop", Table: "orders"}

// onLoop runs a test with a catalog that starts no loads, so that the test can store their outcomes itself.
func onLoop(t *testing.T, test func(c *Catalog)) {
	log := slog.New(slog.DiscardHandler)
	loops, err := netloop.Start(netloop.Options{Loops: 1, Log: log})
	if err != nil {
		t.Fatal(err)
	}
	defer loops.Close()
	c := New(loops.Loops()[0], new(atomic.Uint64), log)
	c.loads = maxBackgroundLoads
	c.loop.Call(func() { test(c) })
}

func withColumn(name string) Description {
	return Description{Table: &schema.Table{Columns: []*schema.Column{{Name: name}}}}
}

func TestARefHoldsUntilTheDefinitionChanges(t *testing.T) {
	onLoop(t, func(c *Catalog) {
		unknown := c.Peek(orders)
		c.store(c.entry(orders), 0, withColumn("id"), nil)
		ref := c.Peek(orders)
		if ref.Table == nil || c.IsCurrent(unknown) {
			t.Error("the first load went unseen")
		}
		c.store(c.entry(orders), 0, withColumn("id"), nil)
		if !c.IsCurrent(ref) {
			t.Error("an equal definition outdated the ref")
		}
		c.store(c.entry(orders), 0, withColumn("number"), nil)
		if c.IsCurrent(ref) {
			t.Error("another definition did not outdate the ref")
		}
	})
}

func TestDDLOutdatesADescriptionButAgeDoesNot(t *testing.T) {
	onLoop(t, func(c *Catalog) {
		e := c.entry(orders)
		c.store(e, 0, withColumn("id"), nil)
		ref := c.Peek(orders)
		e.expires = 0
		if !c.IsCurrent(ref) {
			t.Error("an old description was dropped before its reload")
		}
		c.generation.Add(1)
		c.store(e, 0, withColumn("id"), nil) // This load began before the DDL.
		if c.IsCurrent(ref) || c.Peek(orders).Table != nil {
			t.Error("a description from before the DDL was returned")
		}
		c.store(e, 1, withColumn("id"), nil)
		if !c.IsCurrent(ref) {
			t.Error("DDL on another table outdated the ref for good")
		}
	})
}

func TestOnlyAnOutageKeepsTheOldDescription(t *testing.T) {
	down := wire.Errorf(wire.CodeUnreachable, "down")
	for _, test := range []struct {
		generation uint64
		err        error
		kept       bool
	}{{0, down, true}, {1, down, false}, {0, wire.Refusef("denied"), false}, {0, nil, false}} {
		onLoop(t, func(c *Catalog) {
			c.store(c.entry(orders), 0, withColumn("id"), nil)
			c.generation.Store(test.generation)
			c.store(c.entry(orders), test.generation, Description{}, test.err)
			if kept := c.Peek(orders).Table != nil; kept != test.kept {
				t.Errorf("%+v: kept is %v", test, kept)
			}
		})
	}
}

func TestEntriesAreBounded(t *testing.T) {
	onLoop(t, func(c *Catalog) {
		long := strings.Repeat("x", maxNameBytes)
		if c.entry(Name{Table: long + "a"}) != c.entry(Name{Table: long + "b"}) {
			t.Error("impossible names got an entry each")
		}
		for i := range maxTables + 1 {
			c.Peek(Name{Table: strconv.Itoa(i)})
		}
		if len(c.entries) > maxTables {
			t.Errorf("it has %d entries", len(c.entries))
		}
	})
}
