package admin

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/status"
)

const maxWords = 64

// values are the parts of a request, by name.
type values map[string]string

// A statement's form is its words. <name> takes any one, and [what is in brackets] may be left off the end.
type statement struct {
	form, about string
	show        func(operator, values) (status.Table, error)
	do          func(operator, values) error
}

func statements() []statement {
	var all []statement
	for _, r := range reports {
		all = append(all, statement{form: "SHOW CARPOOL " + strings.ToUpper(r.name) + " [LIMIT <limit>]", about: r.about, show: r.show})
	}
	return append(all, []statement{
		{form: "CARPOOL ADD SERVER <address> TO <node> [WEIGHT <weight>]", about: "Adds a replica",
			do: func(o operator, v values) error { return o.addServer(v["node"], v["address"], v["weight"]) }},
		{form: "CARPOOL REMOVE SERVER <address> FROM <node>", about: "Removes a server that is not the primary",
			do: func(o operator, v values) error { return o.removeServer(v["node"], v["address"]) }},
		{form: "CARPOOL DRAIN SERVER <address> OF <node>", about: "Gives a server no new work",
			do: func(o operator, v values) error { return o.drainServer(v["node"], v["address"], true) }},
		{form: "CARPOOL RESTORE SERVER <address> OF <node>", about: "Gives it work again",
			do: func(o operator, v values) error { return o.drainServer(v["node"], v["address"], false) }},
		{form: "CARPOOL BLOCK <sql>", about: "Refuses statements of this shape", do: block},
		{form: "CARPOOL UNBLOCK <sql>", about: "Accepts them again", do: unblock},
		{form: "CARPOOL ALLOW <address>", about: "Lists an address or CIDR block that clients may come from", do: func(o operator, v values) error { return o.allow(v["address"]) }},
		{form: "CARPOOL DISALLOW <address>", about: "Takes it off the list", do: func(o operator, v values) error { return o.disallow(true, v["address"]) }},
		{form: "CARPOOL SET <name> = <value>", about: "Changes one of SHOW CARPOOL SETTINGS", do: func(o operator, v values) error { return o.set(v["name"], v["value"]) }},
		{form: "CARPOOL ONLINE", about: "Has /healthz answer 200", do: func(o operator, _ values) error { return o.set(online, "true") }},
		{form: "CARPOOL OFFLINE", about: "Has /healthz answer 503", do: func(o operator, _ values) error { return o.set(online, "false") }},
		{form: "CARPOOL RESET QUERIES", about: "Forgets the statistics", do: resetQueries},
		{form: "CARPOOL SAVE", about: "Writes the changes to the configuration file", do: save},
		{form: "CARPOOL HELP", about: "Lists these statements", show: func(operator, values) (status.Table, error) { return help(statements()), nil }},
	}...)
}

const online = "mysql.online"

func save(o operator, _ values) error { return o.save() }

func block(o operator, v values) error   { return o.block(v["sql"], true) }
func unblock(o operator, v values) error { return o.block(v["sql"], false) }

func resetQueries(o operator, _ values) error {
	o.door.ResetQueries()
	o.log.Info("reset the statistics", "by", o.name)
	return nil
}

func (r report) show(o operator, v values) (status.Table, error) {
	rows, err := r.firstRows(o.Console, v["limit"])
	if err != nil {
		return status.Table{}, err
	}
	return tabulate(rows, "json"), nil
}

func help(all []statement) status.Table {
	table := status.Table{Columns: []string{"command", "description"}}
	for _, s := range all {
		table.Rows = append(table.Rows, []string{s.form, s.about})
	}
	return table
}

// Run runs an admin statement for a user who may.
func (c *Console) Run(user string, sql []byte, mode scan.Mode) (status.Table, error) {
	o, words := operator{c, user}, split(sql, mode)
	all, hint := statements(), "CARPOOL HELP"
	if len(words) > 0 && strings.EqualFold(words[0], "admin") {
		all, hint = kingshardStatements(), "admin help"
	}
	for _, s := range all {
		switch v, ok := s.match(words); {
		case ok && s.show != nil:
			return s.show(o, v)
		case ok:
			return status.Table{}, s.do(o, v)
		}
	}
	return status.Table{}, wire.Errorf(wire.CodeSyntax, "carpool: there is no such admin statement; see %s", hint)
}

// split unquotes strings, and joins what is written without a space, such as 10.0.0.1:3306 or 250ms.
// It returns nil for a statement that is too long or has an unclosed quote.
func split(sql []byte, mode scan.Mode) (words []string) {
	l := scan.NewLexer(sql, mode)
	from, joinsAt := int32(0), int32(-1)
	for t := l.Next(); t.Kind != scan.End; t = l.Next() {
		switch text := t.In(sql); {
		case t.Kind == scan.Unclosed || len(words) > maxWords:
			return nil
		case t.Kind == scan.String || t.Kind == scan.QuotedName:
			words = append(words, string(mode.AppendUnquoted(nil, text, t.Kind)))
		case t.Is(sql, ";"):
		case t.IsAny(sql, "(", ")", ",", "="):
			words = append(words, string(text))
		case t.Start == joinsAt && t.End-from <= maxBareWord:
			words[len(words)-1], joinsAt = string(sql[from:t.End]), t.End
		default:
			words, from, joinsAt = append(words, string(text)), t.Start, t.End
		}
	}
	return words
}

const maxBareWord = 256

var formSpacing = strings.NewReplacer("(", " ( ", ")", " ) ", ",", " , ", "'", "", "[", " [ ", "]", "")

func (s statement) match(words []string) (values, bool) {
	form, v := strings.Fields(formSpacing.Replace(s.form)), values{}
	if at := slices.Index(form, "["); at == len(words) {
		form = form[:at]
	} else if at >= 0 {
		form = slices.Delete(form, at, at+1)
	}
	if len(form) != len(words) {
		return nil, false
	}
	for i, wanted := range form {
		if name, ok := strings.CutPrefix(wanted, "<"); ok {
			v[strings.TrimSuffix(name, ">")] = words[i]
		} else if !strings.EqualFold(wanted, strings.TrimSpace(words[i])) {
			return nil, false
		}
	}
	return v, true
}
