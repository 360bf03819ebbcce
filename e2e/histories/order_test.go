package histories

import "slices"

// A graph leads from each committed transaction to others that must commit after it.
type graph map[*transaction]map[*transaction]bool

func (g graph) add(earlier, later *transaction) {
	if earlier == nil || later == nil || earlier == later || !earlier.committed || !later.committed {
		return
	}
	if g[earlier] == nil {
		g[earlier] = map[*transaction]bool{}
	}
	g[earlier][later] = true
}

// collect adds to found all that can be reached from a transaction.
func (g graph) collect(from *transaction, found map[*transaction]bool) {
	for next := range g[from] {
		if !found[next] {
			found[next] = true
			g.collect(next, found)
		}
	}
}

// followers returns, for each transaction, all that depend on it directly or through others.
//
// A plain read that misses a write orders nothing: it takes no lock, so the writer may well commit first.
// That is why write skew, which InnoDB allows, is no cycle here.
func (c *checker) followers(views []*view) graph {
	direct := graph{}
	for _, list := range c.final {
		for i := 1; i < len(list); i++ {
			direct.add(c.writerOf[list[i-1]], c.writerOf[list[i]])
		}
	}
	for _, v := range views {
		for writer := range v.saw {
			direct.add(writer, v.reader)
		}
		if v.locking {
			for writer := range v.missed {
				direct.add(v.reader, writer)
			}
		}
	}
	all := graph{}
	for tx := range direct {
		all[tx] = map[*transaction]bool{}
		direct.collect(tx, all[tx])
	}
	return all
}

// checkDependencies requires an order of commits that fits both the dependencies and the clock.
func (c *checker) checkDependencies(followers graph) {
	for tx, later := range followers {
		for other := range later {
			if tx.id < other.id && followers[other][tx] {
				c.report(dependencyCycle, "%s and %s each depend on the other", tx, other)
			}
			if other.commit.answered < tx.commit.sent {
				c.report(commitOrder, "%s depends on %s, but was acknowledged before that commit was sent", other, tx)
			}
		}
	}
}

// mayBeReordered reports whether each of two transactions wrote to one node, and not to the same one.
// A cluster does not promise to show such commits in order.
func mayBeReordered(a, b *transaction) bool {
	nodesA := a.writtenNodes()
	nodesB := b.writtenNodes()
	return nodesA.isOne() && nodesB.isOne() && nodesA != nodesB
}

// eachGap calls visit for each commit that a view saw and each that it missed, unless the two may be reordered.
// It passes over a transaction that the view has half of, which is already reported.
func (v *view) eachGap(visit func(seen, missed *transaction)) {
	isFractured := func(tx *transaction) bool {
		_, saw := v.saw[tx]
		_, missed := v.missed[tx]
		return saw && missed
	}
	for seen := range v.saw {
		for missed := range v.missed {
			if !isFractured(seen) && !isFractured(missed) && !mayBeReordered(seen, missed) {
				visit(seen, missed)
			}
		}
	}
}

// checkCommitOrder requires that a view which has a commit also has those that came before it.
func (c *checker) checkCommitOrder(v *view, followers graph) {
	v.eachGap(func(seen, missed *transaction) {
		switch {
		case followers[missed][seen]:
			c.report(commitOrder, "%s saw %s in %s, which depends on %s, but missed that in %s",
				v.reader, seen, v.saw[seen], missed, v.missed[missed])
		case missed.commit.answered < seen.commit.sent:
			c.report(commitOrder, "%s saw %s in %s, but missed the earlier %s in %s",
				v.reader, seen, v.saw[seen], missed, v.missed[missed])
		}
	})
}

// checkForks requires that no two views disagree on which of two commits came first.
//
// Views that share no node may disagree, since a commit that is not yet acknowledged reaches its nodes one by one.
func (c *checker) checkForks(views []*view) {
	type gap struct{ seen, missed *transaction }
	witnesses := map[gap][]*view{}
	for _, v := range views {
		sharesNode := func(other *view) bool { return other.nodes&v.nodes != 0 }
		v.eachGap(func(seen, missed *transaction) {
			witnesses[gap{seen, missed}] = append(witnesses[gap{seen, missed}], v)
			opposed := witnesses[gap{missed, seen}]
			if i := slices.IndexFunc(opposed, sharesNode); i >= 0 {
				c.report(longFork, "%s saw %s without %s, and %s saw the reverse", v.reader, seen, missed, opposed[i].reader)
			}
		})
	}
}
