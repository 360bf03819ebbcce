package config

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

var (
	errShared       = errors.New("an *alias or << elsewhere in the file shares what would change")
	errCopiesSecret = errors.New("it comes through an *alias or <<, and writing it out would repeat a password")
)

// An editor changes values in a file's text. It reads the text again after each
// step, so no position is ever stale. After a failure it does nothing.
type editor struct {
	sheet
	root *spot
	tree *node
	err  error
}

// A trail leads to a value by keys, and by indexes into asList.
type trail []any

func (t trail) to(steps ...any) trail { return slices.Concat(t, steps) }

func (e *editor) load(text string) {
	if e.tree, e.err = parseTree([]byte(text)); e.err == nil {
		e.text = text
		e.root, e.comments, e.err = findSpots(text)
	}
}

func (e *editor) apply(splices []splice) {
	text, ok := e.spliced(splices)
	if !ok {
		e.err = errLayout
		return
	}
	e.load(text)
	if located, ok := errors.AsType[*Error](e.err); ok {
		// Its line is one of a text that nobody will see.
		switch {
		case strings.Contains(located.Cause, "has no &anchor"):
			e.err = errShared
		case strings.HasPrefix(located.Cause, "the file "):
			e.err = errors.New("with the change, " + located.Cause)
		default:
			e.err = errLayout
		}
	}
}

// follow returns the value at the end of the trail, or a blank.
func (t trail) follow(n *node) *node {
	for _, step := range t {
		switch step := step.(type) {
		case string:
			n = n.at(step)
		case int:
			items := n.asList()
			if n = (&node{}); step < len(items) {
				n = items[step]
			}
		}
	}
	return n
}

// find goes as far along the trail as the file spells it out, and returns the steps left.
func (e *editor) find(t trail) (*spot, trail) {
	here := e.root
	for i, step := range t {
		var next *spot
		switch step := step.(type) {
		case string:
			next = here.child(step)
		case int:
			if items := here.items(); step < len(items) && !here.alias {
				next = items[step]
			}
		}
		if next == nil {
			return here, t[i:]
		}
		here = next
	}
	return here, nil
}

// own writes out whatever along the trail comes from an alias or a merge key,
// so that a change there stays there. Then it does as find does.
func (e *editor) own(t trail) (*spot, trail) {
	for i := 1; i <= len(t) && e.err == nil; i++ {
		value := t[:i].follow(e.tree)
		if here, rest := e.find(t[:i]); !value.isEmpty() && (here.alias || rest != nil) {
			e.copyTo(t[:i], value)
		}
	}
	if e.err != nil {
		return nil, nil
	}
	return e.find(t)
}

func (e *editor) copyTo(t trail, value *node) {
	if holdsPassword(value) {
		e.err = errCopiesSecret
		return
	}
	e.write(t, fragment{flow: unexpanded(value)})
}

// write creates the sections that the trail lacks.
func (e *editor) write(t trail, fresh fragment) {
	here, rest := e.find(t)
	for _, step := range slices.Backward(rest) {
		name, ok := step.(string)
		if !ok {
			e.err = errLayout
			return
		}
		fresh = fresh.under(name)
	}
	switch {
	case rest != nil && here.kind == mapNode:
		e.apply(e.extend(here, fresh))
	case here == e.root && here.start == here.end:
		e.apply([]splice{insertAt(len(e.text), strings.Join(fresh.lines, e.newline)+e.newline)})
	case here == e.root:
		e.apply([]splice{e.overwrite(extent{here.body, here.end}, fresh.flow)})
	default:
		e.apply(e.assign(here, fresh))
	}
}

// set gives the key at the end of the trail a value, spelled for use in brackets.
func (e *editor) set(t trail, value string) {
	if e.own(t[:len(t)-1]); e.err == nil {
		e.write(t, fragment{flow: value})
	}
}

// spellOut turns a section's shorthand into the key that it stands for.
func (e *editor) spellOut(t trail, shorthand string) {
	if here, _ := e.own(t); e.err == nil && here.kind == scalarNode {
		e.apply(e.enclose(here, shorthand))
	}
}

// editList removes the items at some indexes, and appends others.
func (e *editor) editList(t trail, gone []int, added []string) {
	if len(gone)+len(added) == 0 {
		return
	}
	list, rest := e.own(t)
	switch {
	case e.err != nil:
	case rest != nil, list.kind != listNode && (list.empty || len(gone) > 0):
		e.write(t, listFragment(added))
	case list.kind != listNode:
		e.apply(e.enclose(list, ""))
		e.appendItems(t, added)
	default:
		// In this order, the new items have the old ones to line up with.
		e.appendItems(t, added)
		e.removeItems(t, gone)
	}
}

func (e *editor) appendItems(t trail, added []string) {
	if e.err == nil && len(added) > 0 {
		list, _ := e.find(t)
		e.apply(e.extend(list, listFragment(added)))
	}
}

func (e *editor) removeItems(t trail, indexes []int) {
	if e.err != nil || len(indexes) == 0 {
		return
	}
	list, _ := e.find(t)
	items, gone := list.items(), map[*spot]bool{}
	if list.kind != listNode || slices.Max(indexes) >= len(items) {
		e.err = errLayout
		return
	}
	for _, i := range indexes {
		gone[items[i]] = true
	}
	e.apply(e.remove(list, gone))
}

// unexpanded spells a value on one line, with its ${NAME} references as they are.
func unexpanded(n *node) string {
	switch {
	case n.kind == listNode:
		return flowList(n.items, unexpanded)
	case n.kind == mapNode:
		pairs := namesOf(n.entries, func(e entry) string { return yamlString(e.key) + ": " + unexpanded(e.value) })
		return "{" + strings.Join(pairs, ", ") + "}"
	case n.kind == blankNode:
		return "null"
	case digits.MatchString(n.text):
		return n.text
	case strings.Contains(n.text, "${"):
		return strconv.Quote(n.text)
	}
	return yamlString(n.text)
}

func holdsPassword(n *node) bool {
	return slices.ContainsFunc(n.items, holdsPassword) ||
		slices.ContainsFunc(n.entries, func(e entry) bool { return e.key == "password" || holdsPassword(e.value) })
}
