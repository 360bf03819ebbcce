package config

// What an importer needs to read another program's YAML as forgivingly as Parse
// reads carpool.yaml, and to write a file that Parse reads back.

// A Value is a part of a YAML document. Scalars keep their text, and ${NAME} is not expanded.
type Value struct{ n *node }

// An Entry is one key of a section.
type Entry struct {
	Key   string
	Line  int
	Value Value
}

// ParseDocument reads any YAML within Parse's limits. Its error is an *Error without a File.
func ParseDocument(data []byte) (Value, error) {
	root, err := parseTree(data)
	return Value{root}, err
}

// Line is where the value starts.
func (v Value) Line() int { return v.n.line }

// IsEmpty reports a null, or a list or section with nothing in it.
func (v Value) IsEmpty() bool { return v.n.isEmpty() }

// Text returns a scalar as it was typed, and nothing for a null. It fails for a list or a section.
func (v Value) Text() (string, bool) {
	return v.n.text, v.n.kind == scalarNode || v.n.kind == blankNode
}

// At returns the value of key, or a null on v's own line.
func (v Value) At(key string) Value { return Value{v.n.at(key)} }

// Items returns a list without its empty items. A lone value is a list of one.
func (v Value) Items() (items []Value) {
	for _, item := range v.n.asList() {
		items = append(items, Value{item})
	}
	return items
}

// Entries returns a section's keys in order, duplicates included.
func (v Value) Entries() (entries []Entry) {
	for _, e := range v.n.entries {
		entries = append(entries, Entry{e.key, e.line, Value{e.value}})
	}
	return entries
}

// YAMLString spells text so that Parse reads it back unchanged.
func YAMLString(text string) string { return yamlString(text) }

// Quote shows a value in a message, unless it may hold a password.
func Quote(text string) string { return quote(text) }

// UnknownKey explains a key that is not one of known.
func UnknownKey(key string, known []string) string { return unknownKey(key, known) }

// ReadFile reads a file that is no larger than a configuration may be.
func ReadFile(path string) ([]byte, error) {
	data, err := readBounded(path)
	if len(data) > maxFileSize {
		return nil, &Error{File: path, Cause: "the file is larger than " + formatSize(maxFileSize)}
	}
	return data, err
}

// DecodeText turns what editors save into UTF-8 with plain line ends.
func DecodeText(data []byte) (string, error) { return decodeText(data) }

// ParseListenAddress returns a listener's address in its usual spelling.
func ParseListenAddress(address string) (string, error) { return parseListenAddress(address) }
