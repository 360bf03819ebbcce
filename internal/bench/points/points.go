// Package points reads a CSV table of throughput by number of clients: an optional header, and then one row of numbers
// for each measurement. It skips no row that has a value, and refuses what it cannot read with the line and the cause.
package points

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/bench/usl"
)

const (
	maxBytes = 1 << 20
	maxCells = 10000
	maxValue = 1e15
)

var (
	clientsName = regexp.MustCompile(`(?i)^[#\s]*(n|((number|num|no\.?|n)[ _-]?(of )?|concurrent )?((thread|client|conn|connection|user|worker|session|vu)s?([ _-]?count)?|concurrency|load))\s*(\(.*\))?$`)
	noValue     = regexp.MustCompile(`(?i)^(-|na|#?n/a|null|nan)?$`)
	numeric     = regexp.MustCompile(`^[-+.]?\d`)
	thousands   = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+(\.\d+)?$`)
	swapMarks   = strings.NewReplacer(".", ",", ",", ".")
)

// A Table has a series for each column of throughput, and notes for the user on what was assumed.
type Table struct {
	Series []Series
	Notes  []string
}

// A Series is the points of one column, named by the header.
type Series struct {
	Name   string
	Points []usl.Point
}

type row struct {
	line  int
	cells []string
}

// Parse reads UTF-8 text. decimal is the decimal mark that the user gave: ".", "," or none.
func Parse(text, decimal string) (*Table, error) {
	rows, separator, err := readRows(text)
	if err != nil {
		return nil, err
	}
	header := row{rows[0].line, make([]string, len(rows[0].cells))}
	if slices.ContainsFunc(rows[0].cells, clientsName.MatchString) || !slices.ContainsFunc(rows[0].cells, numeric.MatchString) {
		header, rows = rows[0], rows[1:]
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("line %d is a header, and no row follows it", header.line)
	}
	t := &Table{}
	key := slices.IndexFunc(header.cells, clientsName.MatchString)
	if key < 0 {
		key = 0
		t.Notes = append(t.Notes, fmt.Sprintf("line %d names no column clients or threads, so column 1 is the clients, and each %q begins another series", header.line, separator))
	}
	for column, name := range header.cells {
		if column == key || column < key && name == "" { // pandas and R number the rows in a first column without a name
			continue
		} else if clientsName.MatchString(name) {
			return nil, fmt.Errorf("line %d: both %.40q and %.40q could be the clients; keep one", header.line, header.cells[key], name)
		}
		s := Series{Name: cmp.Or(strings.Join(strings.Fields(name), " "), fmt.Sprint("column ", column+1))}
		for _, r := range rows {
			clients, err := parseNumber(r.cells[key], 1, decimal, separator)
			if err != nil {
				return nil, fmt.Errorf("line %d: %.40q is not a number of clients: %w", r.line, r.cells[key], err)
			} else if noValue.MatchString(r.cells[column]) {
				continue
			}
			perSecond, err := parseNumber(r.cells[column], 0, decimal, separator)
			if err != nil {
				return nil, fmt.Errorf("line %d, %.40q: %.40q is not a throughput: %w", r.line, s.Name, r.cells[column], err)
			}
			s.Points = append(s.Points, usl.Point{Clients: clients, PerSecond: perSecond})
		}
		if s.Points != nil {
			t.Series = append(t.Series, s)
		}
	}
	return t, nil
}

// readRows returns at least one row, all of the same width. The first comma, semicolon or tab is the separator.
func readRows(text string) (rows []row, separator rune, _ error) {
	if len(text) > maxBytes {
		return nil, 0, fmt.Errorf("it is larger than %d bytes", maxBytes)
	}
	if !strings.Contains(text, "\n") { // Excel for the Mac ends lines with CR alone
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	reader := csv.NewReader(strings.NewReader(text))
	if i := strings.IndexAny(text, ",;\t"); i >= 0 {
		reader.Comma = rune(text[i])
	}
	reader.TrimLeadingSpace = reader.Comma != '\t'
	reader.FieldsPerRecord = -1 // empty rows may have any width
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) && rows == nil {
			return nil, 0, errors.New("it is empty")
		} else if errors.Is(err, io.EOF) {
			return rows, reader.Comma, nil
		} else if err != nil {
			return nil, 0, err
		}
		for i, cell := range cells {
			cells[i] = strings.TrimSpace(cell)
		}
		line, _ := reader.FieldPos(0)
		switch {
		case strings.Join(cells, "") == "":
		case len(cells) == 1:
			return nil, 0, fmt.Errorf("line %d has one cell; remove titles and comments, and separate all cells alike, with commas, semicolons or tabs", line)
		case rows != nil && len(cells) != len(rows[0].cells):
			return nil, 0, fmt.Errorf("line %d has %d cells, and line %d has %d; remove titles, and write numbers without separators", line, len(cells), rows[0].line, len(rows[0].cells))
		case (len(rows)+1)*len(cells) > maxCells:
			return nil, 0, fmt.Errorf("it has more than %d cells", maxCells)
		default:
			rows = append(rows, row{line, cells})
		}
	}
}

// parseNumber allows thousands separators only if the user gave the decimal mark. Otherwise it refuses 13,189, and also
// 13.189 unless commas separate the cells, since countries that write decimal commas use other separators.
func parseNumber(cell string, least float64, decimal string, separator rune) (float64, error) {
	if decimal == "," {
		cell = swapMarks.Replace(cell)
	}
	if decimal != "" && thousands.MatchString(cell) {
		cell = strings.ReplaceAll(cell, ",", "")
	}
	if strings.Contains(cell, ",") || decimal == "" && separator != ',' && thousands.MatchString(swapMarks.Replace(cell)) {
		return 0, errors.New("its point or comma may mark decimals or thousands; say which marks decimals with --decimal . or --decimal ,")
	}
	n, err := strconv.ParseFloat(cell, 64)
	if err != nil || !(n >= least && n <= maxValue) {
		return 0, fmt.Errorf("write a plain number from %g to %g, or remove the title, total or column of words that it is in", least, maxValue)
	}
	return n, nil
}
