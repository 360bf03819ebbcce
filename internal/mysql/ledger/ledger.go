// Package ledger keeps what proxies share, in the _carpool schema on the nodes:
// the layout of each table, its next id, and the decisions to commit.
package ledger

import (
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/scan"
	"github.com/carpooldb/carpool/internal/mysql/shard"
	"github.com/carpooldb/carpool/internal/mysql/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// version is that of the schema, which is a stored format.
const version = "1"

const tableKey = "db VARBINARY(256) NOT NULL, tbl VARBINARY(256) NOT NULL, PRIMARY KEY (db, tbl)"

// The version row is written last, so a node that has it has all the rest.
var schemaStatements = []string{
	"CREATE DATABASE IF NOT EXISTS _carpool",
	"CREATE TABLE IF NOT EXISTS _carpool.version (version INT NOT NULL PRIMARY KEY) ENGINE=InnoDB",
	"CREATE TABLE IF NOT EXISTS _carpool.layouts (" + tableKey + ", node BLOB NOT NULL, layout BLOB NOT NULL, nodes BLOB NOT NULL) ENGINE=InnoDB",
	"CREATE TABLE IF NOT EXISTS _carpool.ids (" + tableKey + ", next_id BIGINT UNSIGNED NOT NULL, holder VARBINARY(32) NOT NULL) ENGINE=InnoDB",
	"CREATE TABLE IF NOT EXISTS _carpool.decisions (id BINARY(32) NOT NULL PRIMARY KEY, committed BOOL NOT NULL, made_at DATETIME NOT NULL, KEY (made_at)) ENGINE=InnoDB",
	// A transaction's name is the hash of a secret, so seeing the name is not enough to decide it.
	"CREATE PROCEDURE IF NOT EXISTS _carpool.decide(secret VARBINARY(64)) MODIFIES SQL DATA SQL SECURITY DEFINER " +
		"INSERT INTO _carpool.decisions VALUES (LEFT(SHA2(secret, 256), 32), TRUE, UTC_TIMESTAMP())",
	"INSERT IGNORE INTO _carpool.version VALUES (" + version + ")",
}

// A Ledger is shared by every loop.
type Ledger struct {
	layout  *shard.Layout
	servers []*backend.Server
	self    string // this process, among the proxies
	nodes   []nodeState

	mu       sync.Mutex
	counters map[*shard.Rule]*counter
	periods  map[*shard.Rule]listing
}

type nodeState struct{ ready, verified atomic.Bool }

// New returns a ledger that has read nothing yet.
func New(layout *shard.Layout, servers []*backend.Server) *Ledger {
	return &Ledger{
		layout: layout, servers: servers, self: rand.Text(), nodes: make([]nodeState, len(servers)),
		counters: map[*shard.Rule]*counter{}, periods: map[*shard.Rule]listing{},
	}
}

// Prepare makes the schema on a node, unless it is there.
func (l *Ledger) Prepare(t *netloop.Task, node int) error {
	if l.nodes[node].ready.Load() {
		return nil
	}
	server := l.servers[node]
	rows, _ := server.Query(t, "SELECT MAX(version) FROM _carpool.version")
	switch found := rows.Text(0, 0); found {
	case version:
	case "":
		for _, sql := range schemaStatements {
			if _, err := server.Query(t, sql); err != nil {
				return wire.Refusef("cannot make the _carpool schema on %s: %v; see carpool check", server, err)
			}
		}
	default:
		return wire.Refusef("the _carpool schema on %s has version %s, and this release knows %s", server, found, version)
	}
	l.nodes[node].ready.Store(true)
	return nil
}

// exec runs a statement on the schema, and returns how it ended.
func (l *Ledger) exec(t *netloop.Task, node int, sql string) (end wire.OK, err error) {
	for range 2 {
		if err = l.Prepare(t, node); err != nil {
			return end, err
		}
		err = l.servers[node].Own(t, func(c *backend.Conn) error {
			_, err := c.Query(t, sql)
			end = wire.OK{AffectedRows: c.End.AffectedRows, InsertID: c.End.InsertID}
			return err
		})
		if !isMissing(err) {
			break
		}
		l.nodes[node].ready.Store(false)
	}
	return end, err
}

func isMissing(err error) bool {
	return wire.HasCode(err, wire.CodeNoSuchTable) || wire.HasCode(err, wire.CodeUnknownDatabase) || wire.HasCode(err, wire.CodeNoSuchRoutine)
}

func keyOf(rule *shard.Rule) string {
	return scan.QuoteText(rule.Database) + "," + scan.QuoteText(rule.Name)
}

func whereTable(rule *shard.Rule) string {
	return fmt.Sprintf(" WHERE db=%s AND tbl=%s", scan.QuoteText(rule.Database), scan.QuoteText(rule.Name))
}

// Decide records the decision to commit, inside the transaction that c has open on node.
func (l *Ledger) Decide(t *netloop.Task, node int, c *backend.Conn, secret string) error {
	call := "CALL _carpool.decide(" + scan.QuoteText(secret) + ")"
	_, err := c.Query(t, call)
	switch {
	case isMissing(err):
		l.nodes[node].ready.Store(false)
		err = l.Prepare(t, node)
	case wire.HasCode(err, wire.CodeRoutineDenied):
		err = l.grant(t, node, c)
	default:
		return err
	}
	if err == nil {
		_, err = c.Query(t, call)
	}
	return err
}

// grant lets c's account call the procedure, which gives it no way to read or forge a decision.
func (l *Ledger) grant(t *netloop.Task, node int, c *backend.Conn) error {
	rows, err := c.Query(t, "SELECT CAST(LEFT(CURRENT_USER(), CHAR_LENGTH(CURRENT_USER()) - LOCATE('@', REVERSE(CURRENT_USER()))) AS BINARY),"+
		" CAST(SUBSTRING_INDEX(CURRENT_USER(), '@', -1) AS BINARY) LIMIT 1")
	if err != nil {
		return err
	}
	grant := "GRANT EXECUTE ON PROCEDURE _carpool.decide TO " + scan.QuoteName(rows.Text(0, 0)) + "@" + scan.QuoteName(rows.Text(0, 1))
	if _, err := l.exec(t, node, grant); err != nil {
		return wire.Refusef("a transaction across nodes needs %s on %s: %v", grant, l.servers[node], err)
	}
	return nil
}
