package config

import (
	"slices"
	"strings"

	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"
)

func tokenize(source string) token.Tokens {
	return fillBlankItems(joinColons(lexer.Tokenize(maskReferences(source))))
}

// fillBlankItems gives a lone dash a null, or else the library takes the next key at its column for its item.
func fillBlankItems(tokens token.Tokens) (filled token.Tokens) {
	for i, tk := range tokens {
		if filled.Add(tk); tk.Type != token.SequenceEntryType {
			continue
		}
		next := slices.IndexFunc(tokens[i+1:], func(tk *token.Token) bool { return tk.Type != token.CommentType })
		if next < 0 {
			continue
		}
		if after := tokens[i+1+next]; after.Type != token.SequenceEntryType && after.Position.Line > tk.Position.Line && after.Position.Column == tk.Position.Column {
			at := *tk.Position
			at.Column += 2
			filled.Add(token.New("~", "", &at))
		}
	}
	return filled
}

// joinColons mends the library's reading of {a: [host:3306]}, where it takes the
// colon for a key's. In YAML one that no space follows is part of the text.
func joinColons(tokens token.Tokens) (joined token.Tokens) {
	plain := func(tk *token.Token) bool {
		return tk.Indicator == token.NotIndicator && tk.Type != token.InvalidType
	}
	var brackets []token.Type
	for i := 0; i < len(tokens); i++ {
		tk := tokens[i]
		switch tk.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets = append(brackets, tk.Type)
		case token.SequenceEndType, token.MappingEndType:
			brackets = brackets[:max(len(brackets)-1, 0)]
		default:
		}
		inList := len(brackets) > 0 && brackets[len(brackets)-1] == token.SequenceStartType
		if inList && plain(tk) && i+2 < len(tokens) && tokens[i+1].Type == token.MappingValueType {
			if rest := tokens[i+2]; plain(rest) && strings.HasPrefix(rest.Origin, rest.Value) {
				tk = token.String(tk.Value+":"+rest.Value, tk.Origin+":"+rest.Origin, tk.Position)
				i += 2
			}
		}
		joined.Add(tk)
	}
	return joined
}
