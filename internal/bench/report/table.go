package report

import (
	"fmt"
	"io"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// A Table has the same content in the terminal and on the page.
type Table struct {
	Title string
	// A heading that begins with a space marks a column of numbers, which is aligned on the right.
	Headings []string
	Rows     [][]string
	Notes    []string
}

func (t *Table) add(cells ...string) { t.Rows = append(t.Rows, cells) }

func (t Table) IsNumeric(column int) bool { return strings.HasPrefix(t.Headings[column], " ") }

// Print writes the tables that have rows as aligned text.
func Print(w io.Writer, tables ...Table) {
	for _, t := range tables {
		if len(t.Rows) == 0 {
			continue
		}
		fmt.Fprintf(w, "%s\n", Printable(t.Title))
		rows := append([][]string{t.Headings}, t.Rows...)
		widths := make([]int, len(t.Headings))
		for _, row := range rows {
			for i, cell := range row {
				widths[i] = max(widths[i], utf8.RuneCountInString(strings.TrimSpace(cell)))
			}
		}
		for _, row := range rows {
			line := ""
			for i, cell := range row {
				line += fmt.Sprintf(map[bool]string{true: "  %*s", false: "  %-*s"}[t.IsNumeric(i)], widths[i], Printable(strings.TrimSpace(cell)))
			}
			fmt.Fprintln(w, strings.TrimRight(line, " "))
		}
		for _, note := range t.Notes {
			fmt.Fprintf(w, "  %s\n", Printable(note))
		}
		fmt.Fprintln(w)
	}
}

// Printable blanks control characters, so that text from a server or a file cannot steer a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

var english = message.NewPrinter(language.English)

// Number formats n with at least three significant digits, and commas between thousands.
func Number(n float64) string {
	if size := math.Abs(n); size > 0 && size < 99.95 && n != math.Trunc(n) {
		size *= 1.0005 // 0.9999 has as many decimals as the 1.00 that it rounds to
		return fmt.Sprintf("%.*f", min(2-int(math.Floor(math.Log10(size))), 12), n)
	}
	return english.Sprintf("%.0f", n)
}

func percent(before, after float64) string {
	if before == 0 {
		return "new"
	}
	return fmt.Sprintf("%+.1f%%", 100*(after/before-1))
}

func Clients(n int) string {
	if n == 1 {
		return "1 client"
	}
	return fmt.Sprint(n, " clients")
}

// Count formats a number of things, such as "1 statement" or "1,200 statements".
func Count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return english.Sprintf("%d %ss", n, thing)
}
