package sqllog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/carpooldb/carpool/internal/mysql/observe/querylog"
)

// A queryLogParser reads Carpool's query log, which has a line of JSON for each statement. By default that log goes to
// standard error, so the lines of the proxy's other messages are passed over.
type queryLogParser struct {
	emit     func(Entry)
	sawQuick bool
	dropped  uint64
}

// isQueryLogLine also recognises a line whose end is missing.
func isQueryLogLine(text []byte) bool {
	isObject := bytes.HasPrefix(bytes.TrimSpace(text), []byte("{"))
	return isObject && bytes.Contains(text, []byte(`"duration_ms"`)) && bytes.Contains(text, []byte(`"session"`))
}

func (p *queryLogParser) feed(l line) {
	if !isQueryLogLine(l.text) {
		return
	}
	var logged struct {
		querylog.Line
		// The time is not needed, so a log whose collector has respelled it is still read.
		Time json.RawMessage `json:"time"`
	}
	if err := json.Unmarshal(l.text, &logged); err != nil {
		p.emit(Entry{Kind: Incomplete, Line: l.number, Cause: "on a line that is cut off or is not valid JSON"})
		return
	}
	p.sawQuick = p.sawQuick || logged.Message == "query" || logged.Duration < quickStatement*1000
	p.dropped += logged.Dropped
	// A proxy that restarts gives out the same session numbers again, but not to the same addresses.
	e := Entry{Kind: Incomplete, Line: l.number, Connection: fmt.Sprint(logged.Session, " ", logged.Client), Database: logged.Database}
	switch {
	case logged.SQL == "":
		e.Cause = "logged as a shape only: mysql.query_log.literals must be true, and text that may hold a secret is never logged"
	case len(logged.SQL) >= querylog.MaxText:
		e.Cause = "cut at 4 KiB by Carpool's query log; the server's general log has whole statements"
	case strings.ContainsRune(logged.SQL, utf8.RuneError):
		e.Cause = "not UTF-8, which Carpool's query log cannot hold; the server's general log can"
	default:
		e.Kind = Statement
		e.SQL = []byte(logged.SQL)
	}
	p.emit(e)
}

func (p *queryLogParser) finish() (notes []string) {
	if !p.sawQuick {
		notes = append(notes, "the log has only slow statements; with mysql.query_log.mode set to all it has them all")
	}
	if p.dropped > 0 {
		notes = append(notes, fmt.Sprintf("the proxy dropped %d lines while it wrote the log", p.dropped))
	}
	return notes
}
