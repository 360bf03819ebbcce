package exec

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/reply"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// Settle gives a new client the settings that a server would, and checks its
// account and database there. It waits so long for a full pool.
func (r *Runner) Settle(wait time.Duration) error {
	l := &r.Lease
	if l.Settings != nil {
		return nil
	}
	want, foreign := backend.Want{Profile: l.Profiles[l.Default], Since: r.loop.Now()}, false
	err := l.Servers[l.Default].Try(r.task, cluster.Describing, func(server *backend.Server) error {
		want.Settings = nil
		c, err := server.Clients.GetWithin(r.task, want, wait)
		if err != nil {
			return err
		}
		defer c.Release()
		want.Settings = c.Initial
		// A name in another character set is for the server to read.
		if foreign = !scan.IsASCII(r.Database) && !c.Initial.Mode.Charset.IsUTF8(); r.Database == "" || foreign {
			return nil
		}
		want.Settings = c.Initial.WithDatabase(r.Database)
		return c.Restore(r.task, want)
	})
	if err != nil {
		return err
	}
	l.Settings, l.Since = want.Settings, want.Since
	if r.Out.Status = l.Status(); foreign {
		return r.use([]byte(r.Database), func(sql []byte) error { return r.runQuietly(string(sql)) })
	}
	return nil
}

func (r *Runner) use(name []byte, run func(sql []byte) error) error {
	sql, ok := r.Lease.Settings.Mode.AppendQuotedName([]byte("USE "), name)
	if !ok {
		return wire.Errorf(wire.CodeUnknownDatabase, "Unknown database %.64q", name)
	}
	return run(sql)
}

// InitDB answers COM_INIT_DB.
func (r *Runner) InitDB(name []byte) error {
	if err := r.Settle(r.Config.PoolWaitTimeout); err != nil {
		return err
	}
	return r.use(name, r.Query)
}

// Kill answers COM_PROCESS_KILL.
func (r *Runner) Kill(id uint32) error { return r.Query(fmt.Appendf(nil, "KILL %d", id)) }

// Ping needs no server.
func (r *Runner) Ping() error {
	r.rowCount, r.outcome = 0, reply.Outcome{}
	return r.ok()
}

// Forget drops the client's transaction, state and settings, as for another login.
func (r *Runner) Forget() {
	r.Lease.End(r.task)
	r.lockedShards = false
	r.Lease.Settings, r.insertID, r.rowCount, r.foundRows, r.diagnostics, r.role = nil, 0, 0, 0, diagnostics{}, ""
}

// Reset answers COM_RESET_CONNECTION, which keeps the database and the role.
func (r *Runner) Reset() error {
	before, since, role := r.Lease.Settings, r.Lease.Since, r.role
	if r.Forget(); before == nil {
		return r.Ping()
	}
	r.Database = ""
	err := r.Settle(r.Config.PoolWaitTimeout)
	if r.Database = before.Database; err != nil {
		return err
	}
	r.Lease.Settings, r.Lease.Since = r.Lease.Settings.WithDatabase(before.Database), since
	if !before.Mode.MariaDB { // which goes back to the handshake's
		err = r.runQuietly("SET character_set_client=DEFAULT, character_set_results=DEFAULT, collation_connection=DEFAULT")
	}
	if err == nil && role != "" {
		err = r.runQuietly(role)
	}
	if err != nil {
		return err
	}
	return r.Ping()
}

// aside sends a command that touches no state.
func (r *Runner) aside(node int, command wire.Command, argument []byte) (*backend.Conn, error) {
	c, err := r.Lease.Conn(r.task, node)
	if err == nil {
		c.Send(command, argument)
	}
	return c, err
}

// Statistics answers COM_STATISTICS with the default node's.
func (r *Runner) Statistics() error {
	if err := r.Settle(r.Config.PoolWaitTimeout); err != nil {
		return err
	}
	c, err := r.aside(r.Cluster.Default, wire.ComStatistics, nil)
	if err != nil {
		return r.release(err)
	}
	text, err := c.ReadReply(r.task)
	if err == nil {
		r.Out.Send(text)
	}
	return r.release(err)
}

// FieldList answers COM_FIELD_LIST.
func (r *Runner) FieldList(argument []byte) error {
	if err := r.Settle(r.Config.PoolWaitTimeout); err != nil {
		return err
	}
	l := &r.Lease
	name, _, _ := bytes.Cut(argument, []byte{0})
	node, renames := l.Default, reply.Renames{}
	if rule := l.Rule(l.Settings.Database, string(name), l.Settings.Mode.FoldsNames); rule != nil {
		first := rule.Model
		node, renames = first.Node, reply.Renames{{Sent: first.Table, Asked: rule.Name}}
		argument = slices.Concat([]byte(first.Table), argument[len(name):])
	}
	c, err := r.aside(node, wire.ComFieldList, argument)
	for err == nil {
		var definition []byte
		if definition, err = c.ReadRow(r.task); definition != nil {
			r.Out.Send(renames.AppendColumn(nil, definition, c.Capabilities))
		} else if err == nil {
			r.Out.End(wire.OK{Status: r.Out.Status})
			break
		}
	}
	return r.release(renames.Error(err))
}
