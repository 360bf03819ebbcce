package config

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/carpooldb/carpool/internal/textfile"
)

const (
	maxFileSize  = 1 << 20
	maxKeyLength = 128
	maxDepth     = 32
	maxValues    = 20_000 // counted with aliases expanded
)

const quoteHint = "a value that starts with or holds punctuation needs 'single quotes'"

// A Value is a part of a YAML document, with its aliases and merge keys resolved. A scalar keeps the text
// that was typed, because the key decides its type: a password of 007 is not the number 7.
type Value struct {
	Line    int
	Text    string    // of a scalar, with any ${NAME} not yet expanded
	Entries []Entry   // of a mapping, in the file's order, duplicates included
	items   []*Value  // of a list, without the empty ones
	kind    yaml.Kind // 0 for a null, or for a key that is absent
}

// An Entry is one key of a mapping.
type Entry struct {
	Key   string
	Line  int
	Value *Value
}

// IsEmpty reports whether v is a null, or a list or mapping with nothing in it.
func (v *Value) IsEmpty() bool {
	return v.kind != yaml.ScalarNode && len(v.items) == 0 && len(v.Entries) == 0
}

func (v *Value) IsCollection() bool { return v.kind == yaml.SequenceNode || v.kind == yaml.MappingNode }

func (v *Value) isNull() bool { return v.kind == 0 }

func (v *Value) find(key string) (Entry, bool) {
	if i := slices.IndexFunc(v.Entries, func(e Entry) bool { return e.Key == key }); i >= 0 {
		return v.Entries[i], true
	}
	return Entry{}, false
}

// At returns the value of key. If there is none, it returns a null on v's own line.
func (v *Value) At(key string) *Value {
	if e, ok := v.find(key); ok {
		return e.Value
	}
	return &Value{Line: v.Line}
}

// Items returns the items of a list. Any other value counts as a list of one, unless it is empty.
func (v *Value) Items() []*Value {
	if v.kind == yaml.SequenceNode || v.IsEmpty() {
		return v.items
	}
	return []*Value{v}
}

// ParseDocument reads any YAML file within the limits of a configuration. Errors call the file name.
func ParseDocument(name string, data []byte) (*Value, error) {
	return (&document{file: name, maxValues: maxValues}).parse(data)
}

// A document turns the library's nodes into Values, and counts them against the limits as it expands aliases.
// Its errors never repeat the file's text: an unquoted password can be read as an alias, a tag or a key.
type document struct {
	file          string
	maxValues     int
	values, bytes int
	enclosing     []*yaml.Node // the lists and mappings that are being converted
}

// The library refuses a file that declares version 1.2. The versions differ in how they give scalars a type,
// which Carpool does for itself.
var versionDirective = regexp.MustCompile(`(?m)^%YAML 1\.2\b`)

func (d *document) parse(data []byte) (*Value, error) {
	if len(data) > maxFileSize {
		return nil, errorAt(d.file, 0, "%v", errTooLarge)
	}
	lines, err := Lines(data)
	if err != nil {
		return nil, errorAt(d.file, 0, "%v", err)
	}
	for i, line := range lines {
		if !utf8.ValidString(line) {
			return nil, errorAt(d.file, i+1, "this line is not UTF-8; save the file as UTF-8")
		}
		if strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			return nil, errorAt(d.file, i+1, "this line holds a control character; save the file as UTF-8 text")
		}
	}
	source := versionDirective.ReplaceAllString(strings.Join(lines, "\n"), "%YAML 1.1")
	decoder := yaml.NewDecoder(strings.NewReader(maskReferences(source)))
	root := &Value{Line: 1}
	for {
		var node yaml.Node
		switch err := decoder.Decode(&node); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, d.syntaxError(err, lines)
		}
		value, err := d.convert(node.Content[0])
		switch {
		case err != nil:
			return nil, err
		case value.isNull(): // such as what follows a final ---
		case !root.isNull():
			return nil, errorAt(d.file, value.Line, "a second YAML document starts here; remove the --- above it")
		default:
			root = value
		}
	}
}

var lineEnd = regexp.MustCompile(`\r\n?|\n`)

// Lines decodes a text file and splits it, whichever line ends it has.
func Lines(data []byte) ([]string, error) {
	text, err := textfile.Decode(data)
	return lineEnd.Split(string(text), -1), err
}

// syntaxError passes on only those of the library's messages that quote nothing from the file.
func (d *document) syntaxError(err error, lines []string) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return errorAt(d.file, 1, "invalid YAML")
	}
	line := min(max(syntax.Mark.Line, 1), len(lines))
	if syntax.Stage == yaml.ScannerStage && !strings.Contains(syntax.Message, "tab") && syntax.ContextMark.Line > 0 {
		line = min(syntax.ContextMark.Line, line) // where the unfinished key or string began
	}
	for number := line; number >= max(line-1, 1); number-- { // the library may notice only on the next line
		if strings.ContainsFunc(lines[number-1], func(r rune) bool { return r > unicode.MaxASCII && unicode.IsSpace(r) }) {
			return errorAt(d.file, number, "invalid YAML: a no-break or other Unicode space (use plain spaces)")
		}
	}
	switch cause := syntax.Message; {
	case syntax.Stage == yaml.ComposerStage:
		return errorAt(d.file, line, unknownAnchor)
	case strings.Contains(cause, "tag"):
		return errorAt(d.file, line, unsupportedTag)
	case strings.Contains(cause, "max depth"):
		return errorAt(d.file, line, tooDeep, maxDepth)
	case strings.HasPrefix(strings.TrimLeft(lines[line-1], " "), "\t"):
		return errorAt(d.file, line, "invalid YAML: a tab (indent with spaces)")
	default:
		return errorAt(d.file, line, "invalid YAML: %s (check the indentation; %s)", cause, quoteHint)
	}
}

const (
	unknownAnchor  = "this *alias has no &anchor before it (" + quoteHint + ")"
	unsupportedTag = "this YAML !tag is not supported (" + quoteHint + ")"
	tooDeep        = "values are nested more than %d deep, counting each use of an alias"
)

var supportedTags = []string{"!!str", "!!int", "!!bool", "!!seq", "!!map"}

func (d *document) convert(node *yaml.Node) (*Value, error) {
	d.values++
	d.bytes += len(node.Value)
	switch {
	case len(d.enclosing) > maxDepth:
		return nil, errorAt(d.file, node.Line, tooDeep, maxDepth)
	case d.values > d.maxValues:
		return nil, errorAt(d.file, node.Line, "the file holds more than %d values, counting each use of an alias", d.maxValues)
	case d.bytes > maxFileSize:
		return nil, errorAt(d.file, node.Line, "%v, counting each use of an alias", errTooLarge)
	case node.Tag == "!", node.Style&yaml.TaggedStyle != 0 && !slices.Contains(supportedTags, node.Tag):
		return nil, errorAt(d.file, node.Line, unsupportedTag)
	case node.Tag == "!!null", node.Kind == yaml.ScalarNode && node.Style == yaml.TaggedStyle && node.Value == "": // a tag alone is no value
		return &Value{Line: node.Line}, nil
	case node.Kind == yaml.ScalarNode:
		return scalar(unmaskReferences(node.Value), node.Line), nil
	case node.Kind == yaml.AliasNode && slices.Contains(d.enclosing, node.Alias):
		return nil, errorAt(d.file, node.Line, unknownAnchor)
	case node.Kind == yaml.AliasNode: // its value, and any error in it, count as being on the alias's line
		value, err := d.convert(node.Alias)
		if located, ok := errors.AsType[*Error](err); ok {
			located.Line = node.Line
			return nil, located
		}
		value.Line = node.Line
		return value, nil
	}
	d.enclosing = append(d.enclosing, node)
	defer func() { d.enclosing = d.enclosing[:len(d.enclosing)-1] }()
	var children []*Value
	for _, child := range node.Content {
		value, err := d.convert(child)
		if err != nil {
			return nil, err
		}
		children = append(children, value)
	}
	if node.Kind == yaml.MappingNode {
		return d.mapping(children, node.Line)
	}
	return &Value{kind: yaml.SequenceNode, Line: node.Line, items: slices.DeleteFunc(children, (*Value).IsEmpty)}, nil
}

func scalar(text string, line int) *Value {
	return &Value{kind: yaml.ScalarNode, Line: line, Text: text}
}

// mapping takes keys and values in turn. Its own keys win over those merged in with <<, and earlier merges over later ones.
func (d *document) mapping(children []*Value, line int) (*Value, error) {
	mapping := &Value{kind: yaml.MappingNode, Line: line}
	var bases []*Value
	for pair := range slices.Chunk(children, 2) {
		key, value := pair[0], pair[1]
		switch {
		case key.kind != yaml.ScalarNode || len(key.Text) > maxKeyLength:
			return nil, errorAt(d.file, key.Line, "a key must be a word, no longer than %d bytes (%s)", maxKeyLength, quoteHint)
		case key.Text == "<<":
			bases = append(bases, value.Items()...)
		default:
			mapping.Entries = append(mapping.Entries, Entry{key.Text, key.Line, value})
		}
	}
	for _, base := range bases {
		if base.kind != yaml.MappingNode {
			return nil, errorAt(d.file, base.Line, "<< takes a section or a list of sections")
		}
		mapping.Entries = append(mapping.Entries, slices.DeleteFunc(base.Entries, func(e Entry) bool {
			_, overridden := mapping.find(e.Key)
			return overridden
		})...)
	}
	return mapping, nil
}

var (
	plainWord   = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.]*$`)
	yamlKeyword = regexp.MustCompile(`(?i)^(null|true|false|yes|no|on|off|y|n)$`)
)

// YAMLString spells text so that Parse reads it back unchanged. It quotes whatever any YAML reader might take for another type.
func YAMLString(text string) string {
	if plainWord.MatchString(text) && !yamlKeyword.MatchString(text) {
		return text
	}
	return strconv.Quote(escapeReferences(text))
}
