package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A test is a condition as far as it concerns a shard key. A nil one can hold on any shard.
type test struct {
	operator string // AND or OR of parts, or else what compares the key with values
	parts    []*test
	values   []Operand
}

var mirrored = map[string]string{"=": "=", "<=>": "<=>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

// addTest prunes a ref by a condition that all its rows meet. outermost is set in the statement's own WHERE.
func (a *analysis) addTest(i int, e *syntax.Expr, outermost bool) {
	t, ref := a.test(e, i), a.Refs[i]
	if t == nil {
		return
	}
	ref.prune = append(ref.prune, t)
	if outermost && e.Kind == syntax.In {
		a.addKeyList(ref.Key, t.values, syntax.Span{From: e.Args[1].From, To: e.Args[len(e.Args)-1].To})
	}
}

func (a *analysis) test(e *syntax.Expr, ref int) *test {
	isKey := func(e *syntax.Expr) bool { return a.columns[e] == resolved{ref, a.Refs[ref].Key.Column} }
	switch {
	case e.Negated:
	case e.Kind == syntax.And, e.Kind == syntax.Or:
		return a.compoundTest(e, ref)
	case e.Kind == syntax.Compare && mirrored[e.Name] != "" && isKey(e.Args[0]):
		return a.comparison(e.Name, e.Args[1])
	case e.Kind == syntax.Compare && mirrored[e.Name] != "" && isKey(e.Args[1]):
		return a.comparison(mirrored[e.Name], e.Args[0])
	case e.Kind == syntax.Between && isKey(e.Args[0]):
		return a.comparison("BETWEEN", e.Args[1:]...)
	case e.Kind == syntax.In && isKey(e.Args[0]):
		return a.comparison("IN", e.Args[1:]...)
	}
	return nil
}

func (a *analysis) compoundTest(e *syntax.Expr, ref int) *test {
	t := &test{operator: "AND"}
	if e.Kind == syntax.Or {
		t.operator = "OR"
	}
	for _, arg := range e.Args {
		if part := a.test(arg, ref); part != nil {
			t.parts = append(t.parts, part)
		} else if e.Kind == syntax.Or {
			return nil
		}
	}
	return t
}

func (a *analysis) comparison(operator string, values ...*syntax.Expr) *test {
	t := &test{operator: operator, values: make([]Operand, len(values))}
	for i, value := range values {
		if t.values[i] = a.operand(value.Span); !t.values[i].Valid() || value.Kind != syntax.Literal {
			return nil
		}
	}
	return t
}

func (t *test) shards(key *shard.Key, a *Args, server shard.Weigher) shard.Set {
	matching := func(operator string, o Operand) shard.Set { return key.Matching(operator, a.Value(o), a.Mode, server) }
	switch {
	case t.comparesAsDouble(a):
		return shard.All()
	case t.operator == "BETWEEN":
		return matching(">=", t.values[0]).And(matching("<=", t.values[1]))
	case t.operator == "AND":
		set := shard.All()
		for _, part := range t.parts {
			set = set.And(part.shards(key, a, server))
		}
		return set
	case t.operator == "OR", t.operator == "IN":
		runs := make([]shard.Run, 0, len(t.parts)+len(t.values))
		for _, part := range t.parts {
			runs = append(runs, part.shards(key, a, server)...)
		}
		for _, o := range t.values {
			runs = append(runs, matching("=", o)...)
		}
		return shard.Merged(runs)
	}
	return matching(t.operator, t.values[0])
}

// A DOUBLE tells apart all numbers of so many digits.
const exactDigits = 15

// comparesAsDouble reports a list of mixed types, in which a server may find a long number equal to its neighbours, or compare dates as text.
func (t *test) comparesAsDouble(a *Args) bool {
	kind, mixed, long := shard.Null, false, false
	for _, o := range t.values {
		v := a.Value(o)
		if v.Kind == shard.Null {
			continue
		}
		mixed, kind = mixed || kind != shard.Null && v.Kind != kind, v.Kind
		long = long || len(v.Data) > exactDigits || v.Kind == shard.Unknown
	}
	return mixed && (long || t.operator == "BETWEEN")
}

// Prune returns, for each ref with a key, the shards that can hold the rows that one run needs.
func (s *ShardRoute) Prune(a *Args, server shard.Weigher) []shard.Set {
	sets := make([]shard.Set, len(s.Refs))
	for i, ref := range s.Refs {
		if ref.Key != nil {
			sets[i] = (&test{operator: "AND", parts: ref.prune}).shards(ref.Key, a, server)
		}
	}
	for shrank := true; shrank; {
		shrank = false
		for i, ref := range s.Refs {
			for _, link := range ref.Links {
				if !link.Alike {
					continue
				}
				if both := sets[i].And(sets[link.Other]); !slices.Equal(both, sets[i]) {
					sets[i], shrank = both, true
				}
			}
		}
	}
	return sets
}
