// Package points reads a table of throughput by clients, as people save or paste it.
package points

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/carpooldb/carpool/internal/bench/usl"
)

// Limits of a table.
const (
	MaxBytes   = 1 << 20
	maxNumbers = 10000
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

var (
	clientsName = regexp.MustCompile(`(?i)^[#\s]*((number|num|no\.?)[ _](of )?|concurrent )?((thread|client|conn|connection|user|worker|session|vu)s?|concurrency|n)\s*(\(.*\))?$`)
	summaryName = regexp.MustCompile(`(?i)^(#[\s\d]|(grand )?total|sum\b|mean|average|median)`)
)

func (t *Table) note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

// Parse takes the decimal mark, or else finds it.
func Parse(data []byte, decimal string) (*Table, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", MaxBytes)
	}
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	if err != nil {
		return nil, err
	}
	rows, separator := splitRows(text)
	t := &Table{}
	header, rows, err := t.findBody(rows)
	if err == nil && decimal == "" {
		decimal, err = t.decimalMark(rows, separator)
	}
	if err != nil {
		return nil, err
	}
	return t, t.readColumns(header, rows, decimal)
}

// findBody passes over titles, notes, totals and repeats of the header.
func (t *Table) findBody(rows []row) (header row, body []row, _ error) {
	hasNumbers := func(r row) bool { return r.numbers() >= 2 }
	first := slices.IndexFunc(rows, hasNumbers)
	if first < 0 {
		return header, nil, errors.New("no line has a number of clients and a throughput; separate them with commas, semicolons, tabs, bars or spaces")
	}
	numbers := 0
	for _, r := range rows {
		if numbers += len(r.cells); numbers > maxNumbers || len(rows)*len(rows[first].cells) > maxNumbers {
			return header, nil, fmt.Errorf("it has more than %d cells", maxNumbers)
		}
	}
	if clientsName.MatchString(rows[first].cell(0)) && !slices.ContainsFunc(rows[first:], func(r row) bool { return isNumber(r.cell(0)) }) {
		rows = transpose(slices.DeleteFunc(rows[first:], func(r row) bool { return !hasNumbers(r) }))
		return rows[0], rows[1:], nil
	}
	last := lastLine(rows, hasNumbers)
	for _, r := range rows {
		switch begun := len(body) > 0 || r.line >= rows[first].line || header.cells != nil && isNumber(r.cell(0)); {
		case !begun && r.filled() >= 2 && (r.namesClients() || !header.namesClients() && !r.isUnits()):
			header = r
		case slices.Equal(r.cells, header.cells) || r.numbers() == 0 && (!begun || r.filled() == 1):
		case begun && r.namesClients() && len(body) == 0:
			header = r // its series are named by numbers
		case summaryName.MatchString(r.cell(0)) || r.numbers() == 0 && r.line > last:
			t.note("line %d is left out", r.line)
		default:
			body = append(body, r)
		}
	}
	return header, body, nil
}

func (r row) namesClients() bool { return slices.ContainsFunc(r.cells, clientsName.MatchString) }

// isUnits tells a second line of a header, which has none for the first column.
func (r row) isUnits() bool { return r.cell(0) == "-" || strings.HasPrefix(r.cell(0), "(") }

func lastLine(rows []row, wanted func(row) bool) (line int) {
	for _, r := range rows {
		if wanted(r) {
			line = r.line
		}
	}
	return line
}

func (t *Table) readColumns(header row, rows []row, decimal string) error {
	width := len(header.cells)
	if width == 0 && len(rows) > 0 {
		width = len(rows[0].cells)
	}
	has := func(column int, wanted func(string) bool) bool {
		return slices.ContainsFunc(rows, func(r row) bool { return wanted(r.cell(column)) })
	}
	key := slices.IndexFunc(header.cells, clientsName.MatchString)
	for column := 0; key < 0; column++ {
		if has(column, isNumber) || column >= width {
			key = column
		}
	}
	clients := make([]float64, len(rows))
	for i, r := range rows {
		var ok bool
		if len(r.cells) > width && (row{cells: r.cells[width:]}).filled() > 0 {
			return fmt.Errorf("line %d has %d cells, and the table has %d columns; a number with a separator in it needs quotes", r.line, r.filled(), width)
		} else if clients[i], ok = parseNumber(r.cell(key), decimal); !ok || clients[i] < 1 || clients[i] > maxValue {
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
