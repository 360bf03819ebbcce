package plan

import (
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A Setup is a statement whose answer and effect follow from its text and the session's settings alone, so that the
// proxy may remember them: USE, a SET of session variables to constants, or a SELECT of such variables. Drivers send
// these on every new connection. It reads no table, so it can run on a connection that is in any database.
type Setup struct {
	// Reads names the system variables that it reads. It can be remembered only for a session whose settings hold them.
	Reads []string
}

var (
	// FOUND_ROWS() is sent to the server as a constant, so its answer follows from the text that is sent.
	setupFunctions = syntax.WordSet(`CONCAT REPLACE FOUND_ROWS`)
	// These bring in something besides the text: a global value, the database's collation, a table or an account.
	nonSetupWords = syntax.WordSet(`DEFAULT CHARSET CHARACTER CHAR SELECT FROM FOR INTO CURRENT_USER CURRENT_ROLE SYSDATE ROWNUM`)
)

// findSetup sets the plan's Setup if the statement is one.
func (b *builder) findSetup() {
	p := b.plan
	if p.IsUse() && b.start == 0 {
		p.Setup = &Setup{}
		return
	}
	isSet := b.Is(0, "SET") && len(p.Variables) > 0
	if !isSet && !b.Is(0, "SELECT") || b.start > 0 || p.Kind != Pass || !p.Reusable || b.Mode.Unusual || !p.touchesOnlySettings() {
		return
	}
	setup := &Setup{}
	readsSession := false
	for i := 1; i < len(b.Tokens); i++ {
		kind, word := b.Tokens[i].Kind, b.upper(i)
		switch {
		case kind == scan.SystemVar && isSet && b.Is(i-1, "SET", ",") && b.Is(i+1, "=", ":="):
		case kind == scan.SystemVar:
			scope, name := systemVariable(strings.ToLower(b.Name(i)))
			if scope != "" && scope != "session" && scope != "local" || strings.HasSuffix(name, "_database") {
				return
			}
			setup.Reads = append(setup.Reads, canonical(name))
			readsSession = true
		case kind.IsName() && b.Is(i+1, "("):
			if !setupFunctions[word] {
				return
			}
			readsSession = readsSession || word == "FOUND_ROWS"
		case word == "." || nonSetupWords[word] || clockCalls[word]:
			return
		}
	}
	// SELECT 1 is left out: its purpose is to learn whether the server answers.
	if isSet || readsSession {
		p.Setup = setup
	}
}

func (t *Traits) touchesOnlySettings() bool {
	return !t.UsesTables && !t.ChangesServer && !t.ReadsInsertID && !t.FoundRowsDiffers &&
		len(t.Pins) == 0 && len(t.Unpins) == 0 && len(t.UserVariables) == 0
}
