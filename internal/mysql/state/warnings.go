package state

import (
	"math"
	"slices"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// MaxWarnings is the most that are kept of one statement.
const MaxWarnings = 1024

// These are the levels of SHOW WARNINGS that the proxy tells apart.
const (
	LevelError   = "Error"
	LevelWarning = "Warning"
)

// A Warning is a row of SHOW WARNINGS, which may also be a note or an error.
type Warning struct{ Level, Code, Message string }

// Warnings are those of one statement, copied before its connection serves another client.
type Warnings struct {
	List []Warning
	// Total also counts those that are not listed.
	Total int
}

// Add includes the warnings of a further step.
func (w *Warnings) Add(more Warnings) {
	const deprecated = "1287" // This one is about the statement's text, so every shard repeats it.
	earlier := w.List
	w.Total += more.Total
	for _, warning := range more.List {
		if warning.Code == deprecated && slices.Contains(earlier, warning) {
			w.Total--
		} else if len(w.List) < MaxWarnings {
			w.List = append(w.List, warning)
		}
	}
}

// Warn adds a warning of the proxy's own.
func (w *Warnings) Warn(message string) {
	own := Warning{LevelWarning, strconv.Itoa(int(wire.CodeUnknown)), "carpool: " + message}
	w.Add(Warnings{List: []Warning{own}, Total: 1})
}

// Count is Total as an OK packet can hold it.
func (w *Warnings) Count() uint16 { return uint16(min(w.Total, math.MaxUint16)) }

func (w *Warnings) errorCount() (n int) {
	for _, warning := range w.List {
		if warning.Level == LevelError {
			n++
		}
	}
	return n
}
