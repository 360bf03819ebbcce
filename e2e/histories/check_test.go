package histories

import (
	"fmt"
	"slices"
)

// An anomalyKind is one way for a history to be wrong.
type anomalyKind string

const (
	lostAppend        anomalyKind = "lost append"
	duplicateAppend   anomalyKind = "duplicate append"
	foreignElement    anomalyKind = "element that nobody appended"
	abortedRead       anomalyKind = "aborted read"
	intermediateRead  anomalyKind = "intermediate read"
	incompatibleOrder anomalyKind = "incompatible order"
	ownAppendMissed   anomalyKind = "own append missed"
	dependencyCycle   anomalyKind = "dependency cycle"
	fracturedRead     anomalyKind = "fractured read"
	nonRepeatableRead anomalyKind = "non-repeatable read"
	staleRead         anomalyKind = "stale read"
	futureRead        anomalyKind = "read of a later commit"
	commitOrder       anomalyKind = "commits out of order"
	longFork          anomalyKind = "long fork"
)

type anomaly struct {
	kind     anomalyKind
	detail   string
	involved []*transaction
}

// A checker finds the anomalies of one history.
type checker struct {
	history
	writerOf map[int]*transaction // by element
	// appended holds, for each key, the elements of each transaction in the order that it appended them.
	appended  map[key]map[*transaction][]int
	anomalies []anomaly
}

func check(h history) []anomaly {
	c := &checker{history: h, writerOf: map[int]*transaction{}, appended: map[key]map[*transaction][]int{}}
	for _, tx := range h.transactions {
		c.indexAppends(tx)
	}
	c.checkFinalLists()
	var views []*view
	for _, tx := range h.transactions {
		views = append(views, c.viewsOf(tx)...)
	}
	followers := c.followers(views)
	c.checkDependencies(followers)
	for _, v := range views {
		c.checkView(v)
		c.checkCommitOrder(v, followers)
	}
	c.checkForks(views)
	return c.anomalies
}

// report notes an anomaly. The transactions among args are those that it involves.
func (c *checker) report(kind anomalyKind, format string, args ...any) {
	a := anomaly{kind: kind, detail: fmt.Sprintf(format, args...)}
	for _, arg := range args {
		tx, ok := arg.(*transaction)
		if ok && !slices.Contains(a.involved, tx) {
			a.involved = append(a.involved, tx)
		}
	}
	c.anomalies = append(c.anomalies, a)
}

func (c *checker) indexAppends(tx *transaction) {
	for _, s := range tx.statements {
		if s.action != appendTo {
			continue
		}
		c.writerOf[s.element] = tx
		for _, k := range s.keys {
			if c.appended[k] == nil {
				c.appended[k] = map[*transaction][]int{}
			}
			c.appended[k][tx] = append(c.appended[k][tx], s.element)
		}
	}
}

// elementsOf returns the part of a list that one transaction appended.
func (c *checker) elementsOf(tx *transaction, list []int) (elements []int) {
	for _, element := range list {
		if c.writerOf[element] == tx {
			elements = append(elements, element)
		}
	}
	return elements
}

// checkFinalLists requires that the rows end up with the committed appends and nothing else.
func (c *checker) checkFinalLists() {
	for k, list := range c.final {
		c.checkElements("the final state", observation{k, list})
	}
	for k, byWriter := range c.appended {
		for tx, want := range byWriter {
			got := c.elementsOf(tx, c.final[k])
			switch {
			case !tx.committed:
			case len(got) < len(want):
				c.report(lostAppend, "%s appended %v to %s, which ends as %v", tx, want, k, c.final[k])
			case len(got) == len(want) && !slices.Equal(got, want):
				c.report(incompatibleOrder, "%s appended %v to %s, which ends as %v", tx, want, k, c.final[k])
			}
		}
	}
}

// checkElements requires that each element was appended to this key by a committed transaction, and appears once.
func (c *checker) checkElements(reader any, o observation) {
	for i, element := range o.list {
		writer := c.writerOf[element]
		switch {
		case !slices.Contains(c.appended[o.key][writer], element):
			c.report(foreignElement, "%s has %d in %s", reader, element, o.key)
		case !writer.committed:
			c.report(abortedRead, "%s has %d in %s, though %s was rolled back", reader, element, o.key, writer)
		case slices.Contains(o.list[:i], element):
			c.report(duplicateAppend, "%s has %d of %s twice in %s", reader, element, writer, o.key)
		}
	}
}

// checkObservation judges one list by itself, given what its reader has appended to that key so far.
// It returns the observation without the reader's own elements.
func (c *checker) checkObservation(reader *transaction, o observation, own []int) observation {
	// The reader has held the row's lock since its first append, so its own elements must come last.
	tail := o.list[max(0, len(o.list)-len(own)):]
	if !slices.Equal(tail, own) {
		c.report(ownAppendMissed, "%s appended %v to %s and then read %v", reader, own, o.key, o.list)
	}
	o.list = slices.DeleteFunc(slices.Clone(o.list), func(element int) bool { return slices.Contains(own, element) })

	c.checkElements(reader, o)
	final := c.final[o.key]
	if len(o.list) > len(final) || !slices.Equal(o.list, final[:len(o.list)]) {
		c.report(incompatibleOrder, "%s read %s as %v, and it ends as %v", reader, o.key, o.list, final)
	}
	for writer, all := range c.appended[o.key] {
		got := c.elementsOf(writer, o.list)
		if len(got) > 0 && len(got) < len(all) {
			c.report(intermediateRead, "%s saw only %v of the %v that %s appended to %s", reader, got, all, writer, o.key)
		}
	}
	return o
}
