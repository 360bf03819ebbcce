// Package sqllog reads logs of SQL statements: the general and slow logs of MariaDB and MySQL, and Carpool's query log.
//
// The first line that begins an entry decides the format, and the lines before it are dropped, so a log may be cut at its
// start. The servers write a statement's bytes without escaping them. An entry therefore lasts until the next line that
// looks like the start of one. The readers hold one entry at a time, and decide nothing about what is safe to run.
package sqllog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
)

// MaxStatement is the length of the longest statement that is read.
const MaxStatement = 16 << 20

// maxPreamble is how far into a file its first entry must begin. It leaves room for the rest of one statement that was cut.
const maxPreamble = 2 * MaxStatement

// A Kind says what an entry records.
type Kind uint8

const (
	// Connect is a login. Any earlier connection with the same name has ended.
	Connect Kind = iota
	// InitDB is a change of database that was not sent as a statement.
	InitDB
	// Statement is a statement whose whole text is known.
	Statement
	// Incomplete is a statement whose text the log has lost, in whole or in part.
	Incomplete
	// Reset clears a connection's state, and keeps its database.
	Reset
	Quit
)

// An Entry is one thing that a client did.
type Entry struct {
	Kind Kind
	// Line is where the entry or its text begins, counted from 1.
	Line int
	// Connection tells apart the connections that were open at one time.
	Connection string
	// Database is the connection's database, or "" if the entry does not say.
	Database string
	// SQL is the text of a Statement, which the receiver may keep.
	SQL []byte
	// MayBeCut is set for a Statement that ends the file, if the format cannot show whether more lines followed.
	MayBeCut bool
	// Cause says why a statement is Incomplete.
	Cause string
}

// The causes that all formats share.
const (
	causeCut     = "cut off in the log"
	causeTooLong = "longer than 16 MiB"
)

// General is the Format of a general log, which unlike the others also has the statements that stored programs ran.
const General = "general log"

// A Summary describes a log that has been read.
type Summary struct {
	Format string
	// Notes tell the user what the log lacks.
	Notes []string
}

// A parser turns the lines of one format into entries.
type parser interface {
	feed(l line)
	// finish handles the end of the file, and returns the notes for the user.
	finish() []string
}

// serverHeader matches the three lines with which a server begins a log, and which it repeats after a restart or a flush.
var serverHeader = regexp.MustCompile(`^(\S.*, Version: \d.* started with:|(?i:Tcp port): \d+.*|Time\s+Id Command\s+Argument)\s*$`)

func isServerHeader(text []byte) bool {
	// Most lines are ruled out by their first or last bytes, which is much faster than the pattern.
	mayBe := bytes.HasPrefix(text, []byte("T")) || bytes.HasSuffix(bytes.TrimSpace(text), []byte("started with:"))
	return mayBe && serverHeader.Match(text)
}

// Read passes each entry of a log to visit, until visit returns false. The log may be compressed with gzip.
func Read(file io.Reader, visit func(Entry) bool) (Summary, error) {
	lines, err := newLineReader(file)
	if err != nil {
		return Summary{}, err
	}
	first, err := firstEntryLine(lines)
	if err != nil {
		return Summary{}, err
	}
	wanted := true
	format, p := newParser(first.text, func(e Entry) {
		wanted = wanted && visit(e)
	})
	p.feed(first)
	for wanted {
		l, err := lines.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return Summary{}, err
		}
		p.feed(l)
	}
	return Summary{Format: format, Notes: p.finish()}, nil
}

// newParser returns the format in which a line begins an entry, and its parser. The parser is nil if there is no such format.
func newParser(text []byte, emit func(Entry)) (format string, _ parser) {
	switch {
	case generalEntry.Match(text):
		return General, &generalParser{emit: emit}
	case slowEntry.Match(text):
		return "slow log", &slowParser{emit: emit}
	case isQueryLogLine(text):
		return "Carpool query log", &queryLogParser{emit: emit}
	}
	return "", nil
}

// firstEntryLine skips to the line that begins the first entry. Its errors quote nothing, since a file may hold passwords.
func firstEntryLine(lines *lineReader) (line, error) {
	cause := "it is empty"
	for lines.offset <= maxPreamble {
		l, err := lines.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return line{}, err
		}
		if _, p := newParser(l.text, nil); p != nil {
			return l, nil
		}
		switch {
		case l.number == 1 && bytes.HasPrefix(l.text, []byte("\xfebin")):
			return line{}, fmt.Errorf("it is a binary log, which has no reads; %s", wantedFormats)
		case isServerHeader(l.text):
			cause = "it has a server's header and no entries; check that the log is on, and that log_output includes FILE"
		case len(bytes.TrimSpace(l.text)) > 0:
			cause = "no line of it begins a log entry; " + wantedFormats
		}
	}
	return line{}, errors.New(cause)
}

const wantedFormats = "give the general or slow log of MariaDB or MySQL, or Carpool's query log"
