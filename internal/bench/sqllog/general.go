package sqllog

import (
	"bytes"
	"regexp"
)

// generalEntry matches the start of an entry in a general log, and captures the connection's number and the command.
// MariaDB writes the time only when the second has changed, and MySQL always writes it:
//
//	261231 21:06:46<tab>     5 Query<tab>SELECT 1
//	<tab><tab>     5 Quit<tab>
//	2026-12-31T21:06:49.476967Z<tab>    9 Query<tab>SELECT 1
//
// An editor may have removed the last tab of a command that has no argument.
var generalEntry = regexp.MustCompile(`^(?:\t|\d{6} [ \d]\d:\d\d:\d\d|\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d))\t *(\d{1,20}) ` +
	`(?:([A-Z][a-z_]+(?: [A-Za-z]+){0,2})\t|(Quit|Close stmt|Reset stmt|Statistics)$)`)

// loginDatabase captures the database in "app@10.0.0.7 on shop using TCP/IP". The entry of a refused login does not match.
var loginDatabase = regexp.MustCompile(`^[^@]*@\S* (?:as \S+ )?on ?(.*?)(?: ?using (?:TCP/IP|Socket|SSL/TLS|Named Pipe|Shared Memory))?\s*$`)

// A generalParser reads a server's general log.
type generalParser struct {
	emit func(Entry)
	// command is that of the entry being read, or "" between entries.
	command  string
	entry    Entry
	argument statementText
}

func (p *generalParser) feed(l line) {
	if isServerHeader(l.text) {
		p.endEntry()
		return
	}
	match := generalEntry.FindSubmatch(l.text)
	switch {
	case match != nil:
		p.endEntry()
		p.command = string(match[2]) + string(match[3])
		p.entry = Entry{Line: l.number, Connection: string(match[1])}
		p.argument.add(l.text[len(match[0]):], l.ended)
	case p.command != "":
		p.argument.add(l.text, l.ended)
	}
}

func (p *generalParser) finish() []string {
	p.entry.MayBeCut = true
	p.endEntry()
	return nil
}

func (p *generalParser) endEntry() {
	if entry, matters := p.completeEntry(); matters {
		p.emit(entry)
	}
	p.command = ""
	p.argument = statementText{}
}

// completeEntry passes over the commands that a replay does not need. Prepare and Close stmt are among them, since the
// Execute entry has the whole statement with its values filled in.
func (p *generalParser) completeEntry() (e Entry, matters bool) {
	e = p.entry
	firstLine, _, _ := bytes.Cut(p.argument.text, []byte("\n"))
	switch p.command {
	case "Query", "Execute":
		return withText(e, p.argument, p.argument.ended), true
	case "Connect", "Change user":
		match := loginDatabase.FindSubmatch(firstLine)
		e.Kind = Connect
		if match != nil {
			e.Database = string(match[1])
		}
	case "Init DB":
		e.Kind = InitDB
		e.Database = string(bytes.TrimSpace(firstLine))
	case "Reset Connection", "Reset connection":
		e.Kind = Reset
	case "Quit":
		e.Kind = Quit
	default:
		return e, false
	}
	// A name that the end of the file has cut could be that of another database.
	return e, p.argument.ended || e.Kind == Quit
}

// withText makes e a Statement, or else says why it is Incomplete.
func withText(e Entry, s statementText, whole bool) Entry {
	e.Kind = Incomplete
	switch {
	case s.tooLong():
		e.Cause = causeTooLong
	case !whole:
		e.Cause = causeCut
	default:
		e.Kind = Statement
		e.SQL = bytes.TrimRight(s.text, " \t\r\n")
	}
	return e
}
