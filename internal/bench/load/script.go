package load

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

const (
	maxStatement = 1 << 20
	maxParams    = 1000
	maxText      = 64 << 10
)

// A statement is SQL around values that are made for each request.
type statement struct {
	// parts has, for each table, the text before each value and after the last.
	parts  [][]string
	params []param
	verb   string
	// control is BEGIN, COMMIT or ROLLBACK if the statement means just that.
	control string
	// looksUp is set if the reply must be one row, which has the key's stamp if carpool bench made the table.
	looksUp bool
}

type paramKind uint8

const (
	newKey   paramKind = iota
	nearKey            // low more than the latest key
	integer            // from low to high
	letters            // low of them
	rowValue           // for the column c of the latest key
)

type param struct {
	kind      paramKind
	low, high int64
}

// A value is a number, or else a text that is not nil.
type value struct {
	number int64
	text   []byte
}

var placeholder = regexp.MustCompile(`^\{(?:(table|key|row)|key\+(\d+)|int:(-?\d+)\.\.(-?\d+)|text:(\d+))\}`)

// parseStatement splits a statement at its placeholders. Braces in quotes and comments are left as they are.
func parseStatement(sql string, tables []string) (*statement, error) {
	if len(sql) > maxStatement {
		return nil, fmt.Errorf("it is longer than %d bytes", maxStatement)
	}
	first, rest := scan.Split([]byte(sql), scan.Mode{})
	if len(strings.TrimSpace(string(rest))) > 0 {
		return nil, errors.New("it is several statements; give each a --query of its own")
	}
	sql = string(first)
	const tableMark = "\x00"
	s := &statement{}
	parts, copied := []string{""}, 0
	for lexer := scan.NewLexer(first, scan.Mode{}); ; {
		token := lexer.Next()
		switch text := sql[token.Start:token.End]; {
		case token.Kind == scan.End && s.verb == "":
			return nil, errors.New("it is empty")
		case token.Kind == scan.End:
			parts[len(parts)-1] += sql[copied:]
			for _, table := range tables {
				s.parts = append(s.parts, slices.Clone(parts))
				for i, part := range parts {
					s.parts[len(s.parts)-1][i] = strings.ReplaceAll(part, tableMark, table)
				}
			}
			return s, nil
		case token.Kind == scan.Unclosed || strings.Contains(text, tableMark):
			return nil, errors.New("a quote or a comment does not end, or it has a zero byte")
		case token.Kind == scan.Param || len(s.params) > maxParams:
			return nil, fmt.Errorf("in place of ?, write up to %d of {key}, {key+N}, {int:LOW..HIGH} and {text:LENGTH}", maxParams)
		case token.Kind == scan.String && placeholder.MatchString(text[max(strings.IndexByte(text, '{'), 0):]):
			return nil, fmt.Errorf("%.40s would be sent as it is; write no quotes, or use CONCAT", text)
		case token.Kind == scan.Word && s.verb == "":
			s.verb = strings.ToUpper(text)
		case text == "{":
			match := placeholder.FindStringSubmatch(sql[token.Start:])
			if match == nil {
				return nil, fmt.Errorf("%.20q is not one of {key}, {key+N}, {int:LOW..HIGH}, {text:LENGTH} and {table}", sql[token.Start:])
			}
			parts[len(parts)-1] += sql[copied:token.Start]
			copied = int(token.Start) + len(match[0])
			if match[1] == "table" {
				parts[len(parts)-1] += tableMark
			} else if p, err := parseParam(match); err != nil {
				return nil, err
			} else {
				s.params = append(s.params, p)
				parts = append(parts, "")
			}
		}
	}
}

func parseParam(match []string) (p param, err error) {
	number := func(text string) int64 {
		n, tooLarge := strconv.ParseInt(text, 10, 62) // so that a range's width fits too
		if tooLarge != nil {
			err = fmt.Errorf("%.40s is too large", text)
		}
		return n
	}
	switch {
	case match[1] == "row":
		p.kind = rowValue
	case match[2] != "":
		p = param{kind: nearKey, low: number(match[2])}
	case match[3] != "":
		p = param{integer, number(match[3]), number(match[4])}
	case match[5] != "":
		p = param{letters, number(match[5]), maxText}
	}
	if err == nil && (p.kind == integer || p.kind == letters) && p.low > p.high {
		return p, fmt.Errorf("in %s, %d is more than %d", match[0], p.low, p.high)
	}
	return p, err
}

func (s *statement) withPlaceholders(table int) string { return strings.Join(s.parts[table], "?") }

// appendText needs no escapes, since generated text is letters, digits and dashes.
func (s *statement) appendText(dst []byte, table int, values []value) []byte {
	parts := s.parts[table]
	for i, v := range values {
		dst = append(dst, parts[i]...)
		if v.text != nil {
			dst = append(append(append(dst, '\''), v.text...), '\'')
		} else {
			dst = strconv.AppendInt(dst, v.number, 10)
		}
	}
	return append(dst, parts[len(values)]...)
}

// A generator makes one client's values.
type generator struct {
	random  *rand.Rand
	draw    func() int64
	key     int64
	values  []value
	scratch []byte
}

func newGenerator(keys Keys, random *rand.Rand) *generator {
	return &generator{random: random, draw: keys.chooser(random), key: 1, scratch: []byte{}}
}

// next returns the values for s, which are valid until the next call.
func (g *generator) next(s *statement) []value {
	g.values, g.scratch = g.values[:0], g.scratch[:0]
	for _, p := range s.params {
		v := value{}
		from := len(g.scratch)
		switch p.kind {
		case newKey:
			g.key = g.draw()
			v.number = g.key
		case nearKey:
			v.number = g.key + p.low
		case integer:
			v.number = p.low + g.random.Int64N(p.high-p.low+1)
		case letters:
			for range p.low {
				g.scratch = append(g.scratch, 'a'+byte(g.random.IntN(26)))
			}
			v.text = g.scratch[from:]
		case rowValue:
			const groups = 10 // as sysbench has
			for g.scratch = appendStamp(g.scratch, g.key); len(g.scratch)-from < groups*stampSize; {
				g.scratch = appendStamp(append(g.scratch, '-'), g.random.Int64())
			}
			v.text = g.scratch[from:]
		}
		g.values = append(g.values, v)
	}
	return g.values
}
