package command

import (
	"slices"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

type lcsOptions struct {
	onlyLength, positions, withLengths bool
	shortest                           int64
}

// An lcsMatch is a run of bytes that both strings contain, with the index of its last byte in each.
type lcsMatch struct{ endA, endB, length int }

func (c *Call) lcsOptions() (o lcsOptions, err error) {
	for i := 3; i < len(c.args) && err == nil; i++ {
		switch {
		case c.is(i, "len"):
			o.onlyLength = true
		case c.is(i, "idx"):
			o.positions = true
		case c.is(i, "withmatchlen"):
			o.withLengths = true
		case c.is(i, "minmatchlen") && i+1 < len(c.args):
			i++
			o.shortest, err = c.intArg(i)
		default:
			err = errSyntax
		}
	}
	if err == nil && o.onlyLength && o.positions {
		err = errorf("If you want both the length and indexes, please just use IDX.")
	}
	return o, err
}

func lcs(c *Call) error {
	a, _, errA := c.getString(c.args[1])
	b, _, errB := c.getString(c.args[2])
	if errA != nil || errB != nil {
		return errorf("The specified keys must contain string values")
	}
	o, err := c.lcsOptions()
	if err != nil {
		return err
	}
	if (len(a)+1)*(len(b)+1) > resp.MaxBulk/4 {
		return errorf("Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")
	}
	common, runs := longestCommon(a, b)
	switch {
	case o.onlyLength:
		c.Int(len(common))
	case o.positions:
		runs = slices.DeleteFunc(runs, func(m lcsMatch) bool { return int64(m.length) < o.shortest })
		c.write(replyMap{"matches", arrayOf(c, runs, o.describe), "len", len(common)})
	default:
		c.Bulk(common)
	}
	return nil
}

func (o lcsOptions) describe(m lcsMatch) replyArray {
	ranges := replyArray{replyArray{m.endA - m.length + 1, m.endA}, replyArray{m.endB - m.length + 1, m.endB}}
	if o.withLengths {
		return append(ranges, m.length)
	}
	return ranges
}

// longestCommon finds the longest common subsequence and its runs, last run first. It fills
// a table with the length for every pair of prefixes, and then walks back through the table.
func longestCommon(a, b []byte) (common []byte, runs []lcsMatch) {
	width := len(b) + 1
	lengths := make([]uint32, (len(a)+1)*width)
	for i, x := range a {
		above, row := lengths[i*width:], lengths[(i+1)*width:]
		for j, y := range b {
			if x == y {
				row[j+1] = above[j] + 1
			} else {
				row[j+1] = max(above[j+1], row[j])
			}
		}
	}
	inRun := false
	for i, j := len(a), len(b); i > 0 && j > 0; {
		equal := a[i-1] == b[j-1]
		switch {
		case equal:
			i, j = i-1, j-1
			if !inRun {
				runs = append(runs, lcsMatch{endA: i, endB: j})
			}
			common = append(common, a[i])
			runs[len(runs)-1].length++
		case lengths[(i-1)*width+j] > lengths[i*width+j-1]:
			i--
		default:
			j--
		}
		inRun = equal
	}
	slices.Reverse(common)
	return common, runs
}
