package value

import (
	"bytes"
	"slices"
)

// A node splits when it reaches maxRanked, and joins a neighbour when it falls below minRanked.
const (
	maxRanked = 64
	minRanked = maxRanked / 4
)

// A ranked repeats its element's score, so that a search follows the pointer only to break a tie.
type ranked struct {
	score   float64
	element *scored
}

func (r ranked) before(other ranked) bool {
	return r.score < other.score || r.score == other.score && bytes.Compare(r.element.member, other.element.member) < 0
}

// A rankNode is a B+ tree that counts what is under each branch. The zero one is empty.
type rankNode struct {
	// entries are a leaf's own, or else the first under each branch.
	entries  []ranked
	branches []rankBranch
}

type rankBranch struct {
	node *rankNode
	size int
}

func (n *rankNode) branch() rankBranch {
	if n.branches == nil {
		return rankBranch{n, len(n.entries)}
	}
	return rankBranch{n, sizeOfBranches(n.branches)}
}

func sizeOfBranches(branches []rankBranch) (size int) {
	for _, b := range branches {
		size += b.size
	}
	return size
}

// countWhile counts the entries for which a condition holds, which must all come before the rest.
func (n *rankNode) countWhile(holds func(ranked) bool) (count int) {
	for {
		low, high := 0, len(n.entries)
		for low < high {
			if middle := (low + high) >> 1; holds(n.entries[middle]) {
				low = middle + 1
			} else {
				high = middle
			}
		}
		if n.branches == nil || low == 0 {
			return count + low
		}
		count, n = count+sizeOfBranches(n.branches[:low-1]), n.branches[low-1].node
	}
}

// after counts the node's entries up to and including r.
func (n *rankNode) after(r ranked) int {
	low, high := 0, len(n.entries)
	for low < high {
		if middle := (low + high) >> 1; r.before(n.entries[middle]) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

// insert is for the root.
func (n *rankNode) insert(r ranked) {
	if n.insertBelow(r); len(n.entries) >= maxRanked {
		old := *n
		*n = rankNode{entries: []ranked{old.entries[0]}, branches: []rankBranch{{node: &old}}}
		n.split(0)
	}
}

func (n *rankNode) insertBelow(r ranked) {
	i := n.after(r)
	if n.branches == nil {
		n.entries = slices.Insert(n.entries, i, r)
		return
	}
	if i--; i < 0 {
		i, n.entries[0] = 0, r
	}
	b := &n.branches[i]
	b.size++
	if b.node.insertBelow(r); len(b.node.entries) >= maxRanked {
		n.split(i)
	}
}

// split copies both halves, as scores that only rise would leave the first one's room unused for good.
func (n *rankNode) split(i int) {
	left := n.branches[i].node
	half := len(left.entries) / 2
	right := &rankNode{entries: slices.Clone(left.entries[half:])}
	if left.entries = slices.Clone(left.entries[:half]); left.branches != nil {
		left.branches, right.branches = slices.Clone(left.branches[:half]), slices.Clone(left.branches[half:])
	}
	n.entries = slices.Insert(n.entries, i+1, right.entries[0])
	n.branches = slices.Replace(n.branches, i, i+1, left.branch(), right.branch())
}

// remove is for the root, which must have r.
func (n *rankNode) remove(r ranked) {
	if n.removeBelow(r); len(n.branches) == 1 {
		*n = *n.branches[0].node
	}
}

func (n *rankNode) removeBelow(r ranked) {
	i := n.after(r) - 1
	if n.branches == nil {
		n.entries = slices.Delete(n.entries, i, i+1)
		return
	}
	b := &n.branches[i]
	b.size--
	b.node.removeBelow(r)
	if n.entries[i] = b.node.entries[0]; len(b.node.entries) < minRanked {
		n.join(max(i-1, 0))
	}
}

// join moves the next branch into this one.
func (n *rankNode) join(i int) {
	left, right := n.branches[i].node, n.branches[i+1].node
	left.entries, left.branches = append(left.entries, right.entries...), append(left.branches, right.branches...)
	n.branches[i].size += n.branches[i+1].size
	n.entries, n.branches = slices.Delete(n.entries, i+1, i+2), slices.Delete(n.branches, i+1, i+2)
	if len(left.entries) >= maxRanked {
		n.split(i)
	}
}

// walk yields the ranks from one up to another, which count from this node's first, and reports whether to go on.
func (n *rankNode) walk(from, to int, reversed bool, yield func([]byte, float64) bool) bool {
	for from < to {
		rank := from
		if reversed {
			rank = to - 1
		}
		done := 1
		if n.branches != nil {
			i, start := 0, 0
			for ; start+n.branches[i].size <= rank; i++ {
				start += n.branches[i].size
			}
			low, high := max(from-start, 0), min(to-start, n.branches[i].size)
			if done = high - low; !n.branches[i].node.walk(low, high, reversed, yield) {
				return false
			}
		} else if r := n.entries[rank]; !yield(r.element.member, r.score) {
			return false
		}
		if reversed {
			to -= done
		} else {
			from += done
		}
	}
	return true
}
