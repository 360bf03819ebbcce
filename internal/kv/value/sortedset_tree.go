package value

import (
	"bytes"
	"slices"
	"sort"
)

// A node splits when it reaches maxNodeEntries, and joins a neighbour when it falls below minNodeEntries.
const (
	maxNodeEntries = 64
	minNodeEntries = maxNodeEntries / 4
)

// A rankEntry repeats its element's score, so that a search follows the pointer only to break a tie.
type rankEntry struct {
	score   float64
	element *scoredMember
}

func (r rankEntry) before(other rankEntry) bool {
	return r.score < other.score || r.score == other.score && bytes.Compare(r.element.member, other.element.member) < 0
}

// A rankNode is a node of a B+ tree that counts the entries under each branch. The zero value is an empty tree.
type rankNode struct {
	// entries are a leaf's own entries. In an inner node, they are the first entry under each branch.
	entries  []rankEntry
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

// countWhile counts the entries for which holds is true. Those must all come before the others.
func (n *rankNode) countWhile(holds func(rankEntry) bool) (count int) {
	for {
		low := sort.Search(len(n.entries), func(i int) bool { return !holds(n.entries[i]) })
		if n.branches == nil || low == 0 {
			return count + low
		}
		count += sizeOfBranches(n.branches[:low-1])
		n = n.branches[low-1].node
	}
}

// after returns the index of the node's first entry that comes after r.
func (n *rankNode) after(r rankEntry) int {
	return sort.Search(len(n.entries), func(i int) bool { return r.before(n.entries[i]) })
}

// insert adds r to the tree whose root is n.
func (n *rankNode) insert(r rankEntry) {
	n.insertBelow(r)
	if len(n.entries) >= maxNodeEntries {
		old := *n
		*n = rankNode{entries: []rankEntry{old.entries[0]}, branches: []rankBranch{{node: &old}}}
		n.split(0)
	}
}

func (n *rankNode) insertBelow(r rankEntry) {
	i := n.after(r)
	if n.branches == nil {
		n.entries = slices.Insert(n.entries, i, r)
		return
	}
	i--
	if i < 0 {
		i = 0
		n.entries[0] = r
	}
	b := &n.branches[i]
	b.size++
	b.node.insertBelow(r)
	if len(b.node.entries) >= maxNodeEntries {
		n.split(i)
	}
}

// split divides branch i in two. It copies both halves, because with scores that only rise, the spare capacity of the first half
// would never be used.
func (n *rankNode) split(i int) {
	left := n.branches[i].node
	half := len(left.entries) / 2
	right := &rankNode{entries: slices.Clone(left.entries[half:])}
	left.entries = slices.Clone(left.entries[:half])
	if left.branches != nil {
		right.branches = slices.Clone(left.branches[half:])
		left.branches = slices.Clone(left.branches[:half])
	}
	n.entries = slices.Insert(n.entries, i+1, right.entries[0])
	n.branches = slices.Replace(n.branches, i, i+1, left.branch(), right.branch())
}

// remove deletes r, which must be present, from the tree whose root is n.
func (n *rankNode) remove(r rankEntry) {
	n.removeBelow(r)
	if len(n.branches) == 1 {
		*n = *n.branches[0].node
	}
}

func (n *rankNode) removeBelow(r rankEntry) {
	i := n.after(r) - 1
	if n.branches == nil {
		n.entries = slices.Delete(n.entries, i, i+1)
		return
	}
	b := &n.branches[i]
	b.size--
	b.node.removeBelow(r)
	n.entries[i] = b.node.entries[0]
	if len(b.node.entries) < minNodeEntries {
		n.join(max(i-1, 0))
	}
}

// join moves branch i+1 into branch i, and splits the result if it is too large.
func (n *rankNode) join(i int) {
	left, right := n.branches[i].node, n.branches[i+1].node
	left.entries = append(left.entries, right.entries...)
	left.branches = append(left.branches, right.branches...)
	n.branches[i].size += n.branches[i+1].size
	n.entries = slices.Delete(n.entries, i+1, i+2)
	n.branches = slices.Delete(n.branches, i+1, i+2)
	if len(left.entries) >= maxNodeEntries {
		n.split(i)
	}
}

// walk yields the entries with ranks in [from, to), counted from this node's first. It reports false if yield stopped it.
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
			done = high - low
			if !n.branches[i].node.walk(low, high, reversed, yield) {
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
