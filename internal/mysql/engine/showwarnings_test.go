package engine_test

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
)

func TestShowWarningsListsTheSessionsCopy(t *testing.T) {
	const note, failed, warned = "Note 1 a", "Error 2 b", "Warning 3 c"
	c := newClient(t)
	c.on("SHOW", noRowsLike(note))
	c.Session.Warnings.List = []state.Warning{
		{Level: "Note", Code: "1", Message: "a"}, {Level: "Error", Code: "2", Message: "b"}, {Level: "Warning", Code: "3", Message: "c"},
	}
	for sql, want := range map[string][]string{
		"SHOW WARNINGS":            {note, failed, warned},
		"SHOW WARNINGS LIMIT 1":    {note},
		"SHOW WARNINGS LIMIT 1, 9": {failed, warned},
		"SHOW WARNINGS LIMIT 9, 1": nil,
		"SHOW ERRORS":              {failed},
		"SHOW ERRORS LIMIT 1, 1":   nil,
	} {
		c.run(sql).returns(want...).sends("n1 exec: SHOW WARNINGS LIMIT 0")
	}

	got := c.runRequest(wire.Request{SQL: []byte("SHOW ERRORS"), Binary: true}).succeeds()
	expect(t, "binary row", string(got.rows.Rows[0]), "\x00\x00"+"\x05Error"+"\x02\x00\x00\x00"+"\x01b")

	c.on("SHOW", failure(wire.CodeUnreachable))
	c.run("SHOW WARNINGS").fails(wire.CodeUnreachable, "")
}
