package plan

import (
	"regexp"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

var (
	plainVariable = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)
	// Setting one of these again would not bring its effect back, or would hide state from the proxy.
	unrestorable = regexp.MustCompile(
		`^(insert_id|rand_seed[12]|gtid_.*|pseudo_.*|profiling.*|.*_database|session_track_state_change|debug.*|wsrep_gtid_seq_no)$`)
)

func (b *builder) set() {
	p, i := b.plan, b.start+1
	p.Tracked = true
	switch {
	case b.Is(i, "STATEMENT") && b.start == 0 && b.At(i+1).Kind.IsName():
		b.start = min(b.find(i, "FOR")+1, len(b.Tokens))
		if b.classify(); p.Kind != Pass {
			p.Kind, p.Calls, p.Program = Pass, true, schema.Commits
			b.pin(OtherState, "SET STATEMENT")
		}
	case b.Is(i, "PASSWORD"), b.phrase(i, "DEFAULT", "ROLE"):
		p.Commits, p.ChangesServer, p.Reusable = true, true, false
	case b.Is(i, "ROLE"):
		b.pin(Role, "")
	case b.Is(i, "TRANSACTION") && b.characteristics(i+1) != nil:
		p.Kind, p.Transaction = NextTransaction, Transaction{ReadOnly: b.has("ONLY"), ReadWrite: b.has("WRITE")}
	case b.Is(i, "SESSION", "LOCAL") && b.Is(i+1, "TRANSACTION") && b.characteristics(i+2) != nil:
		p.Variables = b.characteristics(i + 2)
	default:
		b.assignments(i)
	}
}

func (b *builder) assignments(i int) {
	global := false // a scope written as a word holds for those that follow
	for first := true; i < len(b.Tokens); first = false {
		end := b.find(i, ",")
		if b.Is(i, "GLOBAL", "PERSIST", "PERSIST_ONLY", "SESSION", "LOCAL") {
			global = !b.Is(i, "SESSION", "LOCAL")
			i++
		}
		value := b.operand(syntax.Span{From: i + 2, To: end})
		if b.Is(i+2, "ON", "OFF") && end == i+3 {
			value = map[bool]Operand{true: {form: oneOperand}, false: {form: zeroOperand}}[b.Is(i+2, "ON")]
		}
		switch name := b.assignment(i, value, global); {
		case name == "autocommit" && first && end == len(b.Tokens) && value.Valid() && b.Is(i+1, "=", ":=") && b.start == 0:
			b.plan.Kind, b.plan.Operand = Autocommit, value
			fallthrough
		case name != "":
			b.plan.Variables = append(b.plan.Variables, name)
		}
		i = end + 1
	}
}

// assignment returns the name of the session variable that is set at token i, if that can follow the client.
func (b *builder) assignment(i int, value Operand, global bool) string {
	p, name := b.plan, strings.ToLower(b.Name(i))
	switch kind := b.At(i).Kind; {
	case kind == scan.UserVar && value.form == nullOperand:
		b.unpin(UserVariable, b.userVariable(i))
		return ""
	case kind == scan.UserVar:
		b.pin(UserVariable, b.userVariable(i))
		return ""
	case b.Is(i, "NAMES", "CHARSET", "CHARACTER", "CHAR"):
		p.Variables = append(p.Variables, "character_set_client", "character_set_results")
		return "collation_connection"
	case kind == scan.SystemVar:
		var scope string
		scope, name = systemVariable(name)
		if scope == "" && nextTransactionVariables[name] {
			b.pin(NextIsolation, "")
			return ""
		}
		global = scope != "" && scope != "session" && scope != "local"
	}
	switch name = b.canonical(name); {
	case global:
		p.ChangesServer = true
	case name == "last_insert_id" || name == "identity":
		p.ReadsInsertID, p.insertID.change = true, mayChange
	case !plainVariable.MatchString(name) || unrestorable.MatchString(name) || !b.Is(i+1, "=", ":="):
		b.pin(OtherState, "SET")
	default:
		return name
	}
	return ""
}

var nextTransactionVariables = map[string]bool{"tx_isolation": true, "tx_read_only": true, "transaction_isolation": true, "transaction_read_only": true}

// systemVariable splits the lower-case text of a SystemVar token.
func systemVariable(text string) (scope, name string) {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "@@"), "`", "")
	if scope, name, ok := strings.Cut(text, "."); ok {
		return scope, name
	}
	return "", text
}

// canonical chooses one of the names that a server has for the same setting.
func (b *builder) canonical(name string) string {
	const mariaDBRenamed = 110100
	switch {
	case name == "character_set_connection":
		return "collation_connection"
	case name == "character_set_server":
		return "collation_server"
	case !nextTransactionVariables[name]:
		return name
	}
	_, what, _ := strings.Cut(name, "_")
	if b.Mode.MariaDB && b.Mode.Version < mariaDBRenamed {
		return "tx_" + what
	}
	return "transaction_" + what
}
