package session

import (
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// initialize gives a client that has no settings yet those that a server would, and checks its account and its
// database there. It waits so long for a full pool, or for pool_wait_timeout if that is 0.
func (s *session) initialize(t *netloop.Task, wait time.Duration) error {
	if s.state.Settings != nil {
		return nil
	}
	node, database := s.conns.Default(), s.login.Database
	want := backend.Want{Profile: s.state.Profiles[node], DatabaseSince: s.loop.Now(), LoggedInAt: s.state.LoggedInAt}
	err := s.conns.Cluster.Nodes[node].Try(t, cluster.Describing, func(server *backend.Server) error {
		want.Settings = nil
		conn, err := server.Clients.GetWithin(t, want, wait)
		if err != nil {
			return err
		}
		defer conn.Release()
		if err := conn.CheckLogin(want); err != nil {
			return err
		}
		want.Settings = conn.Initial
		// A name in a character set other than UTF-8 is left to a USE, for the server to read.
		if database == "" || !scan.IsASCII(database) && !conn.Initial.Mode.Charset.IsUTF8() {
			return nil
		}
		want.Settings = conn.Initial.WithDatabase(database)
		return conn.Restore(t, want)
	})
	if err != nil {
		return err
	}
	s.state.Settings = want.Settings
	s.state.DatabaseSince = want.DatabaseSince
	s.out.Status = s.txn.Status()
	if want.Settings.Database == database {
		return nil
	}
	use, err := s.useStatement([]byte(database))
	if err != nil {
		return err
	}
	return s.executor.runQuietly(use)
}

func (s *session) useStatement(database []byte) ([]byte, error) {
	sql, ok := s.state.Settings.Mode.AppendQuotedName([]byte("USE "), database)
	if !ok {
		return nil, wire.Errorf(wire.CodeUnknownDatabase, "Unknown database %.64q", database)
	}
	return sql, nil
}

// initDB answers COM_INIT_DB.
func (s *session) initDB(t *netloop.Task, database []byte) error {
	use, err := s.useStatement(database)
	if err != nil {
		return err
	}
	return s.query(t, use)
}

// forget drops the client's transaction, state and settings, as for another login.
func (s *session) forget(t *netloop.Task) {
	s.statements.clear()
	s.conns.ReleaseAll(t, &s.txn)
	s.state.Reset()
}

// reset answers COM_RESET_CONNECTION, which keeps the database and the role.
func (s *session) reset(t *netloop.Task) error {
	before := s.state
	s.forget(t)
	if before.Settings == nil {
		s.answerOK()
		return nil
	}
	// The database is not checked again, and a later initialize must not lose it.
	s.login.Database = ""
	err := s.initialize(t, 0)
	s.login.Database = before.Settings.Database
	if err != nil {
		return err
	}
	s.state.Settings = s.state.Settings.WithDatabase(before.Settings.Database)
	s.state.DatabaseSince = before.DatabaseSince
	if !before.Settings.Mode.MariaDB { // MySQL goes to its global character set, and MariaDB to the handshake's.
		err = s.executor.runQuietly([]byte("SET character_set_client=DEFAULT, character_set_results=DEFAULT, collation_connection=DEFAULT"))
	}
	if err == nil && before.Role != "" {
		err = s.executor.runQuietly([]byte(before.Role))
	}
	if err == nil {
		s.answerOK()
	}
	return err
}
