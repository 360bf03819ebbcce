package reply_test

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

func expect(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

var renames = reply.Renames{{Sent: "orders_0001", Asked: "orders"}, {Sent: "_cp_events", Asked: "events"}}

func TestColumnsGetTheClientsNames(t *testing.T) {
	type names struct{ table, orgTable, name, orgName string }
	for sent, want := range map[names]names{
		{"o", "orders_0001", "id", "id"}:                     {"o", "orders", "id", "id"},
		{"_cp_events", "_cp_events", "id", "id"}:             {"events", "events", "id", "id"},
		{"t", "orders_00012", "id", "id"}:                    {"t", "orders_00012", "id", "id"},
		{"", "", "orders_0001.id+1", ""}:                     {"", "", "orders.id+1", ""},
		{"t", "t", "orders_0001_total", "orders_0001_total"}: {"t", "t", "orders_0001_total", "orders_0001_total"},
	} {
		column := wire.Column{Table: []byte(sent.table), OrgTable: []byte(sent.orgTable), Name: []byte(sent.name), OrgName: []byte(sent.orgName)}
		var header reply.Header
		expect(t, "error", header.Add(column.Append(nil, 0), renames, 0), nil)
		got := header.Columns[0]
		expect(t, "names", names{string(got.Table), string(got.OrgTable), string(got.Name), string(got.OrgName)}, want)
	}
	expect(t, "error for a cut definition", new(reply.Header).Add([]byte("\x03def"), renames, 0), wire.ErrMalformed)
}

func TestErrorsGetTheClientsNames(t *testing.T) {
	sent := wire.Errorf(wire.CodeNoSuchTable, "no shop.orders_0001")
	expect(t, "error", renames.Error(sent), wire.Errorf(wire.CodeNoSuchTable, "no shop.orders"))
	expect(t, "the original", sent.Message, "no shop.orders_0001")
	expect(t, "no error", renames.Error(nil), nil)
}

func TestAHeaderIsCutAndReused(t *testing.T) {
	header := reply.TextHeader([]string{"a", "b"}, false, 0)
	first := header.First(1)
	expect(t, "sizes", []int{len(first.Definitions), len(first.Columns), len(first.Format.Types), len(header.Columns)}, []int{1, 1, 1, 2})

	definition := bytes.Clone(header.Definitions[1])
	allocations := testing.AllocsPerRun(10, func() {
		header.Reset(true)
		_ = header.Add(definition, renames, 0)
	})
	expect(t, "allocations", allocations, 0.0)
	expect(t, "definitions", header.Definitions, [][]byte{definition})
	expect(t, "format", header.Format, wire.RowFormat{Binary: true, Types: []wire.Type{wire.TypeVarString}})
}

func TestABufferKeepsItsOwnCopyOfAResult(t *testing.T) {
	for _, binary := range []bool{false, true} {
		held := reply.Buffer{Budget: reply.NewBudget(2)}
		passedOn := reply.Buffer{Budget: reply.NewBudget(2)}
		expect(t, "error without a result", held.WriteTo(nil, nil), nil)

		header := reply.TextHeader([]string{"a", "b"}, binary, 0)
		expect(t, "error", reply.WriteText(nil, &held, header, [][]string{{"x", ""}}), nil)
		row := header.Format.Append(nil, [][]byte{nil, []byte("y")})
		expect(t, "error", held.Row(nil, 3, row), nil)
		clear(row)
		expect(t, "a third row is refused", wire.HasCode(held.Row(nil, 0, row), wire.CodeNotSupported), true)
		expect(t, "sources", held.Sources, []int{0, 3})

		expect(t, "error", held.WriteTo(nil, &passedOn), nil)
		expect(t, "first row", passedOn.Values(0), [][]byte{[]byte("x"), {}})
		expect(t, "second row", passedOn.Values(1), [][]byte{nil, []byte("y")})
	}
}

func TestABudgetBoundsBytesToo(t *testing.T) {
	budget := reply.NewBudget(10)
	expect(t, "error", budget.Spend(budget.MaxBytes), nil)
	expect(t, "the remainder refuses", budget.Remainder().Spend(1) != nil, true)
	expect(t, "exceeded", budget.Exceeded(), false)
}
