package plan

import (
	"github.com/carpooldb/carpool/internal/mysql/shard"
	"github.com/carpooldb/carpool/internal/mysql/syntax"
)

// A test is a condition as far as it concerns a shard key. With no operator, it can hold on any shard.
type test struct {
	operator string // AND, OR, or a comparison of the key with value
	value    Operand
	parts    []*test
}

var mirrored = map[string]string{"=": "=", "<=>": "<=>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

func (a *analysis) test(e *syntax.Expr, ref int) *test {
	isKey := func(e *syntax.Expr) bool { return a.columns[e] == resolved{ref, a.Refs[ref].Key.Column} }
	compare := func(operator string, value *syntax.Expr) *test {
		if o := a.operand(value.Span); o.Valid() && value.Kind == syntax.Literal && mirrored[operator] != "" {
			return &test{operator: operator, value: o}
		}
		return &test{}
	}
	t := &test{}
	switch {
	case e.Negated:
	case e.Kind == syntax.And || e.Kind == syntax.Or:
		t.operator = map[syntax.ExprKind]string{syntax.And: "AND", syntax.Or: "OR"}[e.Kind]
		for _, arg := range e.Args {
			t.parts = append(t.parts, a.test(arg, ref))
		}
	case e.Kind == syntax.Compare && isKey(e.Args[0]):
		return compare(e.Name, e.Args[1])
	case e.Kind == syntax.Compare && isKey(e.Args[1]):
		return compare(mirrored[e.Name], e.Args[0])
	case e.Kind == syntax.Between && isKey(e.Args[0]):
		return &test{operator: "BETWEEN", parts: []*test{compare(">=", e.Args[1]), compare("<=", e.Args[2])}}
	case e.Kind == syntax.In && isKey(e.Args[0]):
		t.operator = "IN"
		for _, arg := range e.Args[1:] {
			t.parts = append(t.parts, compare("=", arg))
		}
	}
	return t
}

func (t *test) shards(key *shard.Key, a *Args, server shard.Weigher) shard.Set {
	if (t.operator == "IN" || t.operator == "BETWEEN") && t.comparesAsDouble(a) {
		return shard.All()
	}
	switch t.operator {
	case "":
		return shard.All()
	case "AND", "BETWEEN":
		set := shard.All()
		for _, part := range t.parts {
			set = set.And(part.shards(key, a, server))
		}
		return set
	case "OR", "IN":
		var runs []shard.Run
		for _, part := range t.parts {
			runs = append(runs, part.shards(key, a, server)...)
		}
		return shard.Merged(runs)
	}
	return key.Matching(t.operator, a.Value(t.value), a.Mode, server)
}

// comparesAsDouble reports a list of mixed types, in which a server may find a long number equal to its neighbours, or compare dates as text.
func (t *test) comparesAsDouble(a *Args) bool {
	const exactDigits = 15
	kind, mixed, long := shard.Null, false, false
	for _, part := range t.parts {
		v := a.Value(part.value)
		if v.Kind == shard.Null {
			continue
		}
		mixed, kind = mixed || kind != shard.Null && v.Kind != kind, v.Kind
		long = long || len(v.Data) > exactDigits || v.Kind == shard.Unknown
	}
	return mixed && (long || t.operator == "BETWEEN")
}

// Prune returns, for each ref with a key, the shards that can hold the rows that one run needs.
func (s *Spread) Prune(a *Args, server shard.Weigher) []shard.Set {
	sets := make([]shard.Set, len(s.Refs))
	for i, ref := range s.Refs {
		if ref.Key != nil {
			sets[i] = (&test{operator: "AND", parts: ref.prune}).shards(ref.Key, a, server)
		}
	}
	for range len(s.Refs) - 1 {
		for i, ref := range s.Refs {
			for _, link := range ref.Links {
				if link.Alike {
					sets[i] = sets[i].And(sets[link.Other])
				}
			}
		}
	}
	return sets
}
