package shard

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// A Set holds shards' numbers, as runs in order.
type Set []Run

// A Run is the numbers from First to Last.
type Run struct{ First, Last int }

const beyond = math.MaxInt32

func All() Set { return Set{{0, beyond}} }

// Of returns the shards whose numbers are in s. shards must be in order.
func (s Set) Of(shards []Shard) (found []Shard) {
	for _, run := range s {
		i, _ := slices.BinarySearchFunc(shards, run.First, func(s Shard, number int) int { return cmp.Compare(s.Number, number) })
		for ; i < len(shards) && shards[i].Number <= run.Last; i++ {
			found = append(found, shards[i])
		}
	}
	return found
}

// Union puts runs in order, and joins those that overlap.
func Union(runs []Run) (s Set) {
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Compare(a.First, b.First) })
	for _, r := range runs {
		if last := len(s) - 1; last >= 0 && r.First <= s[last].Last {
			s[last].Last = max(s[last].Last, r.Last)
		} else if r.First <= r.Last {
			s = append(s, r)
		}
	}
	return s
}

// And returns the numbers in both.
func (s Set) And(other Set) (both Set) {
	for len(s) > 0 && len(other) > 0 {
		if r := (Run{max(s[0].First, other[0].First), min(s[0].Last, other[0].Last)}); r.First <= r.Last {
			both = append(both, r)
		}
		if s[0].Last < other[0].Last {
			s = s[1:]
		} else {
			other = other[1:]
		}
	}
	return both
}

// Matching returns the shards that can hold a key for which "key operator v" is true. If in doubt, it returns all.
func (k *Key) Matching(operator string, v Value, mode scan.Mode, server Weigher) Set {
	switch {
	case v.Kind == Null && operator != "<=>":
		return nil
	case operator == "=" || operator == "<=>":
		if number, err := k.Place(v, Compared, mode, server); err == nil {
			return Set{{number, number}}
		}
	case !k.Hashed() && (operator[0] == '<' || operator[0] == '>') && operator != "<>":
		number, ok := k.bound(operator, v, server)
		if ok && operator[0] == '<' {
			return Union([]Run{{0, number}})
		}
		if ok {
			return Set{{max(number, 0), beyond}}
		}
	}
	return All()
}

// bound returns the last shard for an upper bound, or the first for a lower.
func (k *Key) bound(operator string, v Value, server Weigher) (int, bool) {
	if k.Dated() {
		at, ok := k.moment(v, server)
		if operator == "<" {
			at = at.Add(-time.Nanosecond)
		}
		return k.period(at), ok
	}
	n, ok := integerOf(v)
	if n.negative && n.magnitude > 0 {
		return -1, ok
	}
	// Rounding moved the bound by less than one, so it passed no key.
	if operator == "<" && n.magnitude > 0 && !slices.Contains(v.Data, '.') {
		n.magnitude--
	}
	return int(min(n.magnitude/uint64(k.Width), beyond)), ok
}

// HasOtherPeriods reports whether a set of a dated table's numbers has a period besides those of some shards, which
// must be in order.
func (r *Rule) HasOtherPeriods(s Set, shards []Shard) bool {
	for _, run := range s {
		found := Set{run}.Of(shards)
		if run.First == 0 || run.Last == beyond {
			return true
		}
		// Not every number is a period: a year has no month 13.
		for number := run.First; number <= run.Last; number++ {
			if len(found) > 0 && found[0].Number == number {
				found = found[1:]
			} else if _, err := time.Parse(r.DateLayout(), strconv.Itoa(number)); err == nil {
				return true
			}
		}
	}
	return false
}
