package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

type boolean struct{ to *bool }

func (f boolean) read(in input) error {
	return parseInto(f.to, in, func(text string) (bool, error) {
		switch strings.ToLower(text) {
		case "true", "yes", "on", "1":
			return true, nil
		case "false", "no", "off", "0":
			return false, nil
		}
		return false, errors.New("is neither true nor false")
	})
}

func (f boolean) write(p *printer)           { p.value(strconv.FormatBool(*f.to)) }
func (boolean) describe(s setting) []setting { return s.accepting("boolean") }

// flag is a boolean that only some sections may have.
type flag struct{ boolean }

type integer struct {
	to       *int
	min, max int
}

func (f integer) read(in input) error { return parseInto(f.to, in, f.parse) }

func (f integer) parse(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < f.min || n > f.max {
		return 0, fmt.Errorf("is not a whole number from %d to %d", f.min, f.max)
	}
	return n, nil
}

func (f integer) write(p *printer)             { p.value(strconv.Itoa(*f.to)) }
func (f integer) describe(s setting) []setting { return s.accepting("%d to %d", f.min, f.max) }

// count is an integer that may be absent.
type count struct{ integer }

// size is a number of bytes.
type size struct {
	to       *int
	min, max int
}

// K, M and G are binary, as in my.cnf. KB, MB and GB could be either.
var sizeSyntax = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:B?|([KMG])(?:IB)?)$`)

func (f size) read(in input) error {
	return parseInto(f.to, in, func(text string) (int, error) {
		match := sizeSyntax.FindStringSubmatch(strings.ToUpper(text))
		if match == nil {
			return 0, errors.New("is not a size such as 64MiB; the units are B, KiB, MiB and GiB")
		}
		bytes, err := strconv.ParseFloat(match[1], 64)
		if unit := match[2]; unit != "" {
			bytes *= float64(int(1) << (10 * (1 + strings.Index("KMG", unit))))
		}
		if err != nil || bytes < float64(f.min) || bytes > float64(f.max) {
			return 0, fmt.Errorf("is outside %s", f.limits())
		}
		return int(bytes), nil
	})
}

func (f size) limits() string               { return formatSize(f.min) + " to " + formatSize(f.max) }
func (f size) write(p *printer)             { p.value(formatSize(*f.to)) }
func (f size) describe(s setting) []setting { return s.accepting("%s", f.limits()) }

func formatSize(n int) string {
	unit := "B"
	for _, larger := range []string{"KiB", "MiB", "GiB"} {
		if n == 0 || n%1024 != 0 {
			break
		}
		n, unit = n/1024, larger
	}
	return strconv.Itoa(n) + unit
}

type duration struct {
	to       *time.Duration
	min, max time.Duration
}

func (f duration) read(in input) error {
	return parseInto(f.to, in, func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
		if err != nil {
			return 0, errors.New("is not a duration such as 10s; the units are us, ms, s, m and h")
		}
		if d < f.min || d > f.max {
			return 0, fmt.Errorf("is outside %s", f.limits())
		}
		return d, nil
	})
}

func (f duration) limits() string               { return formatDuration(f.min) + " to " + formatDuration(f.max) }
func (f duration) write(p *printer)             { p.value(formatDuration(*f.to)) }
func (f duration) describe(s setting) []setting { return s.accepting("%s", f.limits()) }

// formatDuration writes 1h where the standard library writes 1h0m0s.
func formatDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m", "µ", "u").Replace(d.String())
}

// choice is one of a few words.
type choice struct {
	to    *string
	words []string
}

func (f choice) read(in input) error {
	return parseInto(f.to, in, func(text string) (string, error) {
		if word := strings.ToLower(text); slices.Contains(f.words, word) {
			return word, nil
		}
		return "", fmt.Errorf("is not one of: %s", strings.Join(f.words, ", "))
	})
}

func (f choice) write(p *printer) { p.value(yamlString(*f.to)) }

func (f choice) describe(s setting) []setting {
	return s.accepting("`%s`", strings.Join(f.words, "`, `"))
}

// text is one string that a grammar checks and normalises.
type text struct {
	to      *string
	grammar grammar
}

// A grammar is a form of string, such as a name or an address.
type grammar struct {
	summary string
	parse   func(string) (string, error)
}

func (f text) read(in input) error          { return parseInto(f.to, in, f.grammar.parse) }
func (f text) write(p *printer)             { p.value(yamlString(*f.to)) }
func (f text) describe(s setting) []setting { return s.accepting("%s", f.grammar.summary) }

// textList is one string or a list of them.
type textList struct {
	to      *[]string
	grammar grammar
}

func (f textList) read(in input) error {
	items := in.asList()
	*f.to = make([]string, len(items))
	for i, item := range items {
		if err := parseInto(&(*f.to)[i], in.with(item), f.grammar.parse); err != nil {
			return err
		}
	}
	return nil
}

func (f textList) write(p *printer) { p.value(flowList(*f.to, yamlString)) }

func (f textList) describe(s setting) []setting {
	return s.accepting("%s, or a list", f.grammar.summary)
}

// nameUpTo accepts a name of at most limit characters.
func nameUpTo(limit int) grammar {
	return grammar{fmt.Sprintf("up to %d characters", limit), func(name string) (string, error) {
		switch {
		case name == "":
			return "", errors.New("is empty")
		case utf8.RuneCountInString(name) > limit:
			return "", fmt.Errorf("is longer than %d characters", limit)
		case strings.Contains(name, "`"):
			return "", errors.New("has a backtick; write the name without quoting it")
		case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
			return "", errors.New("has a character that cannot be printed")
		}
		return name, nil
	}}
}

// secret is a string that is kept exactly as typed and never shown.
type secret struct{ to *string }

const hiddenSecret = "<hidden>"

func (f secret) read(in input) (err error) {
	*f.to, err = in.expanded()
	return err
}

func (f secret) write(p *printer) {
	if *f.to == "" {
		p.value(`""`)
		return
	}
	p.value(yamlString(hiddenSecret))
}

func (secret) describe(s setting) []setting { return s.accepting("secret") }

func isSecret(f field) bool {
	_, ok := f.(secret)
	return ok
}
