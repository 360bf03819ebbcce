package config

import (
	"errors"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

const yamlSpace = " \t\r\n"

var errLayout = errors.New("the file is laid out in a way that cannot be edited safely")

// An extent is a range of bytes in a file's text.
type extent struct{ start, end int }

// A spot is where a value is written. Unlike a node, it has nothing resolved or dropped.
type spot struct {
	extent          // from the anchor or tag, if any; a blank's is empty, at the end of lead
	body     int    // where the value itself starts
	lead     extent // its key and colon, or its dash
	key      string
	kind     nodeKind
	alias    bool
	empty    bool // a list's node drops such an item
	flow     bool // it has brackets of its own
	inFlow   bool
	children []*spot
}

func (s *spot) child(key string) *spot {
	for _, c := range s.children {
		if c.key == key {
			return c
		}
	}
	return nil
}

// items returns the spots of the node's asList.
func (s *spot) items() (items []*spot) {
	if s.kind != listNode && !s.empty {
		return []*spot{s}
	}
	for _, c := range s.children {
		if !c.empty {
			items = append(items, c)
		}
	}
	return items
}

// A spotter finds the spots and comments of one text.
type spotter struct {
	extents  map[*token.Token]extent
	comments []extent
	anchors  map[string]*spot
}

// findSpots takes a text that parseTree accepts, with its own line ends.
func findSpots(text string) (root *spot, comments []extent, err error) {
	source, err := decodeText([]byte(text))
	if err != nil {
		return nil, nil, err
	}
	tokens := tokenize(source)
	f := spotter{extents: map[*token.Token]extent{}, anchors: map[string]*spot{}}
	if !f.measure(text, tokens) {
		return nil, nil, errLayout
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, nil, errLayout
	}
	var body ast.Node
	for _, doc := range file.Docs {
		if doc.Body != nil && doc.Body.Type() != ast.DirectiveType {
			body = doc.Body
		}
	}
	return f.spot(body, extent{}, false), f.comments, nil
}

// measure walks the tokens through text. The library's offsets are unreliable,
// and so are the spaces and escapes in its origins. Every other byte must match,
// and none may be left over.
func (f *spotter) measure(text string, tokens token.Tokens) bool {
	at := 0
	for _, tk := range tokens {
		origin := strings.Trim(unmaskReferences(tk.Origin), yamlSpace)
		if origin == "" {
			continue
		}
		start := skipAny(text, at, yamlSpace)
		if tk.Type == token.SingleQuoteType || tk.Type == token.DoubleQuoteType {
			at = endOfQuotes(text, start)
		} else {
			at = endOfOrigin(text, start, origin)
		}
		if at < 0 {
			return false
		}
		f.extents[tk] = extent{start, at}
		if tk.Type == token.CommentType {
			f.comments = append(f.comments, extent{start, skipAny(text, at, " \t")})
		}
	}
	return skipAny(text, at, yamlSpace) == len(text)
}

func skipAny(text string, at int, set string) int {
	return len(text) - len(strings.TrimLeft(text[at:], set))
}

func endOfOrigin(text string, at int, origin string) int {
	for word := range strings.FieldsFuncSeq(origin, func(r rune) bool { return strings.ContainsRune(yamlSpace, r) }) {
		for i := range len(word) {
			if at = skipAny(text, at, yamlSpace); at == len(text) || text[at] != word[i] {
				return -1
			}
			at++
		}
	}
	return at
}

func endOfQuotes(text string, start int) int {
	if start == len(text) || text[start] != '"' && text[start] != '\'' {
		return -1
	}
	mark := text[start]
	for at := start + 1; at < len(text); at++ {
		switch {
		case mark == '"' && text[at] == '\\', mark == '\'' && strings.HasPrefix(text[at:], "''"):
			at++
		case text[at] == mark:
			return at + 1
		}
	}
	return -1
}

// cover extends s over tk, unless the parser made that up.
func (f *spotter) cover(s *spot, tk *token.Token) {
	if e, ok := f.extents[tk]; ok {
		s.include(e)
	}
}

func (s *spot) include(e extent) {
	if s.start == s.end {
		s.extent, s.body = e, e.start
	}
	s.start, s.end = min(s.start, e.start), max(s.end, e.end)
}

func (f *spotter) spot(source ast.Node, lead extent, inFlow bool) *spot {
	s := &spot{extent: extent{lead.end, lead.end}, body: lead.end, lead: lead, inFlow: inFlow}
	switch source := source.(type) {
	case nil:
		s.empty = true
	case *ast.NullNode:
		s.empty = true
		f.cover(s, source.Token)
	case *ast.AnchorNode:
		s = f.marked(source.Value, lead, inFlow, source.Start, source.Name.GetToken())
		f.anchors[source.Name.GetToken().Value] = s
	case *ast.TagNode:
		s = f.marked(source.Value, lead, inFlow, source.Start, source.Start)
	case *ast.AliasNode:
		target := f.anchors[source.Value.GetToken().Value]
		s.kind, s.alias, s.empty = scalarNode, true, target == nil || target.empty
		f.cover(s, source.Start)
		f.cover(s, source.Value.GetToken())
	case *ast.LiteralNode:
		s.kind = scalarNode
		f.cover(s, source.Start)
		f.cover(s, source.Value.Token)
	case *ast.SequenceNode:
		f.list(s, source)
	case *ast.MappingNode:
		if s.flow = source.IsFlowStyle; s.flow {
			f.cover(s, source.Start)
			f.cover(s, source.End)
		}
		f.mapping(s, source.Values)
	case *ast.MappingValueNode:
		f.mapping(s, []*ast.MappingValueNode{source})
	case *ast.MappingKeyNode:
		s = f.marked(source.Value, lead, inFlow, source.Start, source.Start)
	default:
		s.kind = scalarNode
		f.cover(s, source.GetToken())
	}
	return s
}

// marked returns the spot of a value that the tokens from first to last precede.
func (f *spotter) marked(value ast.Node, lead extent, inFlow bool, first, last *token.Token) *spot {
	s := f.spot(value, extent{lead.start, f.extents[last].end}, inFlow)
	s.start, s.lead = f.extents[first].start, lead
	return s
}

func (f *spotter) list(s *spot, source *ast.SequenceNode) {
	s.kind, s.flow, s.empty = listNode, source.IsFlowStyle, true
	f.cover(s, source.Start)
	f.cover(s, source.End)
	for i, value := range source.Values {
		lead := extent{s.start, s.start}
		if !s.flow && i < len(source.Entries) {
			lead = f.extents[source.Entries[i].Start]
		}
		item := f.spot(value, lead, s.flow || s.inFlow)
		if s.flow {
			item.lead = extent{item.start, item.start}
		}
		s.adopt(item)
		s.empty = s.empty && item.empty
	}
}

func (f *spotter) mapping(s *spot, pairs []*ast.MappingValueNode) {
	s.kind, s.empty = mapNode, len(pairs) == 0
	for _, pair := range pairs {
		name := f.spot(pair.Key, extent{}, s.inFlow)
		if pair.Start != nil && pair.Start.Type == token.MappingValueType {
			f.cover(name, pair.Start)
		}
		value := f.spot(pair.Value, name.extent, s.flow || s.inFlow)
		if key, err := (&treeBuilder{anchors: map[string]*node{}}).build(pair.Key, 1, 0); err == nil {
			value.key = key.text // << and an alias get none, and no trail names them
		}
		s.adopt(value)
	}
}

func (s *spot) adopt(child *spot) {
	s.children = append(s.children, child)
	s.include(extent{child.lead.start, child.end})
}
