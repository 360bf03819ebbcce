package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A schema declares the keys of one section. Reading, printing, suggestions
// and the test of the documentation all work from it.
type schema[T any] struct {
	keys []key[T]
	// shorthand is the key that a lone value stands for, if any.
	shorthand string
	// finish checks what concerns several keys, and fills in the defaults that
	// depend on others. It runs once every key has been read from source.
	finish func(section *T, source *node) error
}

// A key is one setting of a section of type T.
type key[T any] struct {
	name     string
	preset   string // the default, as a file would spell it
	required bool
	field    func(*T) field
}

// A field ties a kind of value, with its limits, to the place that stores it.
type field interface {
	read(in input) error
	// write prints everything after the key's colon.
	write(p *printer)
	// describe adds this setting, and any below it, to the reference.
	describe(s setting) []setting
}

// A setting is one row of the reference documentation.
type setting struct {
	path     string
	preset   string
	required bool
	accepts  string
}

func (s setting) accepting(format string, args ...any) []setting {
	s.accepts = fmt.Sprintf(format, args...)
	return []setting{s}
}

// An input is a value from the file on its way into a field.
type input struct {
	*node
	path      string
	lookupEnv func(string) (string, bool)
}

func (in input) with(n *node) input {
	in.node = n
	return in
}

func (in input) errorf(format string, args ...any) error {
	cause := fmt.Sprintf(format, args...)
	if in.path != "" {
		cause = in.path + ": " + cause
	}
	return errorAt(in.line, "%s", cause)
}

// expanded returns the text of a single value, after ${NAME}.
func (in input) expanded() (string, error) {
	if in.kind != scalarNode {
		return "", in.errorf("expected one value, not a list or a section (%s)", quoteHint)
	}
	text, err := expand(in.text, in.lookupEnv)
	if err != nil {
		return "", in.errorf("%v", err)
	}
	return text, nil
}

// parseInto stores a value that is not a secret. The errors of parse complete
// a sentence that begins with the value.
func parseInto[V any](to *V, in input, parse func(string) (V, error)) error {
	text, err := in.expanded()
	if err != nil {
		return err
	}
	if *to, err = parse(strings.TrimSpace(text)); err != nil {
		return in.errorf("%s %v", quote(in.text), err)
	}
	return nil
}

var mayHoldSecret = regexp.MustCompile(`(?i)@|://|password[^a-z_}]`)

// quote shows a value in an error, unless it looks like a URL or a mistyped
// line that has a password in it.
func quote(text string) string {
	if len(text) > 200 || mayHoldSecret.MatchString(text) {
		return "the value"
	}
	return strconv.Quote(text)
}

func joinPath(parent, name string) string {
	if parent == "" {
		return name
	}
	return parent + "." + name
}

func (s *schema[T]) read(section *T, in input) error {
	if s.shorthand != "" && in.kind == scalarNode {
		in = in.with(&node{kind: mapNode, line: in.line, entries: []entry{{key: s.shorthand, line: in.line, value: in.node}}})
	}
	if in.kind != mapNode && !in.isEmpty() {
		return in.errorf("expected keys, such as %q, each followed by a colon and a space", s.keys[0].name)
	}
	if err := s.checkKeys(in); err != nil {
		return err
	}
	for _, k := range s.keys {
		if err := k.read(section, in); err != nil {
			return err
		}
	}
	if s.finish == nil {
		return nil
	}
	return s.finish(section, in.node)
}

func (k key[T]) read(section *T, parent input) error {
	into := k.field(section)
	in := parent.with(parent.at(k.name))
	in.path = joinPath(parent.path, k.name)
	_, present := parent.find(k.name)
	switch {
	case in.kind == blankNode && present && isSecret(into):
		// YAML reads an unquoted #pass or &pass as nothing at all.
		return in.errorf(`no value; write "" for an empty one (%s)`, quoteHint)
	case !in.isEmpty(), in.kind != blankNode && isSecret(into):
		return into.read(in)
	case k.required:
		return parent.with(in.node).errorf("%q is required", k.name)
	case k.preset != "":
		return into.read(in.with(scalar(k.preset, in.line)))
	}
	if _, ok := into.(alwaysRead); ok {
		return into.read(in)
	}
	return nil
}

func (s *schema[T]) checkKeys(in input) error {
	known := make([]string, len(s.keys))
	lines := map[string]int{}
	secretLines := map[int]bool{}
	for i, k := range s.keys {
		known[i], lines[k.name] = k.name, 0
		if e, ok := in.find(k.name); ok && isSecret(k.field(new(T))) {
			secretLines[e.line] = true
		}
	}
	for _, e := range in.entries {
		here := in.with(&node{line: e.line})
		first, ok := lines[e.key]
		switch {
		case !ok && secretLines[e.line] && e.value.kind == blankNode:
			// In {password: a,b} the b is read as a key.
			return here.errorf("a key without a value (a password with a comma needs 'single quotes')")
		case !ok:
			return here.errorf("%s", unknownKey(e.key, known))
		case first != 0:
			return here.errorf("duplicate key %q; the first is on line %d", e.key, first)
		}
		lines[e.key] = e.line
	}
	return nil
}

func (s *schema[T]) describe(path string) []setting {
	var all []setting
	for _, k := range s.keys {
		row := setting{path: joinPath(path, k.name), preset: k.preset, required: k.required}
		all = append(all, k.field(new(T)).describe(row)...)
	}
	return all
}

// alwaysRead marks a field that has defaults to fill in when its key is absent.
type alwaysRead interface{ readsWhenAbsent() }

// section is a group of keys that exists whether or not the file has it.
type section[T any] struct {
	to     *T
	schema *schema[T]
}

func (section[T]) readsWhenAbsent()               {}
func (f section[T]) read(in input) error          { return f.schema.read(f.to, in) }
func (f section[T]) write(p *printer)             { f.schema.writeBlock(p, f.to) }
func (f section[T]) describe(s setting) []setting { return f.schema.describe(s.path) }

// optionalSection stays nil when the file lacks it or leaves it empty.
type optionalSection[T any] struct {
	to     **T
	schema *schema[T]
}

func (f optionalSection[T]) read(in input) error {
	*f.to = new(T)
	return f.schema.read(*f.to, in)
}

func (f optionalSection[T]) write(p *printer)             { f.schema.writeBlock(p, *f.to) }
func (f optionalSection[T]) describe(s setting) []setting { return f.schema.describe(s.path) }

// sectionList is a list of sections. Element i comes from asList()[i].
type sectionList[T any] struct {
	to     *[]T
	schema *schema[T]
}

func (f sectionList[T]) read(in input) error {
	items := in.asList()
	*f.to = make([]T, len(items))
	for i, item := range items {
		if err := f.schema.read(&(*f.to)[i], in.with(item)); err != nil {
			return err
		}
	}
	return nil
}

func (f sectionList[T]) write(p *printer) { f.schema.writeList(p, *f.to) }

func (f sectionList[T]) describe(s setting) []setting {
	return append(s.accepting("list"), f.schema.describe(s.path)...)
}
