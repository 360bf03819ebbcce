package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A keyCondition is the part of a condition that concerns a shard key. A nil one can hold on any shard.
type keyCondition struct {
	operator string // AND or OR of parts, or else the operator that compares the key with values
	parts    []*keyCondition
	values   []Operand
}

// mirrored gives, for each comparison that can prune, the operator that means the same with the sides swapped.
var mirrored = map[string]string{"=": "=", "<=>": "<=>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

// addKeyCondition notes a condition that all needed rows of ref i meet. outermost is set in the statement's own WHERE.
func (a *analysis) addKeyCondition(i int, e *syntax.Expr, outermost bool) {
	c := a.keyConditionOf(e, i)
	if c == nil {
		return
	}
	ref := a.route.Refs[i]
	ref.keyConditions = append(ref.keyConditions, c)
	if outermost && e.Kind == syntax.In {
		a.addKeyList(ref.Key, c.values, tokens(e.Args[1].From, e.Args[len(e.Args)-1].To))
	}
}

func (a *analysis) keyConditionOf(e *syntax.Expr, ref int) *keyCondition {
	isKey := func(e *syntax.Expr) bool { return a.columns[e] == columnRef{ref, a.route.Refs[ref].Key.Column} }
	switch {
	case e.Negated:
	case e.Kind == syntax.And, e.Kind == syntax.Or:
		return a.compoundCondition(e, ref)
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

// compoundCondition reads AND or OR. AND can leave out a part that says nothing of the key, but OR cannot.
func (a *analysis) compoundCondition(e *syntax.Expr, ref int) *keyCondition {
	c := &keyCondition{operator: "AND"}
	if e.Kind == syntax.Or {
		c.operator = "OR"
	}
	for _, arg := range e.Args {
		if part := a.keyConditionOf(arg, ref); part != nil {
			c.parts = append(c.parts, part)
		} else if e.Kind == syntax.Or {
			return nil
		}
	}
	return c
}

func (a *analysis) comparison(operator string, values ...*syntax.Expr) *keyCondition {
	c := &keyCondition{operator: operator, values: make([]Operand, len(values))}
	for i, value := range values {
		c.values[i] = a.operand(value.Span)
		if !c.values[i].Valid() || value.Kind != syntax.Literal {
			return nil
		}
	}
	return c
}

// shards returns the shards on which the condition can hold, given one run's values.
func (c *keyCondition) shards(key *shard.Key, a *Args, server shard.Weigher) shard.Set {
	matching := func(operator string, o Operand) shard.Set { return key.Matching(operator, a.Value(o), a.Mode, server) }
	switch {
	case c.comparesAsDouble(a):
		return shard.All()
	case c.operator == "BETWEEN":
		return matching(">=", c.values[0]).And(matching("<=", c.values[1]))
	case c.operator == "AND":
		set := shard.All()
		for _, part := range c.parts {
			set = set.And(part.shards(key, a, server))
		}
		return set
	case c.operator == "OR", c.operator == "IN":
		runs := make([]shard.Run, 0, len(c.parts)+len(c.values))
		for _, part := range c.parts {
			runs = append(runs, part.shards(key, a, server)...)
		}
		for _, o := range c.values {
			runs = append(runs, matching("=", o)...)
		}
		return shard.Union(runs)
	}
	return matching(c.operator, c.values[0])
}

// A DOUBLE tells apart all integers with up to this many digits.
const exactDigits = 15

// comparesAsDouble reports whether the values have mixed types in a way that prevents pruning. A server may then
// compare them as DOUBLE, so that a long number equals its neighbours, or compare the dates of BETWEEN as text.
func (c *keyCondition) comparesAsDouble(a *Args) bool {
	kind := shard.Null
	var mixed, long bool
	for _, o := range c.values {
		v := a.Value(o)
		if v.Kind == shard.Null {
			continue
		}
		mixed = mixed || kind != shard.Null && v.Kind != kind
		kind = v.Kind
		long = long || len(v.Data) > exactDigits || v.Kind == shard.Unknown
	}
	return mixed && (long || c.operator == "BETWEEN")
}

// Prune returns, for each ref with a key, the shards that can hold the rows that one run needs.
func (s *ShardRoute) Prune(a *Args, server shard.Weigher) []shard.Set {
	sets := make([]shard.Set, len(s.Refs))
	for i, ref := range s.Refs {
		if ref.Key != nil {
			sets[i] = (&keyCondition{operator: "AND", parts: ref.keyConditions}).shards(ref.Key, a, server)
		}
	}
	// A ref that is joined to another by keys sharded alike needs only the shards that the other needs.
	for shrank := true; shrank; {
		shrank = false
		for i, ref := range s.Refs {
			for _, link := range ref.Links {
				if !link.Alike {
					continue
				}
				if both := sets[i].And(sets[link.Other]); !slices.Equal(both, sets[i]) {
					sets[i] = both
					shrank = true
				}
			}
		}
	}
	return sets
}
