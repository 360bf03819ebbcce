package main

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// A column is a heading of a Markdown table, and the way to fill the cells under it.
type column struct {
	heading string
	isText  bool // Text is aligned to the left, and figures to the right.
	cell    func(row) string
}

func textColumn(heading string, text func(row) string) column {
	return column{heading: heading, isText: true, cell: text}
}

func figureColumn(heading, format string, figure func(row) float64) column {
	return column{heading: heading, cell: func(r row) string { return fmt.Sprintf(format, figure(r)) }}
}

// optionalColumn is for a figure that some targets do not have, and shows zero as a dash.
func optionalColumn(heading, format string, figure func(row) float64) column {
	return column{heading: heading, cell: func(r row) string { return orDash(format, figure(r)) }}
}

func orDash(format string, value float64) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf(format, value)
}

// render returns the column's lines, all of one width: the heading, the rule and a cell for each row.
func (c column) render(rows []row) []string {
	texts := []string{c.heading}
	width := utf8.RuneCountInString(c.heading)
	for _, r := range rows {
		text := c.cell(r)
		texts = append(texts, text)
		width = max(width, utf8.RuneCountInString(text))
	}
	format := " %*s "
	rule := strings.Repeat("-", width+1) + ":"
	if c.isText {
		format = " %-*s "
		rule = strings.Repeat("-", width+2)
	}
	lines := []string{fmt.Sprintf(format, width, texts[0]), rule}
	for _, text := range texts[1:] {
		lines = append(lines, fmt.Sprintf(format, width, text))
	}
	return lines
}

// printColumns prints an empty line and then a table.
func printColumns(w io.Writer, columns []column, rows []row) {
	const headingLines = 2
	lines := make([]string, headingLines+len(rows))
	for _, c := range columns {
		for i, cell := range c.render(rows) {
			lines[i] += "|" + cell
		}
	}
	fmt.Fprintln(w)
	for _, line := range lines {
		fmt.Fprintln(w, line+"|")
	}
}
