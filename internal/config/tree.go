package config

import (
	"slices"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

type nodeKind int

const (
	blankNode nodeKind = iota // nothing, null or ~
	scalarNode
	listNode
	mapNode
)

// A node is a YAML value with its aliases and merge keys resolved. Scalars
// keep their source text: the key, not the spelling, decides the type.
type node struct {
	kind    nodeKind
	line    int
	text    string
	items   []*node // blank items are dropped
	entries []entry // in file order, duplicates included
	weight  weight  // of this value and those below it
}

type weight struct{ values, bytes int }

type entry struct {
	key   string
	line  int
	value *node
}

func (n *node) isEmpty() bool {
	return n.kind != scalarNode && len(n.items) == 0 && len(n.entries) == 0
}

func (n *node) find(key string) (entry, bool) {
	for _, e := range n.entries {
		if e.key == key {
			return e, true
		}
	}
	return entry{}, false
}

// at returns the value of key, or a blank on n's own line if there is none.
func (n *node) at(key string) *node {
	if e, ok := n.find(key); ok {
		return e.value
	}
	return &node{line: n.line}
}

// asList reads a lone value as a list of one.
func (n *node) asList() []*node {
	if n.kind == listNode || n.isEmpty() {
		return n.items
	}
	return []*node{n}
}

func parseTree(data []byte) (*node, error) {
	document, err := parseDocument(data)
	if err != nil {
		return nil, err
	}
	builder := treeBuilder{anchors: map[string]*node{}}
	return builder.build(document, 1, 0)
}

type treeBuilder struct {
	anchors map[string]*node // finished values only, so there are no cycles
	weight                   // of all so far, with aliases expanded
}

// build converts source. A value that has no text of its own gets line.
func (b *treeBuilder) build(source ast.Node, line, depth int) (*node, error) {
	if source == nil {
		return &node{line: line}, nil
	}
	if source.Type() != ast.NullType {
		line = lineOf(source.GetToken())
	}
	if depth > maxDepth {
		return nil, tooDeep(line)
	}
	before := b.weight
	n, err := b.convert(source, line, depth+1)
	if err != nil {
		return nil, err
	}
	if b.values++; b.values > maxValues {
		return nil, tooManyValues(line)
	}
	if b.bytes > maxFileSize {
		return nil, errorAt(line, "the file is larger than %s, counting each use of an alias", formatSize(maxFileSize))
	}
	n.weight = weight{b.values - before.values, b.bytes - before.bytes}
	return n, nil
}

// Anchors, aliases and tags are never named in errors: an unquoted password
// that starts with &, * or ! is read as one.
func (b *treeBuilder) convert(source ast.Node, line, depth int) (*node, error) {
	switch source := source.(type) {
	case *ast.NullNode:
		return &node{line: line}, nil
	case *ast.StringNode:
		return b.scalar(source.Value, line), nil
	case *ast.LiteralNode:
		return b.scalar(source.Value.Value, line), nil
	case *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		return b.scalar(source.GetToken().Value, line), nil
	case *ast.SequenceNode:
		return b.list(source.Values, line, depth)
	case *ast.MappingNode:
		return b.mapping(source.Values, line, depth)
	case *ast.MappingValueNode:
		return b.mapping([]*ast.MappingValueNode{source}, line, depth)
	case *ast.MappingKeyNode:
		return b.build(source.Value, line, depth)
	case *ast.AnchorNode:
		n, err := b.build(source.Value, line, depth)
		b.anchors[source.Name.GetToken().Value] = n
		return n, err
	case *ast.AliasNode:
		target := b.anchors[source.Value.GetToken().Value]
		if target == nil {
			return nil, errorAt(line, "this *alias has no &anchor before it (%s)", quoteHint)
		}
		b.values, b.bytes = b.values+target.weight.values, b.bytes+target.weight.bytes
		use := *target
		use.line = line
		return &use, nil
	case *ast.TagNode:
		switch token.ReservedTagKeyword(source.Start.Value) {
		case token.StringTag, token.IntegerTag, token.BooleanTag, token.SequenceTag, token.MappingTag:
			return b.build(source.Value, line, depth)
		default:
			return nil, errorAt(line, "this YAML !tag is not supported (%s)", quoteHint)
		}
	default:
		return nil, errorAt(line, "invalid YAML: expected a value (%s)", quoteHint)
	}
}

func (b *treeBuilder) scalar(text string, line int) *node {
	n := scalar(text, line)
	b.bytes += len(n.text)
	return n
}

func scalar(text string, line int) *node {
	return &node{kind: scalarNode, line: line, text: unmaskReferences(text)}
}

func (b *treeBuilder) list(values []ast.Node, line, depth int) (*node, error) {
	list := &node{kind: listNode, line: line}
	for _, value := range values {
		item, err := b.build(value, line, depth)
		if err != nil {
			return nil, err
		}
		if !item.isEmpty() {
			list.items = append(list.items, item)
		}
	}
	return list, nil
}

func (b *treeBuilder) mapping(pairs []*ast.MappingValueNode, line, depth int) (*node, error) {
	mapping := &node{kind: mapNode, line: line}
	var bases []*node
	for _, pair := range pairs {
		keyLine := lineOf(pair.Key.GetToken())
		if pair.Key.IsMergeKey() {
			value, err := b.build(pair.Value, keyLine, depth)
			if err != nil {
				return nil, err
			}
			bases = append(bases, value.asList()...)
			continue
		}
		key, err := b.build(pair.Key, keyLine, depth)
		if err != nil {
			return nil, err
		}
		if key.kind != scalarNode {
			return nil, errorAt(keyLine, "a key must be a word (%s)", quoteHint)
		}
		value, err := b.build(pair.Value, keyLine, depth)
		if err != nil {
			return nil, err
		}
		mapping.entries = append(mapping.entries, entry{key: key.text, line: keyLine, value: value})
	}
	return mapping, mapping.inherit(bases)
}

// inherit applies merge keys: n's own keys win, then those of earlier bases.
func (n *node) inherit(bases []*node) error {
	taken := map[string]bool{}
	fresh := n.entries
	for _, base := range bases {
		if base.kind != mapNode {
			return errorAt(base.line, "<< takes a section or a list of sections")
		}
		for _, e := range fresh {
			taken[e.key] = true
		}
		fresh = slices.DeleteFunc(slices.Clone(base.entries), func(e entry) bool { return taken[e.key] })
		n.entries = append(n.entries, fresh...)
	}
	return nil
}
