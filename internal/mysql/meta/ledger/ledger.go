// Package ledger keeps what proxies share, in the _carpool schema on each node: each table's next id, and the
// decisions and digests of commits across nodes. It also lists and creates dated shards. Package layouts keeps the tables' rules there.
//
// The schema is created on first use, and is a stored format. Every write is safe to repeat, since a failover can
// make it run twice. No id is given out twice, but ids may be skipped.
package ledger

import (
	"cmp"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// version is that of the schema, which is a stored format.
const version = "1"

// TableKey defines the columns that name a logical table.
const TableKey = "db VARBINARY(256) NOT NULL, tbl VARBINARY(256) NOT NULL, PRIMARY KEY (db, tbl)"

// The version row is written last, so a node that has it has all the rest.
var schemaStatements = []string{
	"CREATE DATABASE IF NOT EXISTS _carpool",
	"CREATE TABLE IF NOT EXISTS _carpool.version (version INT NOT NULL PRIMARY KEY) ENGINE=InnoDB",
	"CREATE TABLE IF NOT EXISTS _carpool.identity (one BOOL NOT NULL PRIMARY KEY, id BIGINT UNSIGNED NOT NULL) ENGINE=InnoDB",
	"CREATE TABLE IF NOT EXISTS _carpool.layouts (" + TableKey + ", node BLOB NOT NULL, layout BLOB NOT NULL, nodes BLOB NOT NULL) ENGINE=InnoDB",
	"CREATE TABLE IF NOT EXISTS _carpool.ids (" + TableKey + ", next_id BIGINT UNSIGNED NOT NULL, holder VARBINARY(32) NOT NULL) ENGINE=InnoDB",
	"CREATE TABLE IF NOT EXISTS _carpool.decisions (id BINARY(32) NOT NULL PRIMARY KEY, committed BOOL NOT NULL, made_at DATETIME NOT NULL, KEY (made_at)) ENGINE=InnoDB",
	// A transaction's name is the hash of a secret, so seeing the name is not enough to decide it.
	"CREATE PROCEDURE IF NOT EXISTS _carpool.decide(secret VARBINARY(64)) MODIFIES SQL DATA SQL SECURITY DEFINER " +
		"INSERT INTO _carpool.decisions VALUES (LEFT(SHA2(secret, 256), 32), TRUE, UTC_TIMESTAMP())",
	createCommits, createIDFloors, createPeriodLocks,
	"INSERT IGNORE INTO _carpool.version VALUES (" + version + ")",
}

// A Ledger is shared by every loop. It serves one configuration.
type Ledger struct {
	*Memory
	// HoldRule runs work while no proxy can change a dated table's rule. It must be set before CreatePeriods is called.
	HoldRule func(t *netloop.Task, rule *shard.Rule, work func() error) error
	// Announce waits until every proxy has advanced its schema counter, and has called AwaitOlderClaims. It must be
	// set before Settle is called.
	Announce func(t *netloop.Task) error

	nodes  []*cluster.Node
	states []nodeState
}

type nodeState struct {
	identity atomic.Uint64 // 0 until it is known
	ready    atomic.Bool
	// hasAdditions is set once the tables of EnsureAdditions are known to exist.
	hasAdditions atomic.Bool
}

// Memory is the part of a ledger that outlasts a reload.
type Memory struct {
	self   string // a random name for this process
	schema *atomic.Uint64

	mu         sync.Mutex
	counters   map[tableName]*counter
	periods    map[tableName]listing
	freeSlots  []uint64 // of _carpool.commits
	claims     map[*Claim]bool
	claimEnded netloop.Signal
}

type tableName struct{ database, name string }

func nameOf(rule *shard.Rule) tableName { return tableName{rule.Database, rule.Name} }

// NewMemory returns an empty Memory. Its lists of shards become stale whenever the schema counter changes.
func NewMemory(schema *atomic.Uint64) *Memory {
	return &Memory{self: rand.Text(), schema: schema, counters: map[tableName]*counter{}, periods: map[tableName]listing{}, claims: map[*Claim]bool{}}
}

func New(nodes []*cluster.Node, memory *Memory) *Ledger {
	return &Ledger{Memory: memory, nodes: nodes, states: make([]nodeState, len(nodes))}
}

// EnsureSchema makes the schema on a node, unless it is there.
func (l *Ledger) EnsureSchema(t *netloop.Task, node int) error {
	if l.states[node].ready.Load() {
		return nil
	}
	err := l.Identify(t, node)
	if !IsMissing(err) && (err != nil || l.states[node].ready.Load()) {
		return err
	}
	return l.CreateSchema(t, node)
}

// CreateSchema makes whatever a node lacks of the schema.
func (l *Ledger) CreateSchema(t *netloop.Task, node int) error {
	// A schema that was dropped gets its old identity back, because the branches under way have it in their names.
	identity := fmt.Sprintf("INSERT IGNORE INTO _carpool.identity VALUES (TRUE,%d)", cmp.Or(l.Identity(node), mathrand.Uint64()|1))
	for _, sql := range slices.Insert(slices.Clone(schemaStatements), len(schemaStatements)-1, identity) {
		_, err := l.write(t, node, sql)
		if backend.IsGone(err) {
			return err
		}
		if err != nil {
			return wire.Refusef("cannot make the _carpool schema on %s: %v; see carpool check", l.nodes[node], err)
		}
	}
	return l.Identify(t, node)
}

// EnsureAdditions makes the tables that a schema of the first release lacks, unless they are there.
func (l *Ledger) EnsureAdditions(t *netloop.Task, node int) error {
	if l.states[node].hasAdditions.Load() {
		return nil
	}
	// Asking first spares a server that is read-only or locked for a backup.
	rows, err := l.nodes[node].Query(t, cluster.Describing, backend.BackgroundComment+
		"SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA='_carpool' AND TABLE_NAME IN ('commits','id_floors','period_locks')")
	additions := []string{createCommits, createIDFloors, createPeriodLocks}
	for _, sql := range additions {
		if err == nil && len(rows.Values) < len(additions) {
			_, err = l.exec(t, node, sql)
		}
	}
	l.states[node].hasAdditions.Store(err == nil)
	return err
}

// Identify reads the version and identity of a node's schema, and makes nothing.
func (l *Ledger) Identify(t *netloop.Task, node int) error {
	rows, err := l.nodes[node].Query(t, cluster.Maintenance, backend.BackgroundComment+"SELECT MAX(version), (SELECT id FROM _carpool.identity) FROM _carpool.version")
	identity, _ := scan.ParseUint([]byte(rows.Text(0, 1)))
	switch found := rows.Text(0, 0); {
	case IsMissing(err):
		l.NoteMissing(node)
	case IsDenied(err):
		return wire.Refusef("cannot use the _carpool schema on %s: %v; see carpool check", l.nodes[node], err)
	case found != "" && found != version:
		return wire.Refusef("the _carpool schema on %s has version %s, and this release knows %s", l.nodes[node], found, version)
	case found != "" && identity != 0:
		l.states[node].identity.Store(identity)
		l.states[node].ready.Store(true)
	}
	return err
}

// Identity returns the random number in a node's schema, or 0 if it is not known. It outlasts renames and failovers.
func (l *Ledger) Identity(node int) uint64 { return l.states[node].identity.Load() }

func (l *Ledger) write(t *netloop.Task, node int, sql string) (end wire.OK, err error) {
	err = l.nodes[node].Write(t, func(c *backend.Conn) error {
		_, err := c.Query(t, sql)
		end = wire.OK{AffectedRows: c.End.AffectedRows, InsertID: c.End.InsertID}
		return err
	})
	return end, err
}

// exec runs a write, which must be safe to repeat. It creates the schema first, and again if that has been dropped.
func (l *Ledger) exec(t *netloop.Task, node int, sql string) (end wire.OK, err error) {
	for range 2 {
		if err := l.EnsureSchema(t, node); err != nil {
			return end, err
		}
		end, err = l.write(t, node, sql)
		if !IsMissing(err) {
			break
		}
		l.NoteMissing(node)
	}
	return end, err
}

// NoteMissing makes the next use of a node's schema create whatever it lacks.
func (l *Ledger) NoteMissing(node int) {
	l.states[node].ready.Store(false)
	l.states[node].hasAdditions.Store(false)
}

// IsDenied reports whether an error means that the account lacks a privilege on a table or its database.
func IsDenied(err error) bool {
	return wire.HasCode(err, wire.CodeTableDenied) || wire.HasCode(err, wire.CodeDatabaseDenied)
}

// IsMissing reports whether an error means that a node lacks the schema, or a part of it.
func IsMissing(err error) bool {
	return wire.HasCode(err, wire.CodeNoSuchTable) || wire.HasCode(err, wire.CodeUnknownDatabase) || wire.HasCode(err, wire.CodeNoSuchRoutine)
}

func keyOf(rule *shard.Rule) string {
	return scan.QuoteText(rule.Database) + "," + scan.QuoteText(rule.Name)
}

func whereTable(rule *shard.Rule) string {
	return fmt.Sprintf(" WHERE db=%s AND tbl=%s", scan.QuoteText(rule.Database), scan.QuoteText(rule.Name))
}
