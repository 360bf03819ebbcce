package schema

import (
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// An Object names a table or a routine.
type Object struct{ Database, Name string }

// A Reach is what some statements may change by themselves. Only their words are read, so it may be overstated.
type Reach struct {
	Writes, Calls []Object
	// Computed holds their text if they run SQL that they compute, and is otherwise empty.
	Computed string
	// Hidden is set if the proxy's account may not read them.
	Hidden bool
}

func (r Reach) with(other Reach) Reach {
	return Reach{
		Writes: append(r.Writes, other.Writes...), Calls: append(r.Calls, other.Calls...),
		Computed: r.Computed + other.Computed, Hidden: r.Hidden || other.Hidden,
	}
}

// ReachOf reads statements whose names are looked up in database.
func ReachOf(database string, body []byte, mode scan.Mode) Reach {
	reach := Reach{Hidden: len(body) == 0}
	var tokens []scan.Token
	l := scan.NewLexer(body, mode)
	for t := l.Next(); t.Kind != scan.End; t = l.Next() {
		tokens = append(tokens, t)
	}
	is := func(i int, words ...string) bool { return i >= 0 && i < len(tokens) && tokens[i].IsAny(body, words...) }

	// While the tables that a statement writes are being listed, listEnds has the words that can follow the list.
	var listEnds []string
	depth := 0 // of parentheses within the list
	for i, t := range tokens {
		switch {
		case is(i, ";") || depth == 0 && is(i, listEnds...):
			listEnds = nil
			depth = 0
		case is(i, "(") && listEnds != nil:
			depth++
		case is(i, ")") && depth > 0:
			depth--
		case !t.Kind.IsName() || is(i+1, "."):
		case is(i-1, "."):
			reach.note(Object{mode.Name(body, tokens[max(i-2, 0)]), mode.Name(body, t)}, listEnds != nil, is(i+1, "(") || is(i-3, "CALL"))
		case is(i, "PREPARE", "IMMEDIATE"):
			reach.Computed = strings.ToLower(string(body))
		case listEnds != nil:
			reach.note(Object{database, mode.Name(body, t)}, true, is(i+1, "("))
		case is(i, "INSERT", "REPLACE", "TRUNCATE", "CREATE", "ALTER", "DROP", "RENAME"):
			listEnds = []string{"(", "SELECT", "VALUES", "VALUE", "SET", "LIKE"}
		case is(i, "UPDATE", "DELETE") && !is(i-1, "FOR", "KEY", "ON"):
			listEnds = []string{"SET", "WHERE"}
		default:
			reach.note(Object{database, mode.Name(body, t)}, false, is(i+1, "(") || is(i-1, "CALL"))
		}
	}
	return reach
}

func (r *Reach) note(object Object, written, called bool) {
	if written {
		r.Writes = append(r.Writes, object)
	}
	if called {
		r.Calls = append(r.Calls, object)
	}
}

// reachOfView returns that of a write to a view, given its text as a server prints it.
func reachOfView(definition string) Reach {
	if definition == "" {
		return Reach{}
	}
	return ReachOf("", []byte("UPDATE "+definition), scan.Mode{})
}
