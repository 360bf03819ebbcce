package command

import (
	"math"
	"math/rand/v2"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/value"
)

var sortedSetCommands = []command{
	{name: "zadd", arity: -4, flags: writes | grows | fast, keys: firstArg, run: zadd},
	{name: "zincrby", arity: 4, flags: writes | grows | fast, keys: firstArg, run: zincrby},
	{name: "zrem", arity: -3, flags: writes | fast, keys: firstArg, run: zrem},
	{name: "zcard", arity: 2, flags: fast, keys: firstArg, run: replyLength[*value.SortedSet]},
	{name: "zscore", arity: 3, flags: fast, keys: firstArg, run: zscore},
	{name: "zmscore", arity: -3, flags: fast, keys: firstArg, run: zmscore},
	{name: "zrank", arity: -3, flags: fast, keys: firstArg, run: lowestFirst.zrank},
	{name: "zrevrank", arity: -3, flags: fast, keys: firstArg, run: highestFirst.zrank},
	{name: "zrandmember", arity: -2, keys: firstArg, run: zrandmember},
	{name: "zscan", arity: -3, keys: firstArg, run: zscan},

	{name: "zcount", arity: 4, flags: fast, keys: firstArg, run: byScore.zcount},
	{name: "zlexcount", arity: 4, flags: fast, keys: firstArg, run: byLex.zcount},
	{name: "zrange", arity: -4, keys: firstArg, run: sortedQuery{general: true}.zrange},
	{name: "zrevrange", arity: -4, keys: firstArg, run: sortedQuery{reversed: true}.zrange},
	{name: "zrangebyscore", arity: -4, keys: firstArg, run: sortedQuery{by: byScore}.zrange},
	{name: "zrevrangebyscore", arity: -4, keys: firstArg, run: sortedQuery{by: byScore, reversed: true}.zrange},
	{name: "zrangebylex", arity: -4, keys: firstArg, run: sortedQuery{by: byLex}.zrange},
	{name: "zrevrangebylex", arity: -4, keys: firstArg, run: sortedQuery{by: byLex, reversed: true}.zrange},
	{name: "zrangestore", arity: -5, flags: writes | grows, keys: firstTwo, run: zrangestore},
	{name: "zremrangebyrank", arity: 4, flags: writes, keys: firstArg, run: byRank.zremrange},
	{name: "zremrangebyscore", arity: 4, flags: writes, keys: firstArg, run: byScore.zremrange},
	{name: "zremrangebylex", arity: 4, flags: writes, keys: firstArg, run: byLex.zremrange},

	{name: "zpopmin", arity: -2, flags: writes | fast, keys: firstArg, run: lowestFirst.zpop},
	{name: "zpopmax", arity: -2, flags: writes | fast, keys: firstArg, run: highestFirst.zpop},
	{name: "bzpopmin", arity: -3, flags: writes | fast | blocks, keys: allButLast, run: lowestFirst.bzpop},
	{name: "bzpopmax", arity: -3, flags: writes | fast | blocks, keys: allButLast, run: highestFirst.bzpop},
	{name: "zmpop", arity: -4, flags: writes, keys: keySpec{}.andCounted(1), run: zmpop},
	{name: "bzmpop", arity: -5, flags: writes | blocks, keys: keySpec{}.andCounted(2), run: zmpop},

	{name: "zunion", arity: -3, keys: keySpec{}.andCounted(1), run: sortedUnion.reply},
	{name: "zinter", arity: -3, keys: keySpec{}.andCounted(1), run: sortedInter.reply},
	{name: "zdiff", arity: -3, keys: keySpec{}.andCounted(1), run: sortedDiff.reply},
	{name: "zunionstore", arity: -4, flags: writes | grows, keys: firstArg.andCounted(2), run: sortedUnion.store},
	{name: "zinterstore", arity: -4, flags: writes | grows, keys: firstArg.andCounted(2), run: sortedInter.store},
	{name: "zdiffstore", arity: -4, flags: writes | grows, keys: firstArg.andCounted(2), run: sortedDiff.store},
	{name: "zintercard", arity: -3, keys: keySpec{}.andCounted(1), run: zintercard},
}

// A sortedOrder is the end of a sorted set from which a command counts.
type sortedOrder bool

const (
	lowestFirst  sortedOrder = false
	highestFirst sortedOrder = true
)

func (c *Call) scoredMember(member []byte, score float64, withScores bool) {
	if withScores && c.V3 {
		c.Array(2)
	}
	c.Bulk(member)
	if withScores {
		c.Float(score)
	}
}

func (c *Call) scoredRange(z *value.SortedSet, from, to int, reversed, withScores bool) {
	c.pairArray(to-from, withScores)
	for member, score := range z.Range(from, to, reversed) {
		c.scoredMember(member, score, withScores)
	}
}

// zaddOptions are the options of ZADD, by their own names.
type zaddOptions struct {
	conditions
	ch, incr bool
}

// take sets the option that arg names, and reports false if arg is not an option.
func (o *zaddOptions) take(arg []byte) bool {
	return o.conditions.take(arg) || takeFlag(arg, "ch", &o.ch) || takeFlag(arg, "incr", &o.incr)
}

func zadd(c *Call) error    { return c.parseAndAddScores(zaddOptions{}) }
func zincrby(c *Call) error { return c.parseAndAddScores(zaddOptions{incr: true}) }

func (c *Call) parseAndAddScores(o zaddOptions) error {
	first := 2
	for first < len(c.args) && o.take(c.args[first]) {
		first++
	}
	switch rest := len(c.args) - first; {
	case rest == 0 || rest%2 != 0:
		return errSyntax
	case o.nx && o.xx:
		return errorf("XX and NX options at the same time are not compatible")
	case o.nx && (o.gt || o.lt) || o.gt && o.lt:
		return errorf("GT, LT, and/or NX options at the same time are not compatible")
	case o.incr && rest > 2:
		return errorf("INCR option supports a single increment-element pair")
	}
	scores := make([]float64, 0, 16)
	for i := first; i < len(c.args); i += 2 {
		score, err := c.floatArg(i)
		if err != nil {
			return err
		}
		scores = append(scores, score)
	}
	return c.addScores(o, scores, 2)
}

// addScores applies a parsed ZADD or GEOADD. The command ends with one group of stride
// arguments for each score, and the member is the last argument of its group.
func (c *Call) addScores(o zaddOptions, scores []float64, stride int) (err error) {
	key := c.args[1]
	var z *value.SortedSet
	if o.xx {
		z, err = c.sortedSet(key)
	} else {
		z, err = objectOrNew(c, key, value.NewSortedSet)
	}
	if err != nil {
		return err
	}
	added, updated := 0, 0
	event := "zadd"
	result, applied := 0.0, false
	for i, score := range scores {
		member := c.args[len(c.args)-1-(len(scores)-1-i)*stride]
		old, exists := z.Score(member)
		if exists && o.incr {
			score += old
		}
		switch {
		case exists && (o.nx || o.gt && score <= old || o.lt && score >= old) || !exists && o.xx:
			continue
		case math.IsNaN(score):
			return errorf("resulting score is not a number (NaN)")
		case !exists:
			z.Set(member, score)
			added++
		case score != old:
			z.Set(member, score)
			updated++
		}
		result, applied = score, true
	}
	switch {
	case o.incr && applied:
		event = "zincr"
		c.Float(result)
	case o.incr:
		c.Null()
	case o.ch:
		c.Int(added + updated)
	default:
		c.Int(added)
	}
	if added+updated > 0 {
		c.changed(key, sortedSetEvents, event)
	}
	return nil
}

func zrem(c *Call) error {
	z, err := c.sortedSet(c.args[1])
	c.changeEach(z.Remove, sortedSetEvents)
	return err
}

// replyScores looks up each member that follows the key, and calls found with its score, or else missing.
func (c *Call) replyScores(found func(score float64), missing func()) error {
	z, err := c.sortedSet(c.args[1])
	for _, member := range c.args[2:] {
		if score, ok := z.Score(member); ok {
			found(score)
		} else {
			missing()
		}
	}
	return err
}

func zscore(c *Call) error { return c.replyScores(c.Float, c.Null) }

func zmscore(c *Call) error {
	c.Array(len(c.args) - 2)
	return zscore(c)
}

func (order sortedOrder) zrank(c *Call) error {
	withScore := c.is(3, "withscore")
	switch {
	case len(c.args) > 4:
		return errArity(c.cmd)
	case len(c.args) == 4 && !withScore:
		return errSyntax
	}
	z, err := c.sortedSet(c.args[1])
	rank, found := z.Rank(c.args[2])
	if order == highestFirst {
		rank = z.Len() - 1 - rank
	}
	switch {
	case found && withScore:
		score, _ := z.Score(c.args[2])
		c.Array(2)
		c.Int(rank)
		c.Float(score)
	case found:
		c.Int(rank)
	case withScore:
		c.NullArray()
	default:
		c.Null()
	}
	return err
}

func zrandmember(c *Call) error {
	if len(c.args) > 2 {
		return zrandmembers(c)
	}
	z, err := c.sortedSet(c.args[1])
	if z.Len() == 0 {
		c.Null()
		return err
	}
	member, _ := z.At(rand.IntN(z.Len()))
	c.Bulk(member)
	return nil
}

func zrandmembers(c *Call) error {
	count, withScores, err := c.randomCountArgs("withscores")
	if err != nil {
		return err
	}
	z, err := c.sortedSet(c.args[1])
	switch {
	case z.Len() == 0 || count >= int64(z.Len()):
		c.scoredRange(z, 0, z.Len(), true, withScores)
	case count < 0:
		return c.scoredWithRepeats(z, -count, withScores)
	default:
		c.pairArray(int(count), withScores)
		// This is a partial Fisher-Yates shuffle of the ranks. Slot i holds the rank i+moved[i].
		moved := make(map[int]int, count)
		for i := range int(count) {
			j := i + rand.IntN(z.Len()-i)
			member, score := z.At(j + moved[j])
			moved[j] = i + moved[i] - j
			c.scoredMember(member, score, withScores)
		}
	}
	return err
}

// scoredWithRepeats replies with count random members that may repeat. The set's size does not bound that reply, so limits apply.
func (c *Call) scoredWithRepeats(z *value.SortedSet, count int64, withScores bool) error {
	if count > maxDraws {
		return errTooManyDraws
	}
	var spent budget
	measure := func() budget {
		return measureEach(int(count), func(int) int {
			member, _ := z.At(rand.IntN(z.Len()))
			return len(member)
		})
	}
	c.pairArray(int(count), withScores)
	for range count {
		member, score := z.At(rand.IntN(z.Len()))
		if err := c.spend(&spent, len(member), measure); err != nil {
			return err
		}
		c.scoredMember(member, score, withScores)
	}
	return nil
}

func zscan(c *Call) error { return scanEntries(c, scanScoresAsText, true) }

func scanScoresAsText(z *value.SortedSet, cursor uint64, count int, visit func(member, score []byte)) (next uint64) {
	var buf [40]byte
	return z.Scan(cursor, count, func(member []byte, score float64) { visit(member, resp.AppendFloat(buf[:0], score)) })
}
