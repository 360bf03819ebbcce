package config

import (
	"cmp"
	"slices"
	"strings"
)

// A sheet is the text of a file as lines and comments. Its methods work out
// splices that leave both tidy, and change nothing.
type sheet struct {
	text     string // ends with a line end
	newline  string
	comments []extent
}

// A splice puts text in the place of an extent.
type splice struct {
	extent
	text string
}

func insertAt(at int, text string) splice { return splice{extent{at, at}, text} }

// spliced fails if the splices overlap.
func (s *sheet) spliced(splices []splice) (string, bool) {
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	at := 0
	for _, sp := range splices {
		if sp.start < at || sp.end < sp.start {
			return "", false
		}
		out.WriteString(s.text[at:sp.start])
		out.WriteString(sp.text)
		at = sp.end
	}
	return out.String() + s.text[at:], true
}

func (s *sheet) lineStart(at int) int { return strings.LastIndexAny(s.text[:at], "\r\n") + 1 }
func (s *sheet) lineEnd(at int) int   { return at + max(strings.IndexAny(s.text[at:], "\r\n"), 0) }
func (s *sheet) column(at int) int    { return at - s.lineStart(at) }

func (s *sheet) nextLine(at int) int {
	if at = s.lineEnd(at); strings.HasPrefix(s.text[at:], "\r\n") {
		at++
	}
	return min(at+1, len(s.text))
}

func (s *sheet) spaceBefore(at int) int { return len(strings.TrimRight(s.text[:at], " \t")) }
func (s *sheet) spaceAfter(at int) int  { return skipAny(s.text, at, " \t") }
func (s *sheet) startsLine(at int) bool { return s.spaceBefore(at) == s.lineStart(at) }
func (s *sheet) endsLine(at int) bool   { return s.spaceAfter(at) == s.lineEnd(at) }
func (s *sheet) isAt(at int, text string) bool {
	return strings.HasPrefix(s.text[at:], text)
}

// breakTo starts a line that is indented to column.
func (s *sheet) breakTo(column int) string { return s.newline + strings.Repeat(" ", column) }

func (s *sheet) commentsIn(e extent) (texts []string) {
	first, _ := slices.BinarySearchFunc(s.comments, e.start, func(c extent, at int) int { return cmp.Compare(c.start, at) })
	for _, c := range s.comments[first:] {
		if c.start >= e.end {
			break
		}
		texts = append(texts, s.text[c.start:c.end])
	}
	return texts
}

// commaAfter finds the comma that follows an item of a flow collection.
func (s *sheet) commaAfter(at int) (extent, bool) {
	for at = skipAny(s.text, at, yamlSpace); s.isAt(at, "#"); {
		at = skipAny(s.text, s.lineEnd(at), yamlSpace)
	}
	return extent{at, at + 1}, s.isAt(at, ",")
}

// linesAfter adds lines below the one that holds at, and below the comments
// that are indented to belong to it.
func (s *sheet) linesAfter(at, column int, lines []string) splice {
	at = s.nextLine(at)
	for first := s.spaceAfter(at); first-at > column && s.isAt(first, "#"); first = s.spaceAfter(at) {
		at = s.nextLine(first)
	}
	return insertAt(at, strings.Repeat(" ", column)+strings.Join(lines, s.breakTo(column))+s.newline)
}

// overwrite keeps the comments inside e, after the new text.
func (s *sheet) overwrite(e extent, text string) splice {
	comments := s.commentsIn(e)
	if comments == nil {
		return splice{e, text}
	}
	if text != "" || !s.startsLine(e.start) && s.spaceBefore(e.start) == e.start {
		text += " "
	}
	next := s.breakTo(s.column(e.start))
	text += strings.Join(comments, next)
	if !s.endsLine(e.end) {
		text += next
	}
	return splice{extent{e.start, s.spaceAfter(e.end)}, text}
}

// erase removes extents, given in order, with the space and lines that they leave unused.
func (s *sheet) erase(extents []extent) (splices []splice) {
	for i := 0; i < len(extents); i++ {
		e := extents[i]
		for ; i+1 < len(extents) && s.spaceAfter(e.end) == extents[i+1].start; i++ {
			e.end = extents[i+1].end
		}
		first, last := s.startsLine(e.start), s.endsLine(e.end)
		switch {
		case s.commentsIn(e) != nil:
		case first && last:
			e = extent{s.lineStart(e.start), s.nextLine(e.end)}
		case !first && (last || s.isAt(s.spaceAfter(e.end), "#")):
			e.start = s.spaceBefore(e.start)
		case first || !s.isAt(e.start, ","):
			e.end = s.spaceAfter(e.end)
		}
		splices = append(splices, s.overwrite(e, ""))
	}
	return splices
}

// extend adds the last children of a collection, in the style of the others.
// In a block they are lines, and in brackets they are parts between commas.
func (s *sheet) extend(parent *spot, added fragment) []splice {
	if len(parent.children) == 0 {
		return []splice{insertAt(parent.body+1, added.inner())}
	}
	last := parent.children[len(parent.children)-1]
	switch {
	case !parent.flow && parent.inFlow: // the one pair of [key: value]
		return []splice{insertAt(parent.body, "{"), insertAt(last.end, ", "+added.inner()+"}")}
	case !parent.flow:
		return []splice{s.linesAfter(last.end, s.column(last.lead.start), added.lines)}
	}
	end, trailing := last.end, ""
	if comma, ok := s.commaAfter(last.end); ok {
		end, trailing = comma.end, ","
	}
	if !s.startsLine(last.lead.start) || s.lineEnd(end) >= parent.end {
		if last.start == last.end && s.isAt(last.end-1, ":") {
			return []splice{insertAt(last.end, " , "+added.inner())}
		}
		return []splice{insertAt(last.end, ", "+added.inner())}
	}
	lines := namesOf(added.parts, func(part string) string { return part + "," })
	lines[len(lines)-1] = added.parts[len(lines)-1] + trailing
	splices := []splice{s.linesAfter(end, s.column(last.lead.start), lines)}
	if trailing == "" {
		splices = append(splices, insertAt(last.end, ","))
	}
	return splices
}

// remove takes items out of a list, and their commas with them.
func (s *sheet) remove(list *spot, gone map[*spot]bool) []splice {
	var extents []extent
	lastKept := -1
	for i, item := range list.children {
		if !gone[item] {
			lastKept = i
		}
	}
	_, trailing := s.commaAfter(list.children[len(list.children)-1].end)
	for i, item := range list.children {
		if gone[item] {
			extents = append(extents, extent{item.lead.start, item.end})
		}
		if comma, ok := s.commaAfter(item.end); ok && list.flow && (gone[item] || i == lastKept && !trailing) {
			extents = append(extents, comma)
		}
	}
	splices := s.erase(extents)
	if lastKept < 0 && !list.flow && list.start < list.body {
		// The library gives an anchor or tag without a value the next key for one.
		splices = append(splices, insertAt(s.endOfMarks(list), " []"))
	}
	return splices
}

// endOfMarks is the end of the anchor and tag on the line where a value starts.
func (s *sheet) endOfMarks(value *spot) int {
	end := min(s.lineEnd(value.start), value.body)
	if i := strings.Index(s.text[value.start:end], " #"); i >= 0 {
		end = value.start + i
	}
	return s.spaceBefore(end)
}

// assign gives a key or an item a new value, and leaves its anchor.
func (s *sheet) assign(value *spot, fresh fragment) []splice {
	old := extent{value.body, value.end}
	if value.kind == blankNode && !value.inFlow && fresh.lines != nil {
		splices := []splice{s.linesAfter(value.end, s.column(value.lead.start)+2, fresh.lines)}
		if old.start < old.end {
			splices = append(splices, s.erase([]extent{old})...)
		}
		return splices
	}
	switch {
	case old.start < old.end && s.column(old.start) <= s.column(value.lead.start) && !value.inFlow && value.key != "":
		// Only a dash may stand at the indent of its key.
		return []splice{s.overwrite(old, "  "+fresh.flow)}
	case old.start < old.end:
		return []splice{s.overwrite(old, fresh.flow)}
	case value.start == value.end && !s.isAt(value.end-1, ":"): // {key}
		return []splice{insertAt(value.end, ": "+fresh.flow)}
	}
	return []splice{insertAt(value.end, " "+fresh.flow)}
}

// enclose makes a lone value the one item of a list, or with a key, the one value of a section.
func (s *sheet) enclose(value *spot, key string) []splice {
	oneLine := s.lineEnd(value.start) >= value.end
	switch {
	case value.inFlow && key == "":
		return []splice{insertAt(value.start, "["), insertAt(value.end, "]")}
	case value.inFlow, key != "" && oneLine && s.fitsInFlow(value):
		return []splice{insertAt(value.start, "{"+key+": "), insertAt(value.end, "}")}
	}
	opener := "- "
	if key != "" {
		opener = key + ": "
	}
	splices := []splice{insertAt(value.start, opener)}
	if value.key != "" && !s.startsLine(value.start) {
		splices[0] = splice{extent{s.spaceBefore(value.start), value.start}, s.breakTo(s.column(value.lead.start)+2) + opener}
	}
	for at := s.nextLine(value.start); at < value.end; at = s.nextLine(at) {
		if !s.endsLine(at) {
			splices = append(splices, insertAt(at, "  "))
		}
	}
	return splices
}

func (s *sheet) fitsInFlow(value *spot) bool {
	text := reference.ReplaceAllString(s.text[value.body:value.end], "")
	return strings.IndexAny(text, `"'`) == 0 || !strings.ContainsAny(text, ",[]{}")
}

// A fragment is new YAML, ready for either style.
type fragment struct {
	flow  string
	parts []string // of a collection, between the commas of flow
	lines []string // of a collection, as a block
}

func (f fragment) inner() string { return strings.Join(f.parts, ", ") }

func listFragment(items []string) fragment {
	lines := namesOf(items, func(item string) string { return "- " + item })
	return fragment{flow: "[" + strings.Join(items, ", ") + "]", parts: items, lines: lines}
}

// under returns a section in which f is the value of key.
func (f fragment) under(key string) fragment {
	pair := key + ": " + f.flow
	lines := []string{pair}
	if f.lines != nil {
		lines = append([]string{key + ":"}, namesOf(f.lines, func(line string) string { return "  " + line })...)
	}
	return fragment{flow: "{" + pair + "}", parts: []string{pair}, lines: lines}
}
