package kingshard

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/carpooldb/carpool/internal/config"
)

const (
	commentWidth = 100
	maxListed    = 8 // names in one note
)

// An output is the new file. The origin of each line is the line of kingshard's file that it came from, or 0.
type output struct {
	lines   []string
	origins []int
	header  int // the number of comment lines that render put first
}

func (o *output) add(origin int, format string, args ...any) {
	o.lines = append(o.lines, fmt.Sprintf(format, args...))
	o.origins = append(o.origins, origin)
}

// text and list take a key with its indentation.
func (o *output) text(origin int, key, value string) {
	o.add(origin, "%s: %s", key, config.YAMLString(value))
}

func (o *output) list(origin int, key string, values []string) {
	o.add(origin, "%s: [%s]", key, strings.Join(config.Map(values, config.YAMLString), ", "))
}

// render puts the notes first, as comments. They must be printable, so that none can end its comment.
func (o *output) render(notes []string) string {
	header := []string{"# Converted from kingshard's configuration by `carpool import kingshard`.", "#"}
	for _, note := range notes {
		line := "# -"
		for i, word := range strings.Fields(note) {
			if i > 0 && len(line)+1+len(word) > commentWidth {
				header = append(header, line)
				line = "#  "
			}
			line += " " + word
		}
		header = append(header, line)
	}
	header = append(header, "")
	o.header = len(header)
	return strings.Join(append(header, o.lines...), "\n") + "\n"
}

// origin returns the origin of a line of the rendered file.
func (o *output) origin(line int) int {
	if i := line - 1 - o.header; i >= 0 && i < len(o.origins) {
		return o.origins[i]
	}
	return 0
}

// printable escapes what could end a line or steer a terminal.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

func joinFirst(items []string) string {
	if len(items) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListed], ", "), len(items)-maxListed)
	}
	return strings.Join(items, ", ")
}

// named lists names after their noun, as in `users "a", "b"`.
func named(noun string, names ...string) string {
	if len(names) > 1 {
		noun += "s"
	}
	return noun + " " + joinFirst(config.Map(names, config.Quote))
}
