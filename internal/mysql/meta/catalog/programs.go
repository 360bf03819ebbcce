package catalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
	"github.com/carpooldb/carpool/internal/sqlclient"
)

// Each of these takes a database, and selects a unique name, the name that statements use, the text, the sql_mode, and whether it is a function.
var programQueries = [...]string{
	schema.Routine: "SELECT CONCAT(ROUTINE_TYPE,ROUTINE_NAME), ROUTINE_NAME, ROUTINE_DEFINITION, SQL_MODE, ROUTINE_TYPE='FUNCTION'" +
		" FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA=",
	schema.Trigger: "SELECT TRIGGER_NAME, EVENT_OBJECT_TABLE, ACTION_STATEMENT, SQL_MODE, 0 FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA=",
	schema.View:    "SELECT TABLE_NAME, TABLE_NAME, VIEW_DEFINITION, '', 0 FROM information_schema.VIEWS WHERE TABLE_SCHEMA=",
}

type programKey struct {
	kind schema.ProgramKind
	name string
}

// A programList has the programs of one database that some accounts can see.
type programList struct {
	programs []schema.Program
	indexes  map[programKey]int
}

// loadPrograms describes a database's programs. A server lists only those that an account has grants for. So if the proxy's
// own account lacks some, the client's account is asked too: it sees at least the routines that it may call.
func loadPrograms(t *netloop.Task, c *backend.Conn, name Name) (*schema.Programs, error) {
	list := programList{indexes: map[programKey]int{}}
	if err := list.read(t, c, name.Database); err != nil {
		return nil, err
	}
	if name.Client.User != "" && !c.Server.IsOwnAccount(name.Client) && !listsAllPrograms(t, c, name.Database) {
		err := c.Server.WithConnAs(t, name.Client, func(client *backend.Conn) error { return list.read(t, client, name.Database) })
		if backend.IsGone(err) { // After a refused login, what the proxy's account has seen is still better than nothing.
			return nil, err
		}
	}
	var all *schema.Programs
	t.Offload(func() { all = schema.NewPrograms(name.Database, list.programs) })
	return all, loadExactViews(t, c, name.Database, all)
}

func listsAllPrograms(t *netloop.Task, c *backend.Conn, database string) bool {
	rows, _ := c.Query(t, "SHOW GRANTS") // After an error there are no rows, and so no privileges.
	held := sqlclient.PrivilegesOn(rows.FirstColumn(), database)
	return slices.Contains(held, "EXECUTE") && slices.Contains(held, "TRIGGER")
}

// read adds the programs that a connection's account sees, and the texts that no earlier account could read.
func (l *programList) read(t *netloop.Task, c *backend.Conn, database string) error {
	const uniqueName, usedName, text, sqlMode, isFunction = 0, 1, 2, 3, 4
	for kind, query := range programQueries {
		rows, err := c.Query(t, query+scan.QuoteText(database))
		if err != nil {
			return err
		}
		for i := range rows.Values {
			program := schema.Program{Kind: schema.ProgramKind(kind), Name: rows.Text(i, usedName), Body: []byte(rows.Text(i, text))}
			program.Mode = c.Initial.Mode.With(rows.Text(i, sqlMode), "utf8mb4", "utf8mb4")
			program.IsFunction = rows.Text(i, isFunction) == "1"
			key := programKey{program.Kind, rows.Text(i, uniqueName)}
			at, isKnown := l.indexes[key]
			if !isKnown {
				l.indexes[key] = len(l.programs)
				l.programs = append(l.programs, program)
			} else if len(l.programs[at].Body) == 0 {
				l.programs[at] = program
			}
		}
	}
	return nil
}

// loadExactViews replaces the texts of a database's views, if the proxy may have to run them itself. Those of
// information_schema lose some characters, and MySQL's lack the names of the columns.
func loadExactViews(t *netloop.Task, c *backend.Conn, database string, programs *schema.Programs) error {
	const definition, collation = 1, 3
	texts := programs.ViewTexts
	isSharded := func(text string) bool { return strings.Contains(text, schema.ViewNotice) }
	if !slices.ContainsFunc(slices.Collect(maps.Values(texts)), isSharded) {
		return nil
	}
	for name, text := range texts {
		if text == "" {
			continue
		}
		shown, err := c.Query(t, "SHOW CREATE VIEW "+scan.QuoteName(database)+"."+scan.QuoteName(name))
		if backend.IsGone(err) {
			return err
		}
		texts[name] = schema.QueryOfView(shown.Text(0, definition)) // After an error it is empty, as if the view could not be read.
		if schema.DependsOnCollation(texts[name]) {
			if err := keepCollation(t, c, programs, name, shown.Text(0, collation)); err != nil {
				return err
			}
		}
	}
	return nil
}

// keepCollation writes the creator's collation into a view's text if it can, and otherwise records that readers need it.
func keepCollation(t *netloop.Task, c *backend.Conn, programs *schema.Programs, view, collation string) error {
	charset, _, _ := strings.Cut(collation, "_")
	text, ok := schema.WithIntroducers(programs.ViewTexts[view], charset)
	if ok {
		ofIntroducer, err := c.Query(t, "SELECT COLLATION(_"+charset+"'')")
		if err != nil {
			return err
		}
		ok = ofIntroducer.Text(0, 0) == collation
	}
	if ok {
		programs.ViewTexts[view] = text
	} else {
		programs.ViewCollations[view] = collation
	}
	return nil
}
