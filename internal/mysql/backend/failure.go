package backend

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A server closes the connection after one of these.
var partingCodes = []wire.Code{wire.CodeShuttingDown, wire.CodeConnectionKilled, wire.CodeSessionKilled, wire.CodeIdleTimeout}

// IsGone reports that there was no connection, or that it ended. A statement that was sent may have run.
func IsGone(err error) bool {
	e, ok := errors.AsType[*wire.Error](err)
	return ok && (e.Code == wire.CodeConnectionLost || e.Code == wire.CodeUnreachable || slices.Contains(partingCodes, e.Code))
}

// IsDemoted reports that a server refused a statement because it is not the primary, or is ceasing to be.
func IsDemoted(err error) bool {
	e, ok := errors.AsType[*wire.Error](err)
	// The option's name is the same in every language.
	return ok && (e.Code == wire.CodeReadOnlyMode || e.Code == wire.CodeOptionPrevents && strings.Contains(e.Message, "read-only"))
}

func (s *Server) trouble(e *wire.Error) *wire.Error {
	s.troubled(e)
	return e
}

// heed acts on what an error says of the server itself.
func (c *Conn) heed(e *wire.Error) *wire.Error {
	switch {
	case slices.Contains(partingCodes, e.Code):
		c.stream.Abort(e)
	case !IsDemoted(e):
		return e
	}
	return c.Server.trouble(e)
}

var overridesReadOnly = regexp.MustCompile(`^GRANT .*\b(ALL PRIVILEGES|SUPER|READ_ONLY ADMIN|CONNECTION_ADMIN)\b.* ON \*\.\* TO `)

// OverridesReadOnly reports whether a line of SHOW GRANTS lets its account write on a server with read_only set.
func OverridesReadOnly(grant string) bool { return overridesReadOnly.MatchString(grant) }

// CheckWritable refuses for a read-only server, if that would not refuse the connection's account itself.
func (c *Conn) CheckWritable(t *netloop.Task) error {
	if !c.privilegeKnown {
		grants, err := c.Query(t, "SHOW GRANTS")
		for i := range grants.Values {
			// The zeros are those of UTF-16 results.
			c.privileged = c.privileged || OverridesReadOnly(strings.ReplaceAll(grants.Text(i, 0), "\x00", ""))
		}
		c.privileged, c.privilegeKnown = c.privileged || err != nil, true
	}
	if !c.privileged {
		return nil
	}
	return c.CheckReadOnly(t)
}

// CheckReadOnly refuses for a read-only server. MySQL lets any account finish an XA branch on one.
func (c *Conn) CheckReadOnly(t *netloop.Task) error {
	rows, err := c.Query(t, "SELECT CAST(@@GLOBAL.read_only+0 AS BINARY) LIMIT 1")
	if err == nil && rows.Text(0, 0) != "0" {
		return c.Server.trouble(wire.Errorf(wire.CodeOptionPrevents, "carpool: %s is read-only", c.Server))
	}
	return err
}
