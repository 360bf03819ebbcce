package backend

import (
	"fmt"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

func TestRestoreSendsOnlyWhatDiffers(t *testing.T) {
	f := newFake(t, 1)
	c := f.get(alice)
	restore := func(s *Settings, since time.Duration) func(*netloop.Task) error {
		return func(task *netloop.Task) error { return c.Restore(task, Want{Settings: s, DatabaseSince: since}) }
	}
	shop := c.Initial.WithDatabase("shop")
	changed := shop.With(Variable{"unique_checks", "0"}, Variable{"max_join_size", "9"})
	f.expect(restore(c.Initial, 0))
	f.expect(restore(changed, 0), "use shop", "SET @@SESSION.max_join_size=9,@@SESSION.sql_big_selects=1,@@SESSION.unique_checks=0")
	f.expect(restore(changed, 0))
	// Variables go back to the values that were read, and not to DEFAULT.
	f.expect(restore(shop, 0), "SET @@SESSION.max_join_size=1,@@SESSION.sql_big_selects=1,@@SESSION.unique_checks=1")
	f.expect(restore(shop, c.UsedAt()+1), "use shop")
}

func execute(c *Conn, sql string, types ...wire.Type) func(*netloop.Task) error {
	return func(task *netloop.Task) error {
		r := wire.Request{SQL: []byte(sql), Binary: true}
		for _, paramType := range types {
			r.Params = append(r.Params, wire.Param{Type: paramType})
		}
		if err := c.Start(task, &r, c.Settings); err != nil {
			return err
		}
		_, err := c.ReadAll(task)
		return err
	}
}

func TestMySQLPreparesAgainForOtherTypes(t *testing.T) {
	f := newFake(t, 1)
	c := f.get(alice)
	f.expect(execute(c, "DO ?", wire.TypeNull), "prepare DO ?", "execute")
	f.expect(execute(c, "DO ?", wire.TypeLongLong), "execute")
	f.expect(execute(c, "DO ?", wire.TypeNull), "execute")
	f.expect(execute(c, "DO ?", wire.TypeDouble), "prepare DO ?", "close", "execute")
	c.Settings.Mode.MariaDB = true
	f.expect(execute(c, "DO ?", wire.TypeLongLong), "execute")
}

func TestTheLeastRecentlyUsedStatementIsClosed(t *testing.T) {
	f := newFake(t, 1)
	c := f.get(alice)
	for i := range maxStatements {
		sql := fmt.Sprint("DO ", i)
		f.expect(execute(c, sql), "prepare "+sql, "execute")
	}
	f.expect(execute(c, "DO 0"), "execute")
	f.expect(execute(c, "DO -1"), "prepare DO -1", "close", "execute")
	f.expect(execute(c, "DO 0"), "execute")
	f.expect(execute(c, "DO 1"), "prepare DO 1", "close", "execute")
}

func TestAnOversizedCommandIsNotSent(t *testing.T) {
	f := newFake(t, 1)
	c := f.get(alice)
	f.run(func(task *netloop.Task) {
		before := c.CommandMark()
		err := c.Start(task, &wire.Request{SQL: make([]byte, fakeMaxPacket-1)}, c.Settings)
		if !wire.HasCode(err, wire.CodePacketTooLarge) || c.CommandMark() != before || c.Lost() {
			t.Errorf("got %v", err)
		}
	})
}

func TestAFailedPipelinedStatementEndsTheConnection(t *testing.T) {
	f := newFake(t, 1)
	c := f.get(alice)
	f.run(func(task *netloop.Task) {
		c.Pipeline("FAIL 1062")
		if _, err := c.Query(task, "DO 1"); !IsGone(err) || !c.Lost() || f.faults != 1 {
			t.Errorf("got %v, and %d faults", err, f.faults)
		}
	})
}

func TestErrorsAreClassified(t *testing.T) {
	for _, test := range []struct {
		err           error
		gone, demoted bool
	}{
		{nil, false, false},
		{wire.Errorf(wire.CodeTooManyConnections, "full"), false, false},
		{fmt.Errorf("wrapped: %w", wire.Errorf(wire.CodeConnectionKilled, "killed")), true, false},
		{wire.Errorf(wire.CodeOptionPrevents, "running with the --read-only option"), false, true},
		{wire.Errorf(wire.CodeOptionPrevents, "running with the --secure-file-priv option"), false, false},
	} {
		if IsGone(test.err) != test.gone || IsDemoted(test.err) != test.demoted {
			t.Errorf("%v: gone %v, demoted %v", test.err, IsGone(test.err), IsDemoted(test.err))
		}
	}
}

func TestGrantsThatOverrideReadOnly(t *testing.T) {
	for grant, want := range map[string]bool{
		"GRANT ALL PRIVILEGES ON *.* TO `root`@`%`":       true,
		"GRANT SELECT, READ_ONLY ADMIN ON *.* TO `a`@`%`": true,
		"GRANT ALL PRIVILEGES ON `shop`.* TO `app`@`%`":   false,
		"GRANT USAGE ON *.* TO `SUPER`@`%`":               false,
	} {
		if OverridesReadOnly(grant) != want {
			t.Errorf("%s: want %v", grant, want)
		}
	}
}

func TestVersions(t *testing.T) {
	for version, want := range map[string]int32{"8.4.2": 80402, "5.5.5-10.11.19-MariaDB-log": 101119, "11.4.1-MariaDB": 110401} {
		if mode := modeOf(&wire.Greeting{Version: version}); mode.Version != want || mode.MariaDB != (want > 100000) {
			t.Errorf("%s: got %+v", version, mode)
		}
	}
}
