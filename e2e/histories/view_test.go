package histories

import (
	"slices"
	"time"
)

// A view is reads that must show the database at one moment. The plain reads of a transaction that has a snapshot
// make one view together. Every other read is a view by itself.
type view struct {
	reader  *transaction
	locking bool
	// The moment lies between these times.
	earliest, latest time.Duration

	observed []observation // without the reader's own appends
	nodes    nodeSet       // the nodes that it certainly read, which a copy does not tell
	// saw and missed hold other committed transactions, each with a key that proves it.
	saw, missed map[*transaction]key
}

func newView(reader *transaction, during span) *view {
	return &view{
		reader:   reader,
		earliest: during.sent,
		latest:   during.answered,
		saw:      map[*transaction]key{},
		missed:   map[*transaction]key{},
	}
}

// snapshotOf returns the view, still empty, that the plain reads of a transaction share.
func snapshotOf(tx *transaction) *view {
	if tx.mode == consistentSnapshot {
		return newView(tx, tx.begin)
	}
	// Some servers take the snapshot at the first statement and some at the first plain read.
	// A cluster may take a node's part of it later still, when the transaction first reads there.
	first := tx.statements[0]
	last := tx.statements[len(tx.statements)-1]
	return newView(tx, span{first.sent, last.answered})
}

// viewsOf checks each list that a transaction read, and sorts the lists into views.
// The reads of a transaction that was rolled back count too, since its client was given them.
func (c *checker) viewsOf(tx *transaction) (views []*view) {
	var snapshot *view
	if tx.mode.hasSnapshot() && len(tx.statements) > 0 {
		snapshot = snapshotOf(tx)
		views = append(views, snapshot)
	}
	own := map[key][]int{}
	for _, s := range tx.statements {
		if s.action == appendTo {
			for _, k := range s.keys {
				own[k] = append(own[k], s.element)
			}
			continue
		}
		v := snapshot
		if snapshot == nil || s.action == lockingRead {
			v = newView(tx, s.span)
			v.locking = s.action == lockingRead
			views = append(views, v)
		}
		for _, o := range s.observed {
			o = c.checkObservation(tx, o, own[o.key])
			// InnoDB updates the latest version of a row, and shows that version from then on instead of the snapshot's.
			if v == snapshot && len(own[o.key]) > 0 {
				continue
			}
			c.addToView(v, o)
		}
	}
	return views
}

func (c *checker) addToView(v *view, o observation) {
	for _, earlier := range v.observed {
		if earlier.key == o.key && !slices.Equal(earlier.list, o.list) {
			c.report(nonRepeatableRead, "%s read %s as %v and as %v", v.reader, o.key, earlier.list, o.list)
			break
		}
	}
	v.observed = append(v.observed, o)
	if o.key.nodes.isOne() {
		v.nodes |= o.key.nodes
	}
	for writer, elements := range c.appended[o.key] {
		switch {
		case writer == v.reader || !writer.committed:
		case slices.Contains(o.list, elements[0]):
			v.saw[writer] = o.key
		default:
			v.missed[writer] = o.key
		}
	}
}

// checkView requires that a view has all of a transaction or none of it, and that it fits the clock.
func (c *checker) checkView(v *view) {
	for writer, missedIn := range v.missed {
		if seenIn, saw := v.saw[writer]; saw {
			c.report(fracturedRead, "%s saw %s in %s but not in %s", v.reader, writer, seenIn, missedIn)
		}
		if writer.commit.answered < v.earliest {
			c.report(staleRead, "%s missed %s in %s, though it had been acknowledged", v.reader, writer, missedIn)
		}
	}
	for writer, seenIn := range v.saw {
		if writer.commit.sent > v.latest {
			c.report(futureRead, "%s saw %s in %s, though its commit was sent afterwards", v.reader, writer, seenIn)
		}
	}
}
