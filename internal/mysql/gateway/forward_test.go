package gateway_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/stream"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

const showWarnings = "SHOW WARNINGS LIMIT 1024"

// stateChanged is the item by which a server's tracker says that something in the session has changed.
var stateChanged = []byte{byte(wire.ChangeState), 1, '1'}

func TestAPlainQueryIsAllThatIsSent(t *testing.T) {
	c := newClient(t)
	c.on("SELECT id", rowsReply(wire.OK{}, "1", "2"))
	got := c.forward(1, "SELECT id FROM t")
	c.expectSent("n2: SELECT id FROM t")
	expect(t, "rows", textOf(&got.rows), []string{"1", "2"})
	expect(t, "table", string(got.rows.Header.Columns[0].Table), "t")
	expect(t, "FOUND_ROWS()", got.FoundRows, uint64(2))
	expect(t, "holds a connection", c.Conns.Any(), false)
}

func TestWarningsAreCopiedBeforeTheConnectionIsShared(t *testing.T) {
	c := newClient(t)
	c.on("DELETE", okReply(wire.OK{AffectedRows: 3, Warnings: 9, Info: []byte("done")}))
	c.on(showWarnings, rowsReply(wire.OK{}, "Warning 1265 t_0001"))
	got := c.forward(0, "DELETE FROM t")
	c.expectSent("n1: DELETE FROM t", "n1: "+showWarnings)
	expect(t, "warnings", got.Warnings, state.Warnings{List: []state.Warning{{Level: "Warning", Code: "1265", Message: "t"}}, Total: 9})
	expect(t, "message", string(got.OK.Info), "done")

	c.on("DELETE", errorReply(wire.CodeNoSuchTable, "no t_0001"))
	got = c.forward(0, "DELETE FROM t")
	c.expectSent("n1: DELETE FROM t", "n1: "+showWarnings)
	expect(t, "error", got.err, wire.Errorf(wire.CodeNoSuchTable, "no t"))
}

func TestSettingsAndTheInsertIDFollowTheClient(t *testing.T) {
	c := newClient(t)
	c.on("INSERT INTO", okReply(wire.OK{InsertID: 7}))
	c.forward(0, "INSERT INTO t VALUES (NULL)")
	c.on("n1: SELECT @@SESSION.max_sort_length", rowsReply(wire.OK{}, "99 99"))
	c.forward(0, "SET max_sort_length = 99")
	c.expectSent("n1: INSERT INTO t VALUES (NULL)", "n1: SET max_sort_length = 99")

	c.forward(1, "SELECT LAST_INSERT_ID()")
	c.expectSent("n2: SET @@SESSION.max_sort_length=99", "n2: SET @@SESSION.last_insert_id=7", "n2: SELECT LAST_INSERT_ID()")
}

func TestTheClientGetsOnlyTheTrackersItemsThatItWouldHave(t *testing.T) {
	c := newClient(t)
	newDatabase := wire.AppendSchemaChange(nil, "blog")
	c.on("USE", okReply(wire.OK{Changes: slices.Concat(stateChanged, newDatabase)}))
	got := c.forward(0, "USE blog")
	c.expectSent("n1: USE blog")
	expect(t, "changes", got.OK.Changes, newDatabase)
	expect(t, "database", c.Session.Settings.Database, "blog")
	expect(t, "pinned", c.Session.Pins.Any(), false)
}

func TestAnUnexplainedChangeOfStateIsNeverShared(t *testing.T) {
	c := newClient(t)
	c.on("DELETE", okReply(wire.OK{Changes: stateChanged}))
	c.forward(1, "DELETE FROM t")
	expect(t, "pinned to another node", c.Session.Pins.Any(), false)
	expect(t, "connections kept there", c.idleOn(1), 0)

	c.forward(0, "DELETE FROM t")
	expect(t, "pins", c.Session.Pins, state.Pins{{Reason: plan.OtherState}: {}})
	expect(t, "holds its connection", c.Conns.Any(), true)
}

func TestPinsComeAndGoWithTheirState(t *testing.T) {
	c := newClient(t)
	c.on("TABLE wrong", errorReply(wire.CodeSyntax, ""))
	c.on("IS_USED_LOCK('taken')", rowsReply(wire.OK{}, "0"))
	c.on("IS_USED_LOCK('free')", rowsReply(wire.OK{}, "1"))
	for _, step := range []struct {
		sql    string
		pinned bool
	}{
		{"CREATE TEMPORARY TABLE wrong (", false},
		{"CREATE TEMPORARY TABLE a (id INT)", true},
		{"DROP TEMPORARY TABLE a", false},
		{"DO GET_LOCK('taken', 0)", false},
		{"DO GET_LOCK('free', 0)", true},
	} {
		c.forward(0, step.sql)
		expect(t, "holds a connection after "+step.sql, c.Conns.Any(), step.pinned)
	}
}

func TestALostServerLeavesOnlyAWriteInDoubt(t *testing.T) {
	c := newClient(t)
	c.on("FROM t", nil)
	for sql, inDoubt := range map[string]bool{"SELECT id FROM t": false, "DELETE FROM t": true} {
		got := c.forward(0, sql)
		expect(t, "error", got.code(), wire.CodeConnectionLost)
		expect(t, sql+" is in doubt", strings.Contains(fmt.Sprint(got.err), "outcome of the statement is unknown"), inDoubt)
	}

	c.on("BEGIN", okReply(wire.OK{Status: wire.StatusInTransaction}))
	c.on("COMMIT", nil)
	c.forward(0, "BEGIN")
	expect(t, "error", c.forward(0, "COMMIT").code(), wire.CodeCommitUnknown)
}

func TestAClientWhoseStateCannotBeReadBackIsDisconnected(t *testing.T) {
	c := newClient(t)
	c.on("IS_USED_LOCK", nil)
	got := c.forward(0, "DO GET_LOCK('a', 0)")
	expect(t, "error", got.err, nil)
	expect(t, "disconnect", got.Disconnect, gateway.ErrStateLost)
}

func TestDDLOutdatesTheCatalog(t *testing.T) {
	c := newClient(t)
	c.forward(0, "DELETE FROM t")
	c.forward(0, "DROP TABLE t")
	expect(t, "changes", c.Fleet.Schema.Load(), uint64(1))
}

type paused struct{}

func (paused) Feed([]byte) (int, error) { return 0, nil }
func (paused) Closed(error)             {}

func TestAClientGetsEveryResultAsTheServerSentIt(t *testing.T) {
	c := newClient(t)
	answer := slices.Concat(rowsReply(wire.OK{Status: wire.StatusMoreResults}, "1 2", "3 4"), rowsReply(wire.OK{}, "5"))
	c.on("SELECT id", answer)
	p, q := planned(t, wire.Request{SQL: []byte("SELECT id FROM t")})
	q.Tables.Renames = nil
	socket, err := c.loops.Connect(func(conn *netloop.Conn) netloop.Handler {
		conn.Loop().Go(netloop.JobFunc(func(task *netloop.Task) {
			defer conn.Close(io.EOF)
			writer := &reply.Writer{Stream: stream.Stream{Conn: conn}, Capabilities: capabilities}
			result, err := c.Forward(task, p, q, writer)
			expect(t, "error", err, nil)
			expect(t, "size of the last result", writer.Finish(result.OK), reply.Counts{Columns: 1, Rows: 1})
		}))
		return paused{}
	})
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	var want []byte
	for seq, payload := range answer {
		want, _ = wire.AppendPacket(want, byte(seq), payload)
	}
	got, _ := io.ReadAll(socket)
	expect(t, "bytes", got, want)
}

func TestAnotherNodeGetsTheClientsVariablesAndIsNotShared(t *testing.T) {
	c := newClient(t)
	c.forward(0, "SET @v = 5")
	c.on("CAST(@v AS BINARY)", rowsReply(wire.OK{}, "5 5 binary binary"))
	c.forward(1, "DELETE FROM t WHERE id = @v")
	sent := c.takeSent()
	expect(t, "sent", sent[len(sent)-2:], []string{"n2: SET @v= 5", "n2: DELETE FROM t WHERE id = @v"})
	expect(t, "connections kept there", c.idleOn(1), 0)
}

func TestCountersThatOnlyTheServerKnowsAreReadBack(t *testing.T) {
	c := newClient(t)
	c.on("FROM t", rowsReply(wire.OK{}, "1"))
	c.on("CAST(FOUND_ROWS()", rowsReply(wire.OK{}, "8 50"))
	expect(t, "FOUND_ROWS()", c.forward(0, "SELECT SQL_CALC_FOUND_ROWS id FROM t LIMIT 1").FoundRows, uint64(50))
	expect(t, "LAST_INSERT_ID()", c.Session.InsertID, uint64(0))

	c.forward(0, "DO LAST_INSERT_ID(8)")
	expect(t, "LAST_INSERT_ID()", c.Session.InsertID, uint64(8))
}
