package engine

import (
	"bytes"
	"cmp"
	"time"
	"unique"

	"github.com/carpooldb/carpool/internal/bounded"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	setupLifetime = 10 * time.Second
	// A server reads a database's grants at USE. So this bounds how long a REVOKE or a DROP DATABASE that bypassed
	// the proxies can go unseen by a new client.
	useLifetime = time.Second
)

// A SetupCache remembers the answers and effects of set-up statements. It belongs to one loop.
type SetupCache struct {
	// Epoch changes whenever a statement might now turn out differently.
	Epoch   func() SetupEpoch
	entries bounded.Cache[setupScope, *setupEntry]
}

// A SetupEpoch names the default node's primary, and counts the changes to its defaults, grants and databases.
type SetupEpoch struct {
	Server           *backend.Server
	Defaults, Schema uint64
}

// A setupScope is the session before a statement.
type setupScope struct {
	profile  backend.Profile
	settings unique.Handle[string]
}

type setupEntry struct {
	epoch   SetupEpoch
	expires time.Duration
	rows    reply.Buffer
	result  state.Result
	// These are of the session after the statement. databaseSince is 0 unless it is USE.
	settings      *backend.Settings
	databaseSince time.Duration
}

// CachedSetup answers a statement that drivers send on each new connection, such as SET NAMES or USE, from what it
// did for an earlier client with the same account and settings. Input runs it the first time. The client must have
// no transaction and no pins.
type CachedSetup struct {
	Cache   *SetupCache
	Session *state.Session
	Input   *PassThrough
}

func (op *CachedSetup) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	session := op.Session
	scope := setupScope{session.Profiles[op.Input.Query.Node], session.Settings.ID}
	request, _ := new(gateway.Rendering).Render(&op.Input.Query)
	epoch := op.Cache.Epoch()
	entry := op.Cache.entries.Get(scope, request.SQL)
	if entry == nil || entry.epoch != epoch || entry.expires <= t.Loop().Now() {
		var err error
		entry, err = op.run(t, servers, epoch)
		if err != nil {
			return entry.result, err
		}
		if epoch.Server != nil && !session.Pins.Any() && entry.result.Disconnect == nil {
			op.Cache.entries.Put(scope, request.SQL, entry, entry.size())
		}
	} else {
		session.Settings = entry.settings
		session.DatabaseSince = cmp.Or(entry.databaseSince, session.DatabaseSince)
		session.LastCommand = backend.CommandMark{}
	}
	return entry.result, entry.rows.WriteTo(t, sink)
}

func (op *CachedSetup) run(t *netloop.Task, servers Servers, epoch SetupEpoch) (entry *setupEntry, err error) {
	entry = &setupEntry{epoch: epoch, expires: t.Loop().Now() + setupLifetime, rows: reply.Buffer{Budget: reply.NewBudget(1)}}
	entry.result, err = op.Input.Execute(t, servers, &entry.rows)
	entry.result.OK.Info = bytes.Clone(entry.result.OK.Info)
	entry.result.OK.Changes = bytes.Clone(entry.result.OK.Changes)
	entry.settings = op.Session.Settings
	if op.Input.Plan.IsUse() {
		entry.databaseSince = op.Session.DatabaseSince
		entry.expires = entry.databaseSince + useLifetime
	}
	return entry, err
}

func (e *setupEntry) size() int {
	const fixed, perColumn, perWarning = 2048, 1024, 512
	size := fixed + len(e.settings.ID.Value()) + perWarning*len(e.result.Warnings.List)
	for _, row := range e.rows.Rows {
		size += len(row) + perColumn*len(e.rows.Header.Columns)
	}
	return size
}

func (op *CachedSetup) Describe(t *netloop.Task) (Description, error) {
	return describeOver(t, "CachedSetup", op.Input)
}
