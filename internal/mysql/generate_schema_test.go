package mysql_test

import (
	"fmt"
	"strings"
)

type valueKind int

const (
	integerKind valueKind = iota
	fractionKind
	textKind
	dateKind
	otherKind
)

type fixtureColumn struct {
	name     string
	kind     valueKind
	values   []string // literals that may be stored
	nullable bool
	primary  bool // the whole primary key
	// A loose column holds different strings that compare equal. Which of them stands for a group is
	// the server's choice, so no statement may show it.
	loose bool
}

type fixtureTable struct {
	name    string
	columns []fixtureColumn // the first is unique
	key     int             // the column that places a row
	size    int             // the rows to stay near
	json    bool            // a JSON column, prefs, follows the others
}

func integerLiterals(first, last int) (all []string) {
	for n := first; n <= last; n++ {
		all = append(all, fmt.Sprint(n))
	}
	return all
}

func choices(list string) []string { return strings.Split(list, "|") }

var (
	customerIDs  = integerLiterals(-4, 70)
	countryCodes = choices("'DE'|'FR'|'JP'|'US'|'BR'|'NZ'|'IT'|'KE'|'PE'")
	// Each month is a shard, so the few far from the fixture's are the same ones every time.
	eventTimes = choices("'2025-01-31 23:59:59'|'2025-02-01 00:00:00'|'2025-03-15 08:00:00'|'2025-04-01 00:00:00'|'2025-01-13 05:00:00'|" +
		"'2025-02-28 23:59:59'|'2025-03-01'|'2025-04-30 12:00:00'|'2025-2-3 4:5:6'|20250320110000|'2024-02-29 12:00:00'|'2024-12-31 23:59:59'|'2027-01-01 00:00:00'")

	customersTable = &fixtureTable{name: "customers", size: 60, json: true, columns: []fixtureColumn{
		{name: "id", primary: true, values: customerIDs},
		{name: "name", kind: textKind, loose: true, values: choices(`'Ada'|'ada'|'bo'|'bo '|'bo\t'|'Émile'|'emile'|'Zoë'|'zoe'|'O''Neil'|'Дима'|'陈'|''|'_x'|'NULL'|'Max'|'a?b'`)},
		{name: "code", kind: textKind, nullable: true, values: choices("'A'|'a'|'B'|'b'|'Z'|'é'")},
		{name: "country", kind: textKind, nullable: true, values: countryCodes},
		{name: "tier", kind: otherKind, values: choices("'silver'|'gold'|'bronze'")},
		{name: "born", kind: dateKind, nullable: true, values: choices("'1963-02-27'|'1975-07-13'|'1984-02-29'|'1992-09-03'|'1999-12-31'")},
		{name: "referrer", nullable: true, values: customerIDs},
	}}
	ordersTable = &fixtureTable{name: "orders", key: 1, size: 300, columns: []fixtureColumn{
		{name: "id", primary: true, values: integerLiterals(1, 380)},
		{name: "customer_id", values: customerIDs},
		{name: "item_id", values: integerLiterals(0, 199)},
		{name: "qty", nullable: true, values: choices("1|2|3|5|10|0|-1")},
		{name: "total", kind: fractionKind, nullable: true, values: choices("-3.18|0|9.24|79.18|100.09|227.62|301.11|494.93|90071992547409.93")},
		{name: "status", kind: textKind, nullable: true, values: choices("'new'|'paid'|'sent'|'NULL'")},
		{name: "placed", kind: dateKind, values: choices("'2025-01-05 03:50:00.775'|'2025-02-13 11:07:00.153'|'2025-03-01'|'2025-04-20 01:20:00.3'|'2025-06-24 20:56:00.898'")},
	}}
	itemsTable = &fixtureTable{name: "items", size: 133, columns: []fixtureColumn{
		{name: "id", primary: true, values: integerLiterals(0, 199)},
		{name: "title", kind: textKind, loose: true, values: choices("'Bolt 1'|'bolt 1'|'chair 10'|'Desk 14'|'Éclair 7'|'eclair 7'|'lamp 8'|'zip 2'")},
		{name: "price", kind: fractionKind, values: choices("1.97|37.53|82.92|112.40|180.9|199")},
		// Quarters add up exactly, in any order.
		{name: "weight", kind: fractionKind, nullable: true, values: choices("0.25|6.25|38.5|91|-2.75|1e2")},
		{name: "serial", kind: otherKind, nullable: true, values: choices("0|10|53|9223372036854775807|9223372036854775826|18446744073709551615")},
		{name: "lead_time", kind: otherKind, nullable: true, values: choices("'-01:00:00'|'-00:00:01'|'09:30:00'|'23:59:59'|'100:00:00'")},
		{name: "tag", kind: otherKind, nullable: true, values: choices("''|'a'|'a '|'B'|x'00ff'")},
	}}
	eventsTable = &fixtureTable{name: "events", key: 1, size: 120, columns: []fixtureColumn{
		{name: "id", values: integerLiterals(1, 160)},
		{name: "at", kind: dateKind, values: eventTimes},
		{name: "customer_id", nullable: true, values: customerIDs},
		{name: "kind", kind: textKind, values: choices("'buy'|'click'|'view'")},
	}}
	countriesTable = &fixtureTable{name: "countries", size: 6, columns: []fixtureColumn{
		{name: "code", kind: textKind, values: countryCodes},
		{name: "name", kind: textKind, values: choices("'Germany'|'France'|'Japan'|'Brazil'|'Italy'|'Kenya'|'Perú'")},
	}}
	notesTable = &fixtureTable{name: "notes", size: 20, columns: []fixtureColumn{
		{name: "id", primary: true, values: integerLiterals(1, 30)},
		{name: "customer_id", nullable: true, values: customerIDs},
		{name: "body", kind: textKind, nullable: true, values: choices("'note 1'|'note 7'|'from orders'|''")},
	}}

	fixtureTables = []*fixtureTable{customersTable, ordersTable, itemsTable, eventsTable, countriesTable, notesTable}
)

// A joinPath is a pair of columns worth joining on. None gives much over a thousand rows.
type joinPath struct {
	from, to    *fixtureTable
	left, right string
	multiplies  bool // neither column is unique
}

var joinPaths = []joinPath{
	{customersTable, ordersTable, "id", "customer_id", false},
	{customersTable, ordersTable, "id", "customer_id", false}, // twice as likely, being co-located
	{customersTable, ordersTable, "id", "id", false},
	{customersTable, ordersTable, "referrer", "customer_id", true},
	{customersTable, customersTable, "id", "id", false},
	{customersTable, customersTable, "referrer", "id", false},
	{customersTable, customersTable, "name", "name", true},
	{customersTable, countriesTable, "country", "code", false},
	{customersTable, eventsTable, "id", "customer_id", false},
	{customersTable, notesTable, "id", "customer_id", false},
	{customersTable, itemsTable, "id", "id", false},
	{ordersTable, ordersTable, "customer_id", "customer_id", true},
	{ordersTable, itemsTable, "item_id", "id", false},
	{ordersTable, eventsTable, "customer_id", "customer_id", true},
	{ordersTable, notesTable, "customer_id", "customer_id", true},
	{itemsTable, itemsTable, "id", "id", false},
	{eventsTable, eventsTable, "at", "at", true},
}
