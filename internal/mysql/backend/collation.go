package backend

import (
	"fmt"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// assignResults returns the part of a SET that sets character_set_results to value, which is a character set's name or
// a collation's number. Both this call and that part may also change character_set_client and collation_connection,
// so the caller must set those afterwards.
func (c *Conn) assignResults(t *netloop.Task, value string) (string, error) {
	assignment := "@@SESSION." + varResultsCharset + "=" + value
	if _, err := strconv.Atoi(value); err != nil {
		return assignment, nil
	}
	if known, ok := c.Server.resultsAssignments.Load(value); ok {
		return known.(string), nil
	}
	// MariaDB takes the number only of a character set's default collation. For another it needs SET NAMES.
	_, err := c.Query(t, "SET "+assignment)
	if wire.HasCode(err, wire.CodeUnknownCharset) {
		assignment, err = c.assignNames(t, value)
	}
	if err == nil {
		c.Server.resultsAssignments.Store(value, assignment)
	}
	return assignment, err
}

func (c *Conn) assignNames(t *netloop.Task, collation string) (string, error) {
	if _, err := c.Query(t, "SET @@SESSION."+varCollation+"="+collation); err != nil {
		return "", err
	}
	names, err := c.ReadVariables(t, []string{"character_set_connection", varCollation})
	if err != nil {
		return "", err
	}
	return "NAMES " + names[0].Value + " COLLATE " + names[1].Value, nil
}

// setCollation sets a collation whose number does not fit the handshake's one byte. COM_CHANGE_USER can name such a one.
func (c *Conn) setCollation(t *netloop.Task, collation uint16) error {
	results, err := c.assignResults(t, strconv.Itoa(int(collation)))
	if err != nil {
		return err
	}
	c.Pipeline(fmt.Sprintf("SET %s,@@SESSION.%s=%d", results, varCollation, collation))
	c.Pipeline("SET @@SESSION." + varClientCharset + "=@@SESSION.character_set_connection")
	return nil
}
