package points

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	clientsName = regexp.MustCompile(`(?i)^[#\s]*((number|num|no\.?|n)[ _-]?(of )?|concurrent )?((thread|client|conn|connection|user|worker|session|vu)s?([ _-]?count)?|concurrency|load)\s*(\(.*\))?$`)
	summaryName = regexp.MustCompile(`(?i)^((grand )?total|sum\b|mean|average|median)`)
)

// clientColumns takes n for the clients only if no other name is.
func (r row) clientColumns() (columns []int) {
	for i, cell := range r.cells {
		if clientsName.MatchString(cell) {
			columns = append(columns, i)
		}
	}
	if i := slices.IndexFunc(r.cells, func(cell string) bool { return strings.EqualFold(cell, "n") }); columns == nil && i >= 0 {
		return []int{i}
	}
	return columns
}

func (r row) namesClients() bool { return r.filled() >= 2 && r.clientColumns() != nil }

// isUnits tells a second line of a header, which has none for the first column.
func (r row) isUnits() bool { return r.cell(0) == "-" || strings.HasPrefix(r.cell(0), "(") }

// findBody passes over titles, comments, totals and repeats of the header.
func (t *Table) findBody(rows []row) (header row, body []row, _ error) {
	data := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !r.isData() })
	if len(data) == 0 {
		return header, nil, errors.New("no line has a number of clients and a throughput; separate them with commas, semicolons, tabs, bars or spaces")
	}
	widest := slices.MaxFunc(rows, func(a, b row) int { return len(a.cells) - len(b.cells) })
	if len(data)*len(widest.cells) > maxNumbers || len(rows) > maxNumbers {
		return header, nil, fmt.Errorf("it has more than %d cells", maxNumbers)
	} else if !slices.ContainsFunc(data, func(r row) bool { return isNumber(r.cell(0)) }) && data[0].namesClients() {
		rows = transpose(data)
		return rows[0], rows[1:], nil
	}
	repeat := 0
	for _, r := range rows {
		begun := body != nil || r.line >= data[0].line || isNumber(r.cell(0)) && !r.comment && (header.cells != nil || r.filled() == data[0].filled() && r.hasDigits() && !slices.ContainsFunc(rows, row.namesClients))
		begun = begun || header.namesClients() && r.numbers() > 0 && len(r.cells) == len(header.cells) && !r.comment // a first row with a bad cell is no title
		switch {
		case body == nil && r.namesClients(), !begun && r.filled() >= 2 && !header.namesClients() && !r.isUnits():
			header = r
		case slices.Equal(r.cells, header.cells):
			repeat = r.line
		case !begun || !r.hasDigits() && (r.filled() == 1 || r.comment):
		case r.comment || summaryName.MatchString(r.cell(0)) || !r.isData() && r.line > data[len(data)-1].line && (r.numbers() == 0 || r.filled() > len(data[0].cells)):
			t.note("line %d is left out", r.line)
		case repeat > 0 && slices.ContainsFunc(body, func(earlier row) bool { return earlier.line < repeat && earlier.cell(0) == r.cell(0) }):
			return header, nil, fmt.Errorf("line %d begins a second table; give each a file or a column of its own", repeat)
		default:
			body = append(body, r)
		}
	}
	if body == nil {
		return header, nil, errors.New("it has a header and no rows")
	}
	return header, body, nil
}

// clientsColumn says so if it had to guess.
func (t *Table) clientsColumn(header row, rows []row) (int, error) {
	switch named := header.clientColumns(); {
	case len(named) > 1:
		return 0, fmt.Errorf("line %d: both %.40q and %.40q could be the clients; keep one", header.line, header.cell(named[0]), header.cell(named[1]))
	case len(named) == 1:
		return named[0], nil
	case header.cells == nil && !isNumber(rows[0].cell(0)):
		return 0, fmt.Errorf("line %d: %.40q is not a number of clients; name their column or row clients", rows[0].line, rows[0].cell(0))
	}
	column := max(slices.IndexFunc(rows[0].cells, isNumber), 0)
	t.note("no column is named clients or threads, so column %d is taken for that", column+1)
	return column, nil
}

// checkWidths refuses a row whose cells cannot be matched with the columns. Spaces cannot mark an empty cell.
func checkWidths(width int, rows []row, separator rune) error {
	for _, r := range rows {
		if len(r.cells) > width && (row{cells: r.cells[width:]}).filled() > 0 {
			return fmt.Errorf("line %d has %d cells, and the table has %d columns; a number with a separator in it needs quotes", r.line, r.filled(), width)
		} else if separator == ' ' && len(r.cells) < width {
			return fmt.Errorf("line %d has %d cells, and the table has %d columns; write - for an empty cell, and two spaces between names", r.line, len(r.cells), width)
		}
	}
	return nil
}

// noteGroups tells of a column that looks like the last three digits of the one before.
func (t *Table) noteGroups(header row, rows []row) {
	for column := 2; header.cells == nil && column < len(rows[0].cells); column++ {
		if !slices.ContainsFunc(rows, func(r row) bool { return len(r.cell(column)) != 3 || len(r.cell(column-1)) > 3 }) {
			t.note("columns %d and %d are read as two series; if they are one number with a thousands separator, put it in quotes", column, column+1)
		}
	}
}
