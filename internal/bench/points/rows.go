package points

import (
	"encoding/csv"
	"regexp"
	"slices"
	"strings"
)

// A row is a line that is neither empty nor a border.
type row struct {
	line  int
	cells []string
	// A comment may still be the header.
	comment bool
}

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n", "│", "|")
	border   = regexp.MustCompile(`^[-+=:|\s\x{2500}-\x{257F}]*$`)
	wideGap  = regexp.MustCompile(`[ \t]{2,}|\t`)
)

// splitRows chooses the separator that gives the most rows of numbers. Spaces must give twice as many, since titles have them too.
func splitRows(lines []string) (best []row, separator rune) {
	most := -1
	for _, candidate := range "\t|;, " {
		var rows []row
		score := 0
		for i, line := range lines {
			r := row{i + 1, splitLine(line, candidate), strings.HasPrefix(strings.TrimSpace(line)+" ", "# ")}
			if r.filled() > 0 && !border.MatchString(line) {
				rows = append(rows, r)
			}
			if r.isData() {
				score++
			}
			if r.isData() && r.numbers() == r.filled() {
				score++
			}
		}
		if candidate == ' ' && score > 2*most || candidate != ' ' && score > most {
			best, separator, most = rows, candidate, score
		}
	}
	return best, separator
}

func splitLine(line string, separator rune) (cells []string) {
	switch separator {
	case ' ':
		line = strings.TrimLeft(line, "# \t")
		cells = strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
		if named := wideGap.Split(strings.TrimSpace(line), -1); len(named) > 1 && !slices.ContainsFunc(cells, isNumber) {
			cells = named // a header's names may have spaces of their own
		}
	case '|':
		cells = strings.Split(strings.TrimPrefix(strings.TrimSpace(line), "|"), "|")
	default:
		reader := csv.NewReader(strings.NewReader(line))
		reader.Comma, reader.LazyQuotes, reader.TrimLeadingSpace = separator, true, separator != '\t'
		cells, _ = reader.Read() // with lazy quotes, only an empty line fails
	}
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(strings.Trim(strings.TrimSpace(cell), "\"*`"))
	}
	return cells
}

func (r row) cell(i int) string {
	if i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

func (r row) count(wanted func(string) bool) (n int) {
	for _, cell := range r.cells {
		if wanted(cell) {
			n++
		}
	}
	return n
}

func (r row) filled() int  { return r.count(func(cell string) bool { return cell != "" }) }
func (r row) numbers() int { return r.count(isNumber) }

// isData tells a line of the table from a title that has numbers in it.
func (r row) isData() bool { return !r.comment && r.numbers() >= 2 && 2*r.numbers() >= r.filled() }

func (r row) hasDigits() bool { return strings.ContainsAny(strings.Join(r.cells, ""), "0123456789") }

// transpose turns a table with a row for each series.
func transpose(rows []row) (turned []row) {
	for i := range rows[0].cells {
		column := row{line: rows[0].line}
		for _, r := range rows {
			column.cells = append(column.cells, r.cell(i))
		}
		if column.filled() > 0 {
			turned = append(turned, column)
		}
	}
	return turned
}
