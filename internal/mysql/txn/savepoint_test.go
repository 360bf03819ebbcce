package txn_test

import (
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn"
)

func (c *client) savepoint(statement string) {
	at := strings.LastIndex(statement, " ")
	c.RepeatSavepoint(nil, plan.Savepoint{Verb: statement[:at], Name: statement[at+1:]})
}

func TestALaterNodeGetsTheSavepointsThatRemain(t *testing.T) {
	for last, want := range map[string]string{
		"SAVEPOINT d":         "a b c d",
		"SAVEPOINT A":         "b c A",
		"ROLLBACK TO b":       "a b",
		"RELEASE SAVEPOINT B": "a",
	} {
		c := begun(t, write, 0, 1)
		for _, statement := range []string{"SAVEPOINT a", "SAVEPOINT b", "SAVEPOINT c", last} {
			c.savepoint(statement)
			c.expect(txn.CrossNode, "1 "+statement)
		}
		lines := []string{"2 XA START x2", "open a table on 2"}
		for name := range strings.FieldsSeq(want) {
			lines = append(lines, "2 SAVEPOINT "+name)
		}
		c.succeeds(c.Join(nil, 2, write))
		c.expect(txn.CrossNode, lines...)
	}
}

func TestSavepointsEndWithTheirTransaction(t *testing.T) {
	c := begun(t, write, 0)
	c.savepoint("SAVEPOINT a")
	c.succeeds(c.try(0, commit, wire.StatusInTransaction, nil)) // This is COMMIT AND CHAIN.
	c.run(1, read)
	c.expect(txn.CrossNode, "0 client's COMMIT", "1 XA START x1", "1 read")
}

func TestANodeThatMissesASavepointIsClosed(t *testing.T) {
	c := begun(t, write, 0, 1)
	c.failures["1 ROLLBACK TO a"] = errOther
	c.savepoint("ROLLBACK TO a")
	c.expect(txn.CrossNode, "1 ROLLBACK TO a", "1 not reused", "1 aborted")
}
