// Package points reads a table of throughput by clients, as people save or paste it.
package points

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/carpooldb/carpool/internal/bench/usl"
)

// Limits of a table.
const (
	maxBytes   = 1 << 20
	maxNumbers = 10000
	maxLines   = 2 * maxNumbers
	maxValue   = 1e15
)

// A Table is its series, and notes on what was assumed or left out.
type Table struct {
	Series []Series
	Notes  []string
}

// A Series is one column.
type Series struct {
	Name   string
	Points []usl.Point
}

func (t *Table) note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

// Parse takes the decimal mark, or else finds it.
func Parse(data []byte, decimal string) (*Table, error) {
	if len(data) > maxBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", maxBytes)
	}
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	if err != nil {
		return nil, err
	}
	lines := strings.SplitN(lineEnds.Replace(text), "\n", maxLines+1)
	if len(lines) > maxLines {
		return nil, fmt.Errorf("it has more than %d lines", maxLines)
	}
	rows, separator := splitRows(lines)
	t := &Table{}
	header, rows, err := t.findBody(rows)
	if err == nil && decimal == "" {
		decimal, err = t.decimalMark(rows, separator)
	}
	if err != nil {
		return nil, err
	}
	return t, t.readColumns(header, rows, separator, decimal)
}

func (t *Table) readColumns(header row, rows []row, separator rune, decimal string) error {
	width := cmp.Or(len(header.cells), len(rows[0].cells))
	has := func(column int, wanted func(string) bool) bool {
		return slices.ContainsFunc(rows, func(r row) bool { return wanted(r.cell(column)) })
	}
	key, err := t.clientsColumn(header, rows)
	if err = cmp.Or(err, checkWidths(width, rows, separator)); err != nil {
		return err
	}
	t.noteGroups(header, rows)
	clients := make([]float64, len(rows))
	for i, r := range rows {
		var ok bool
		if clients[i], ok = parseNumber(r.cell(key), decimal); !ok || clients[i] < 1 || clients[i] > maxValue {
			return fmt.Errorf("line %d: %.40q is not a number of clients, which is at least 1", r.line, r.cell(key))
		}
	}
	repeats := len(slices.Compact(slices.Sorted(slices.Values(clients)))) < len(clients)
	for column := range width {
		s := Series{Name: cmp.Or(strings.Join(strings.Fields(header.cell(column)), " "), fmt.Sprint("column ", column+1))}
		switch isText := !has(column, isNumber); {
		case column == key || !has(column, func(cell string) bool { return !isMissing(cell) }):
			continue
		case isText && repeats:
			return fmt.Errorf("%.40q has words, and numbers of clients repeat; give each series a column of its own", s.Name)
		case isText || column < key && header.cell(column) == "": // the latter numbers the rows
			t.note("%.40q is left out, since it has no throughput", s.Name)
			continue
		}
		for i, r := range rows {
			if n, ok := parseNumber(r.cell(column), decimal); ok && n >= 0 && n <= maxValue {
				s.Points = append(s.Points, usl.Point{Clients: clients[i], PerSecond: n})
			} else if !isMissing(r.cell(column)) {
				return fmt.Errorf("line %d, %.40q: %.40q is not a throughput, with %q as the decimal mark", r.line, s.Name, r.cell(column), decimal)
			}
		}
		t.Series = append(t.Series, s)
	}
	if t.Series == nil {
		return errors.New("no column has throughput")
	}
	return nil
}
