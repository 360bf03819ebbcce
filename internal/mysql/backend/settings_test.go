package backend

import (
	"slices"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

var plain = new(Settings).With(Variable{varAutocommit, "1"}, Variable{varBufferResult, "0"}, Variable{varLockWait, "50"})

func TestEqualSettingsHaveOneID(t *testing.T) {
	a, b := Variable{"a", "1"}, Variable{"b", "2"}
	both := plain.With(a, b)
	if both.ID != plain.With(b).With(a).ID || both.ID == plain.With(a).ID {
		t.Error("the ID does not follow from the variables alone")
	}
	if both.With(Variable{Name: "a"}, Variable{Name: "b"}).ID != plain.ID {
		t.Error("an empty value did not remove its variable")
	}
	if !slices.Equal(plain.Names(), []string{varAutocommit, varLockWait, varBufferResult}) {
		t.Errorf("With changed its receiver to %v", plain.Names())
	}
}

func TestReadingIDFollowsOnlyWhatChangesAStatementsMeaning(t *testing.T) {
	if plain.WithAutocommit(false).ReadingID != plain.ReadingID {
		t.Error("autocommit changed it")
	}
	for _, other := range []*Settings{
		plain.WithDatabase("shop"), plain.With(Variable{varSQLMode, "'ANSI_QUOTES'"}), plain.With(Variable{varClientCharset, "'latin1'"}),
	} {
		if other.ReadingID == plain.ReadingID {
			t.Errorf("%v did not change it", other.Names())
		}
		if read := plain.WithAutocommit(false).readAs(other); read.ReadingID != other.ReadingID || read.Autocommit {
			t.Errorf("readAs gave %+v", read)
		}
	}
}

func TestSettingsThatPreventMerging(t *testing.T) {
	if !plain.PlainLookups {
		t.Error("plain settings prevent it")
	}
	for _, v := range []Variable{{varAutoIsNull, "1"}, {varBufferResult, "1"}, {varSelectLimit, "0"}} {
		if plain.With(v).PlainLookups {
			t.Errorf("%v does not", v)
		}
	}
}

func TestEachServerGetsItsOwnNameForAVariable(t *testing.T) {
	for mode, want := range map[scan.Mode]string{
		{MariaDB: true, Version: 101119}: "tx_read_only",
		{MariaDB: true, Version: 110809}: "transaction_read_only",
		{Version: 80402}:                 "transaction_read_only",
	} {
		if got := (&Conn{mode: mode}).spell(varReadOnly); got != want || plain.ForReplica().Value(varReadOnly) != "1" {
			t.Errorf("%+v: got %s, want %s", mode, got, want)
		}
	}
}

func TestWithLockWaitOnlyShortens(t *testing.T) {
	for limit, want := range map[time.Duration]uint64{5 * time.Second: 5, time.Hour: 50} {
		if got := plain.WithLockWait(limit).Number(varLockWait); got != want {
			t.Errorf("%v: got %d", limit, got)
		}
	}
}

func TestLiterals(t *testing.T) {
	for _, test := range []struct {
		of    wire.Type
		value []byte
		want  string
	}{
		{wire.TypeVarString, nil, "NULL"},
		{wire.TypeVarString, []byte("ON"), "'ON'"},
		{wire.TypeLongLong, []byte("ON"), "1"},
		{wire.TypeLongLong, []byte("OFF"), "0"},
		{wire.TypeDouble, []byte("0.5"), "0.5"},
	} {
		if got := literal(test.of, test.value); got != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}
