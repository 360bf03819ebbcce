package schema

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// An Effect says how far a stored program can touch the session that runs it.
type Effect uint8

// Each effect includes those before it.
const (
	NoProgram     Effect = iota
	NoState              // it may read LAST_INSERT_ID()
	SetsVariables        // it may set variables, which the server reports unless it fails
	MayCommit            // it may end the transaction
	LeavesState          // it may leave state that the server does not report
	StopsLogging         // it may set sql_log_bin
)

// Programs holds the effects of one database's stored programs, by lower-case name.
type Programs struct {
	// Triggers goes by the name of the table or view that is written, and Views has the effect of reading a view.
	Routines, Triggers, Views map[string]Effect
	// ViewTexts has the query of each view, as a server prints it, or "" if it may not be read.
	ViewTexts map[string]string
	// ViewCollations has the creator's collation_connection, for each view whose query must run under that.
	ViewCollations map[string]string
	// Outside has the tables and views of other databases that each view reads, itself or through views of its own database.
	Outside map[string][]Object
	// OfCall is the reach of each routine. OfWrite is that of a write to each table with triggers, and to each view.
	OfCall, OfWrite map[string]Reach

	ofAnyFunction Effect // the greatest effect of a stored function
}

// A ProgramKind says what makes a program run.
type ProgramKind uint8

const (
	Routine ProgramKind = iota
	Trigger
	View
)

// A Program is a routine, a trigger or a view as the server lists it.
type Program struct {
	Kind ProgramKind
	Name string // of its table, for a trigger
	Body []byte // empty if it may not be read
	Mode scan.Mode
	// IsFunction is set for a routine that a query can call.
	IsFunction bool
}

// NewPrograms works out the effects of a database's programs. A program gets the effect of every routine and view that it
// mentions, and of the triggers of every table that it mentions. Only names are compared, so an effect may be overstated.
func NewPrograms(database string, programs []Program) *Programs {
	p := &Programs{
		Routines: map[string]Effect{}, Triggers: map[string]Effect{}, Views: map[string]Effect{},
		ViewTexts: map[string]string{}, ViewCollations: map[string]string{},
		Outside: map[string][]Object{}, OfCall: map[string]Reach{}, OfWrite: map[string]Reach{},
	}
	mentions := make([]map[string]bool, len(programs))
	for i, program := range programs {
		mentions[i] = p.add(database, program)
	}
	for raised := true; raised; {
		raised = false
		for i, program := range programs {
			raised = p.inherit(program, mentions[i]) || raised
		}
	}
	return p
}

// add records what a program does by itself, and returns the names in it.
func (p *Programs) add(database string, program Program) map[string]bool {
	name := strings.ToLower(program.Name)
	effect, mentions := BodyEffect(database, program.Body, program.Mode)
	switch program.Kind {
	case Routine:
		raise(p.Routines, name, effect)
		p.OfCall[name] = p.OfCall[name].with(ReachOf(database, program.Body, program.Mode))
	case Trigger:
		raise(p.Triggers, name, effect)
		p.OfWrite[name] = p.OfWrite[name].with(ReachOf(database, program.Body, program.Mode))
	case View:
		// A query can leave state, as with GET_LOCK, but it has no lesser effect of its own.
		if len(program.Body) > 0 && effect >= LeavesState {
			raise(p.Views, name, LeavesState)
		}
		p.ViewTexts[program.Name] = string(program.Body)
		p.OfWrite[name] = reachOfView(string(program.Body))
		p.addOutside(name, namesOutside(database, program.Body))
	}
	return mentions
}

// inherit gives a program the effects of those that it mentions, and reports whether that changed anything.
func (p *Programs) inherit(program Program, mentions map[string]bool) bool {
	var ofCalls, ofWrites, ofReads Effect
	for name := range mentions {
		ofCalls = max(ofCalls, p.Routines[name])
		ofWrites = max(ofWrites, p.Triggers[name])
		ofReads = max(ofReads, p.Views[name])
	}
	name := strings.ToLower(program.Name)
	switch program.Kind {
	case Routine:
		changed := raise(p.Routines, name, max(ofCalls, ofWrites, ofReads))
		if program.IsFunction && p.Routines[name] > p.ofAnyFunction {
			p.ofAnyFunction = p.Routines[name]
			changed = true
		}
		return changed
	case Trigger:
		return raise(p.Triggers, name, max(ofCalls, ofWrites, ofReads))
	}
	if len(program.Body) == 0 { // The view may call any function.
		ofReads = p.ofAnyFunction
	}
	// A server prints a stored function's name in backticks. Without such a call, a routine's name is that of a column.
	if bytes.Contains(program.Body, []byte("`(")) {
		ofReads = max(ofReads, ofCalls, NoState)
	}
	changed := raise(p.Triggers, name, ofWrites)
	for inner := range mentions {
		changed = p.addOutside(name, p.Outside[inner]) || changed
	}
	return raise(p.Views, name, ofReads) || changed
}

// addOutside reports whether any of the objects was new to a view. They are kept in order, so that equal schemas compare equal.
func (p *Programs) addOutside(view string, objects []Object) (added bool) {
	for _, object := range objects {
		at, found := slices.BinarySearchFunc(p.Outside[view], object, func(a, b Object) int {
			return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
		})
		if !found {
			p.Outside[view] = slices.Insert(p.Outside[view], at, object)
			added = true
		}
	}
	return added
}

// namesOutside lists the tables and views of other databases in a view's text. A server prints each with its database,
// right after FROM or JOIN and any parentheses.
func namesOutside(database string, view []byte) (objects []Object) {
	var mode scan.Mode
	l := scan.NewLexer(view, mode)
	for t := l.Next(); t.Kind != scan.End; t = l.Next() {
		if !t.IsAny(view, "FROM", "JOIN", "STRAIGHT_JOIN") {
			continue
		}
		first := l.Next()
		for first.Is(view, "(") {
			first = l.Next()
		}
		if first.Kind != scan.QuotedName || mode.Name(view, first) == database {
			continue
		}
		// The lexer is copied, because the next token may be another JOIN.
		if ahead := l; ahead.Next().Is(view, ".") {
			objects = append(objects, Object{mode.Name(view, first), mode.Name(view, ahead.Next())})
		}
	}
	return objects
}

// raise makes a program's effect at least effect, and reports whether that changed it.
func raise(effects map[string]Effect, name string, effect Effect) bool {
	if effect <= effects[name] {
		return false
	}
	effects[name] = effect
	return true
}

// BodyEffect returns the effect of a program's own statements, and the names in them.
func BodyEffect(database string, body []byte, mode scan.Mode) (Effect, map[string]bool) {
	if len(body) == 0 {
		return LeavesState, nil
	}
	effect := NoState
	names := map[string]bool{}
	l := scan.NewLexer(body, mode)
	var recent [4]scan.Token // the tokens before t, with the latest last
	for t := l.Next(); t.Kind != scan.End; t = l.Next() {
		switch {
		case (t.Kind.IsName() || t.Kind == scan.SystemVar || t.Kind == scan.String) && strings.Contains(strings.ToLower(string(t.In(body))), "sql_log_bin"):
			effect = StopsLogging
		case t.Kind == scan.UserVar || t.Kind == scan.Unclosed,
			t.IsAny(body, "GET_LOCK", "RELEASE_LOCK", "RELEASE_ALL_LOCKS", "TEMPORARY", "PREPARE", "EXECUTE", "NEXTVAL", "ROLE", "XA"),
			t.Is(body, "VALUE") && recent[3].Is(body, "NEXT"):
			effect = max(effect, LeavesState)
		case t.Is(body, ".") && recent[2].Is(body, "CALL") && mode.Name(body, recent[3]) != database,
			t.Is(body, "(") && recent[2].Is(body, ".") && !recent[0].Is(body, "INTO") && mode.Name(body, recent[1]) != database:
			effect = max(effect, LeavesState) // It calls a routine of another database, whose effect is not known here.
		case t.IsAny(body, "COMMIT", "ROLLBACK", "START", "CREATE", "ALTER", "DROP", "TRUNCATE", "RENAME", "AUTOCOMMIT"):
			effect = max(effect, MayCommit)
		case t.Is(body, "SET"):
			effect = max(effect, SetsVariables)
		case t.Kind.IsName():
			names[strings.ToLower(mode.Name(body, t))] = true
		}
		recent = [4]scan.Token{recent[1], recent[2], recent[3], t}
	}
	return effect, names
}
