package sqllog

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
)

// An entry of a slow log is a head of comments, perhaps a USE, a SET of the time, and then the statement with a semicolon:
//
//	# Time: 261231 21:06:46
//	# User@Host: app[app] @  [127.0.0.1]             MySQL ends this line with "Id: 5"
//	# Thread_id: 5  Schema: shop  QC_hit: No         only MariaDB has this line
//	# Query_time: 0.000075  Lock_time: 0.000000
//	use `shop`;                                      MySQL does not quote the name
//	SET timestamp=1798751206;
//	SELECT 1;
var (
	slowEntry      = regexp.MustCompile(`^# (Time: \d{4}|User@Host: .*\[|Query_time: \d)`)
	slowConnection = regexp.MustCompile(`^# (?:User@Host: .* Id|Thread_id): +(\d{1,20})`)
	slowSchema     = regexp.MustCompile(`^# (?:Thread_id: \d+ +)?Schema: (.*?)(?:  \w+: .*)?$`)
	slowDuration   = regexp.MustCompile(`^# Query_time: ([\d.]+)`)
	slowUse        = regexp.MustCompile(`^use (.+);\s*$`)
	slowTimestamp  = regexp.MustCompile(`^SET (?:\w+=\d+,)*timestamp=[\d.]+;\s*$`)
	slowCommand    = regexp.MustCompile(`^# administrator command: ([\w ]+)$`)
)

// quickStatement is a time in seconds that some statement stays below in any log that has them all.
const quickStatement = 0.01

// A slowParser reads a server's slow log.
type slowParser struct {
	emit func(Entry)
	// inHead is set from the first line of an entry to its SET of the time, and inText from there to its end.
	inHead, inText bool
	entry          Entry
	text           statementText
	// lastUse is the database of the latest USE. The server writes one only when the database differs from that of the entry
	// before, whichever connection that was.
	lastUse string
	// hasSchema is set if the entry's head names its database, or says that it has none.
	hasSchema bool
	sawQuick  bool
}

func (p *slowParser) feed(l line) {
	switch {
	case isServerHeader(l.text):
		p.endEntry()
	case p.inHead:
		p.readHead(l)
	case slowEntry.Match(l.text):
		p.endEntry()
		p.inHead = true
		p.readHead(l)
	case p.inText:
		p.addText(l)
	}
}

func (p *slowParser) readHead(l line) {
	if match := slowConnection.FindSubmatch(l.text); match != nil {
		p.entry.Connection = string(match[1])
	}
	if match := slowSchema.FindSubmatch(l.text); match != nil {
		p.entry.Database = string(match[1])
		p.hasSchema = true
	}
	if match := slowDuration.FindSubmatch(l.text); match != nil {
		seconds, _ := strconv.ParseFloat(string(match[1]), 64) // a damaged number only loses a note
		p.sawQuick = p.sawQuick || seconds < quickStatement
	}
	if bytes.HasPrefix(l.text, []byte("#")) || len(bytes.TrimSpace(l.text)) == 0 {
		return
	}
	if match := slowUse.FindSubmatch(l.text); match != nil {
		p.lastUse = unquoteName(string(match[1]))
		return
	}
	p.inHead = false
	p.inText = true
	if !slowTimestamp.Match(l.text) {
		p.addText(l)
	}
}

func unquoteName(name string) string {
	if len(name) < 2 || name[0] != '`' || name[len(name)-1] != '`' {
		return name
	}
	return strings.ReplaceAll(name[1:len(name)-1], "``", "`")
}

func (p *slowParser) addText(l line) {
	if p.text.lines == 0 {
		p.entry.Line = l.number
	}
	p.text.add(l.text, l.ended)
}

func (p *slowParser) finish() []string {
	p.endEntry()
	if p.sawQuick {
		return nil
	}
	return []string{"the log has only slow statements; with long_query_time = 0 it has them all"}
}

func (p *slowParser) endEntry() {
	if entry, matters := p.completeEntry(); matters {
		p.emit(entry)
	}
	*p = slowParser{emit: p.emit, lastUse: p.lastUse, sawQuick: p.sawQuick}
}

func (p *slowParser) completeEntry() (e Entry, matters bool) {
	e = p.entry
	if !p.hasSchema {
		e.Database = p.lastUse
	}
	text := p.text
	whole := false
	if !text.tooLong() {
		text.text, whole = bytes.CutSuffix(bytes.TrimRight(text.text, " \t\r\n"), []byte(";"))
	}
	command := slowCommand.FindSubmatch(text.text)
	if command == nil {
		return withText(e, text, whole), text.lines > 0
	}
	switch strings.ToLower(string(command[1])) {
	case "quit", "change user":
		e.Kind = Quit
	case "reset connection":
		e.Kind = Reset
	default:
		return e, false
	}
	return e, true
}
