package config

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

const (
	maxFileSize  = 1 << 20
	maxKeyLength = 128
	maxDepth     = 32
	maxValues    = 20_000 // counted with aliases expanded
)

const quoteHint = "a value that starts with or holds punctuation needs 'single quotes'"

// parseDocument returns the file's one YAML document, or nil if it has none.
func parseDocument(data []byte) (ast.Node, error) {
	if len(data) > maxFileSize {
		return nil, errorAt(0, "the file is larger than %s", formatSize(maxFileSize))
	}
	source, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	tokens, err := tokenizeWithinLimits(source)
	if err != nil {
		return nil, err
	}
	// The parser's own message for a duplicate key would quote it.
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, syntaxError(err, source)
	}
	var body ast.Node
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if body != nil {
			return nil, errorAt(lineOf(doc.Body.GetToken()), "a second YAML document starts here; remove the --- above it")
		}
		body = doc.Body
	}
	return body, nil
}

// decodeText turns what editors save into UTF-8 with plain line ends.
func decodeText(data []byte) (string, error) {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		data = fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		data = fromUTF16(data, binary.BigEndian)
	}
	text := strings.TrimLeft(string(data), "\ufeff")
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) {
			return "", errorAt(i+1, "this line is not UTF-8; save the file as UTF-8")
		}
		if strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			return "", errorAt(i+1, "this line holds a control character; save the file as UTF-8 text")
		}
	}
	return text, nil
}

func fromUTF16(data []byte, order binary.ByteOrder) []byte {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return []byte(string(utf16.Decode(units)))
}

// tokenizeWithinLimits tries ever more of a long source. The library's lexer cannot be
// stopped, and a token takes some hundreds of times the memory of its text.
func tokenizeWithinLimits(source string) (token.Tokens, error) {
	const step, maxTokens = 128 << 10, 5 * maxValues
	for end := step; ; end += step {
		tokens := tokenize(source[:min(end, len(source))])
		if len(tokens) > maxTokens {
			return nil, cmp.Or(checkTokens(tokens), tooManyValues(lineOf(tokens[maxTokens])))
		} else if end >= len(source) {
			return tokens, checkTokens(tokens)
		}
	}
}

// checkTokens bounds the parser's work, which grows faster than its input: it
// gives every value a copy of all the keys above it.
func checkTokens(tokens token.Tokens) error {
	var brackets, values int
	var indents []int
	indentTo := func(tk *token.Token) {
		if brackets == 0 {
			outer, _ := slices.BinarySearch(indents, tk.Position.Column)
			indents = append(indents[:outer], tk.Position.Column)
		}
	}
	for _, tk := range tokens {
		switch tk.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(brackets-1, 0)
		case token.SequenceEntryType, token.MappingKeyType:
			indentTo(tk)
			values++
		case token.MappingValueType:
			key := cmp.Or(tk.Prev, tk)
			if len(key.Value) > maxKeyLength {
				return errorAt(lineOf(tk), "a key is longer than %d bytes (%s)", maxKeyLength, quoteHint)
			}
			indentTo(key)
			values++
		case token.CollectEntryType, token.DocumentHeaderType, token.DocumentEndType:
			values++
		default:
		}
		if brackets+len(indents) > maxDepth {
			return tooDeep(lineOf(tk))
		}
		if values > maxValues {
			return tooManyValues(lineOf(tk))
		}
	}
	return nil
}

func tooDeep(line int) error {
	return errorAt(line, "values are nested more than %d deep", maxDepth)
}

func tooManyValues(line int) error {
	return errorAt(line, "the file holds more than %d values, counting each use of an alias", maxValues)
}

// quotesSource matches the parser's messages that repeat a piece of the file.
var quotesSource = regexp.MustCompile(`reserved character|unknown escape character|invalid header option|unknown YAML version|cannot assign default value`)

// syntaxError keeps the parser's line and cause, but none of the source that
// it would print, because that may be a password.
func syntaxError(err error, source string) error {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok {
		return errorAt(1, "invalid YAML")
	}
	cause := syntax.GetMessage()
	if fixedPart := quotesSource.FindString(cause); fixedPart != "" {
		cause = fixedPart
	}
	hint := "check the indentation; " + quoteHint
	if strings.Contains(cause, "\t") || strings.Contains(cause, "tab character") {
		cause, hint = "a tab", "indent with spaces"
	}
	line := lineOf(syntax.GetToken())
	for i, text := range strings.Split(source, "\n") {
		// The parser may notice only on the next line.
		if number := i + 1; (number == line || number == line-1) && strings.ContainsFunc(text, isUnusualSpace) {
			return errorAt(number, "invalid YAML: a no-break or other Unicode space (use plain spaces)")
		}
	}
	return errorAt(line, "invalid YAML: %s (%s)", cause, hint)
}

func isUnusualSpace(r rune) bool { return r > unicode.MaxASCII && unicode.IsSpace(r) }

func lineOf(tk *token.Token) int {
	if tk == nil || tk.Position == nil {
		return 1
	}
	return max(tk.Position.Line, 1)
}
