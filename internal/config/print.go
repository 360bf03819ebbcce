package config

import (
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

// YAML returns the effective configuration, defaults included and secrets
// hidden, as a file that Parse accepts.
func (c *Config) YAML() string {
	var p printer
	fileSchema.writeKeys(&p, c, "")
	return p.out.String()
}

type printer struct {
	out    strings.Builder
	indent string
}

// An omittable field is not printed while it is unset.
type omittable interface{ unset() bool }

func (f flag) unset() bool               { return !*f.to }
func (f textList) unset() bool           { return len(*f.to) == 0 }
func (f optionalSection[T]) unset() bool { return *f.to == nil }
func (f count) unset() bool              { return *f.to == 0 }
func (f shardCounts) unset() bool        { return *f.to == nil }
func (f periodList) unset() bool         { return *f.to == nil }
func (f text) unset() bool               { return *f.to == "" }
func (f sectionList[T]) unset() bool     { return *f.to == nil }
func (f section[T]) unset() bool         { return reflect.ValueOf(f.to).Elem().IsZero() }

// value ends the line that a key began.
func (p *printer) value(yaml string) { p.out.WriteString(" " + yaml + "\n") }

// writeKeys starts the first key's line with bullet, and lines the rest up.
func (s *schema[T]) writeKeys(p *printer, section *T, bullet string) {
	outer := p.indent
	p.indent += strings.Repeat(" ", len(bullet))
	margin := outer + bullet
	for _, k := range s.keys {
		if f, ok := k.field(section).(omittable); ok && f.unset() {
			continue
		}
		p.out.WriteString(margin + k.name + ":")
		k.field(section).write(p)
		margin = p.indent
	}
	p.indent = outer
}

func (s *schema[T]) writeBlock(p *printer, section *T) {
	p.out.WriteByte('\n')
	s.writeKeys(p, section, "  ")
}

func (s *schema[T]) writeList(p *printer, sections []T) {
	if len(sections) == 0 {
		p.value("[]")
		return
	}
	p.out.WriteByte('\n')
	for i := range sections {
		s.writeKeys(p, &sections[i], "  - ")
	}
}

func flowList[V any](items []V, format func(V) string) string {
	return "[" + strings.Join(namesOf(items, format), ", ") + "]"
}

var (
	plainWord   = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.]*$`)
	yamlKeyword = regexp.MustCompile(`(?i)^(null|true|false|yes|no|on|off|y|n)$`)
)

// yamlString quotes whatever any YAML reader might take for something else.
func yamlString(s string) string {
	if plainWord.MatchString(s) && !yamlKeyword.MatchString(s) {
		return s
	}
	return strconv.Quote(escapeReferences(s))
}
