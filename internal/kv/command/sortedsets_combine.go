package command

import (
	"cmp"
	"math"
	"slices"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/value"
)

// A sortedOperation makes one sorted set of several.
type sortedOperation uint8

const (
	sortedUnion sortedOperation = iota
	sortedInter
	sortedDiff
)

// A sortedSource is an operand: a sorted set, or a plain set whose scores are all 1.
type sortedSource struct {
	sorted *value.SortedSet
	plain  *value.Set
	weight float64
}

func (s sortedSource) length() int {
	if s.plain != nil {
		return s.plain.Len()
	}
	return s.sorted.Len()
}

// weighted applies the weight. The conversion forces rounding, so that no processor
// fuses the product with a later sum and gets a different score when it replays the log.
func (s sortedSource) weighted(score float64) float64 { return float64(score * s.weight) }

func (s sortedSource) score(member []byte) (float64, bool) {
	if s.plain != nil {
		return s.weight, s.plain.Has(member)
	}
	score, found := s.sorted.Score(member)
	return s.weighted(score), found
}

func (s sortedSource) all(yield func(member []byte, score float64) bool) {
	if s.plain != nil {
		s.plain.All()(func(member []byte) bool { return yield(member, s.weight) })
		return
	}
	s.sorted.All()(func(member []byte, score float64) bool { return yield(member, scoreOrZero(s.weighted(score))) })
}

func scoreOrZero(score float64) float64 {
	if math.IsNaN(score) {
		return 0
	}
	return score
}

func sumOfScores(total, score float64) float64 { return scoreOrZero(total + score) }

// lowerScore and higherScore ignore a NaN score, which the built-in min and max would return.
func lowerScore(lowest, score float64) float64 {
	if score < lowest {
		return score
	}
	return lowest
}

func higherScore(highest, score float64) float64 { return -lowerScore(-highest, -score) }

// A sortedCombination is the parsed arguments of ZUNION, ZINTER, ZDIFF or one of their variants.
type sortedCombination struct {
	operation      sortedOperation
	stores, counts bool

	sources    []sortedSource
	aggregate  func(soFar, score float64) float64
	withScores bool
	limit      int64
}

// read parses the arguments from numkeys on, which is at index at. Like Redis, it checks the keys' types before the options.
func (s *sortedCombination) read(c *Call, at int) error {
	keys, err := c.intArg(at)
	switch {
	case err != nil:
		return err
	case keys < 1:
		return errorf("at least 1 input key is needed for '%s' command", c.cmd.name)
	case keys >= int64(len(c.args)-at):
		return errSyntax
	}
	options := at + 1 + int(keys)
	for _, key := range c.args[at+1 : options] {
		source := sortedSource{sorted: noSortedSet, weight: 1}
		item, found := c.get(key)
		switch o := item.Object.(type) {
		case *value.SortedSet:
			source.sorted = o
		case *value.Set:
			source.plain = o
		default:
			if found {
				return errWrongType
			}
		}
		s.sources = append(s.sources, source)
	}
	err = s.readOptions(c, options)
	if s.operation != sortedDiff {
		// The order of addition changes a sum's last digits. Redis goes from the smallest set up, for a union too.
		slices.SortStableFunc(s.sources, func(a, b sortedSource) int { return cmp.Compare(a.length(), b.length()) })
	}
	return err
}

func (s *sortedCombination) readOptions(c *Call, first int) (err error) {
	s.aggregate = sumOfScores
	weighs := s.operation != sortedDiff && !s.counts
	for i := first; i < len(c.args) && err == nil; i++ {
		switch {
		case weighs && c.is(i, "weights") && i+len(s.sources) < len(c.args):
			for j := range s.sources {
				i++
				s.sources[j].weight, err = c.floatArg(i)
				if err != nil {
					return errorf("weight value is not a float")
				}
			}
		case weighs && c.is(i, "aggregate"):
			i++
			switch {
			case c.is(i, "sum"):
				s.aggregate = sumOfScores
			case c.is(i, "min"):
				s.aggregate = lowerScore
			case c.is(i, "max"):
				s.aggregate = higherScore
			default:
				err = errSyntax
			}
		case !s.stores && !s.counts && c.is(i, "withscores"):
			s.withScores = true
		case s.counts && c.is(i, "limit") && i+1 < len(c.args):
			i++
			s.limit, err = c.rangeArg(i, 0, math.MaxInt64, resp.Error("ERR LIMIT can't be negative"))
		default:
			err = errSyntax
		}
	}
	return err
}

// filtered yields the members of the first source that belong to the intersection or the difference.
func (s *sortedCombination) filtered(yield func(member []byte, score float64) bool) {
	s.sources[0].all(func(member []byte, total float64) bool {
		for _, other := range s.sources[1:] {
			score, found := other.score(member)
			if found != (s.operation == sortedInter) {
				return true
			} else if found {
				total = s.aggregate(total, score)
			}
		}
		return yield(member, total)
	})
}

func (s *sortedCombination) result() *value.SortedSet {
	result := value.NewSortedSet()
	if s.operation != sortedUnion {
		for member, score := range s.filtered {
			result.Set(member, score)
		}
		return result
	}
	for _, source := range s.sources {
		for member, score := range source.all {
			if soFar, found := result.Score(member); found {
				score = s.aggregate(soFar, score)
			}
			result.Set(member, score)
		}
	}
	return result
}

func (operation sortedOperation) reply(c *Call) error {
	s := sortedCombination{operation: operation}
	if err := s.read(c, 1); err != nil {
		return err
	}
	result := s.result()
	c.scoredRange(result, 0, result.Len(), false, s.withScores)
	return nil
}

func (operation sortedOperation) store(c *Call) error {
	s := sortedCombination{operation: operation, stores: true}
	if err := s.read(c, 2); err != nil {
		return err
	}
	result := s.result()
	c.Int(result.Len())
	c.storeResult(c.args[1], result, sortedSetEvents, c.cmd.name)
	return nil
}

func zintercard(c *Call) error {
	s := sortedCombination{operation: sortedInter, counts: true}
	if err := s.read(c, 1); err != nil {
		return err
	}
	var count int64
	for range s.filtered {
		count++
		if count == s.limit {
			break
		}
	}
	c.Int64(count)
	return nil
}
