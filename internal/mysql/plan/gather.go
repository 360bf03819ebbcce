package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// planGather prepares the statement for running on one server, to which the needed rows of its tables are brought.
func (a *analysis) planGather() {
	names := map[string]bool{}
	for i, t := range a.Tokens {
		if t.Kind.IsName() {
			names[strings.ToLower(a.Name(i))] = true
		}
	}
	// A gathered table has neither the partitions nor the indexes of the real one.
	for _, ref := range a.route.Refs {
		if ref.syntax.Partitioned {
			a.route.Ungatherable = "PARTITION"
		}
		if ref.Table != nil {
			a.chooseColumns(ref, names)
		}
	}
	if a.route.Ungatherable != "" {
		return
	}
	reduced := a.planReductions()
	for _, ref := range a.route.Refs {
		if t := ref.syntax; !t.Hints.Empty() && !ref.Written {
			a.replace(t.Hints, &Template{})
		}
	}
	a.route.Gather = a.whole()
	a.rewriteReduced(reduced)
}

// chooseColumns sets the columns to gather: those that identify a row, and any whose name is among the statement's
// names. A name that is not ASCII may be spelled in another character set, so such a column is always taken.
func (a *analysis) chooseColumns(ref *Ref, names map[string]bool) {
	identity := ref.Table.Identity()
	for _, column := range ref.Table.Columns {
		named := names[strings.ToLower(column.Name)] || !scan.IsASCII(column.Name)
		if named {
			ref.Named = append(ref.Named, column)
		}
		if named || ref.Starred && !column.Invisible || slices.Contains(identity, column) {
			ref.Columns = append(ref.Columns, column)
		}
	}
	if ref.Columns == nil {
		ref.Columns = ref.Table.Columns[:1] // COUNT(*) still needs the rows.
	}
}
