package schema

import "github.com/carpooldb/carpool/internal/mysql/sql/scan"

// ViewNotice is in the stored form of every view of a sharded table, and in the error that it gives when a server reads it.
const ViewNotice = "carpool: only a proxy whose node has SHOW VIEW can read this view"

// QueryOfView returns a query with the rows and the column names of the view that SHOW CREATE VIEW shows, or else "".
func QueryOfView(shown string) string {
	sql := []byte(shown)
	columns := -1 // where a list of their names begins
	lexer := scan.NewLexer(sql, scan.Mode{})
	for t := lexer.Next(); t.Kind != scan.End; t = lexer.Next() {
		switch {
		case t.Is(sql, "("):
			columns = int(t.Start)
		case t.Is(sql, "AS") && columns < 0:
			return shown[t.End:]
		case t.Is(sql, "AS"):
			return "SELECT * FROM (" + shown[t.End:] + ") AS named " + shown[columns:t.Start]
		}
	}
	return ""
}
