package backend

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/backend/readonly"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A server closes the connection after one of these.
var disconnectCodes = []wire.Code{wire.CodeShuttingDown, wire.CodeConnectionKilled, wire.CodeSessionKilled}

// IsGone reports that there was no connection, or that it ended. A statement that was sent may have run.
func IsGone(err error) bool {
	e, ok := errors.AsType[*wire.Error](err)
	return ok && (e.Code == wire.CodeConnectionLost || e.Code == wire.CodeUnreachable || slices.Contains(disconnectCodes, e.Code))
}

// IsDemoted reports that a server refused a statement because it is not the primary, or is ceasing to be.
func IsDemoted(err error) bool {
	e, ok := errors.AsType[*wire.Error](err)
	// The option's name is the same in every language.
	return ok && (e.Code == wire.CodeReadOnlyMode || e.Code == wire.CodeOptionPrevents && strings.Contains(e.Message, "read-only"))
}

func (s *Server) reportFault(e *wire.Error) *wire.Error {
	s.onFault(e)
	return e
}

// noteError acts on an error that says that the server is disconnecting or has become read-only, and returns it.
func (c *Conn) noteError(e *wire.Error) *wire.Error {
	switch {
	case e.Code == wire.CodeIdleTimeout && !modeOf(c.Server.Greeting()).MariaDB:
		// MariaDB uses this number for a missing trigger. So MySQL's error becomes one that means the same on both.
		return c.fail(e)
	case slices.Contains(disconnectCodes, e.Code):
		c.stream.Abort(e)
	case !IsDemoted(e):
		return e
	}
	return c.Server.reportFault(e)
}

var overridesReadOnly = regexp.MustCompile(`^GRANT .*\b(ALL PRIVILEGES|SUPER|READ_ONLY ADMIN|CONNECTION_ADMIN)\b.* ON \*\.\* TO `)

// OverridesReadOnly reports whether a line of SHOW GRANTS lets its account write on a server with read_only set.
func OverridesReadOnly(grant string) bool { return overridesReadOnly.MatchString(grant) }

// CheckWritable returns an error if the server is read-only, and would still let this connection's account write.
// Other accounts need no check, because the server refuses their writes itself.
func (c *Conn) CheckWritable(t *netloop.Task) error {
	if !c.privilegeKnown {
		grants, err := c.Query(t, "SHOW GRANTS")
		c.privilegeKnown = true
		c.privileged = err != nil
		for i := range grants.Values {
			// If the client's results are in UTF-16, each ASCII character comes with a zero byte.
			c.privileged = c.privileged || OverridesReadOnly(strings.ReplaceAll(grants.Text(i, 0), "\x00", ""))
		}
	}
	if !c.privileged {
		return nil
	}
	return c.CheckReadOnly(t)
}

// QueryReadOnly runs a query that has readonly.Columns between the given parts.
func (c *Conn) QueryReadOnly(t *netloop.Task, before, after string) (Rows, error) {
	if !c.lacksInnoDB {
		rows, err := c.Query(t, before+readonly.Columns+after)
		if !wire.HasCode(err, readonly.CodeUnknownVariable) {
			return rows, err
		}
		c.lacksInnoDB = true
	}
	return c.Query(t, before+readonly.ColumnsWithoutInnoDB+after)
}

// CheckReadOnly returns an error if the server is read-only, whatever the account. MySQL lets any account finish an
// XA branch on such a server.
func (c *Conn) CheckReadOnly(t *netloop.Task) error {
	rows, err := c.QueryReadOnly(t, "SELECT ", " LIMIT 1")
	if err == nil && !readonly.Writable(rows.Text(0, 0), rows.Text(0, 1)) {
		return c.Server.reportFault(wire.Errorf(wire.CodeOptionPrevents, "carpool: %s is read-only", c.Server))
	}
	return err
}
