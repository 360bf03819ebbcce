package plan

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A Size is what the servers say of all the shards of one table together.
type Size struct {
	Rows, DataBytes, IndexBytes, FreeBytes uint64
	// NextID is the greatest AUTO_INCREMENT of any shard, or 0 if they have none.
	NextID uint64
}

// sizeColumns are those of information_schema.TABLES that must cover every shard.
var sizeColumns = map[string]func(Size) uint64{
	"TABLE_ROWS":     func(s Size) uint64 { return s.Rows },
	"AVG_ROW_LENGTH": func(s Size) uint64 { return s.DataBytes / max(s.Rows, 1) * min(s.Rows, 1) },
	"DATA_LENGTH":    func(s Size) uint64 { return s.DataBytes },
	"INDEX_LENGTH":   func(s Size) uint64 { return s.IndexBytes },
	"DATA_FREE":      func(s Size) uint64 { return s.FreeBytes },
	"AUTO_INCREMENT": func(s Size) uint64 { return s.NextID },
}

// readsSizes reports whether a query may read one of sizeColumns.
func (b *builder) readsSizes() bool {
	for i, token := range b.Tokens {
		isStar := b.Is(i, "*") && b.Is(i-1, "SELECT", "DISTINCT", ",", ".")
		if isStar || token.Kind.IsName() && sizeColumns[strings.ToUpper(b.Name(i))] != nil {
			return true
		}
	}
	return false
}

// sizeCases adds to cases, by column, the WHEN clauses that give the rows of some rules' models their tables' sizes.
// A size that a node fails to tell is NULL.
func (b *builder) sizeCases(cases map[string][]string, rules []*shard.Rule) {
	rules = slices.DeleteFunc(slices.Clone(rules), (*shard.Rule).IsCopy)
	if len(rules) == 0 {
		return
	}
	b.plan.Reusable = false
	sizes := b.Catalog.Sizes(rules)
	for _, rule := range rules {
		size, known := sizes[rule]
		for column, valueOf := range sizeColumns {
			value := fmt.Sprintf("CAST(%d AS UNSIGNED)", valueOf(size))
			if !known || column == "AUTO_INCREMENT" && size.NextID == 0 {
				value = "NULL"
			}
			cases[column] = append(cases[column], " WHEN "+isModelRow("TABLE_SCHEMA", "TABLE_NAME", rule)+" THEN "+value)
		}
	}
}

// mayMatch drops the rules whose names cannot be LIKE the token at i. Dump programs ask for one table after another.
func (b *builder) mayMatch(rules []*shard.Rule, i int) []*shard.Rule {
	if b.At(i).Kind != scan.String || strings.Contains(b.Name(i), "%") {
		return rules
	}
	length := utf8.RuneCountInString(strings.ReplaceAll(b.Name(i), `\`, ""))
	return slices.DeleteFunc(rules, func(rule *shard.Rule) bool { return utf8.RuneCountInString(rule.Name) != length })
}

// findNextID gives SHOW CREATE TABLE of a sharded table the AUTO_INCREMENT of all its shards.
func (b *builder) findNextID(t *syntax.Table) {
	if b.isSharded(t) {
		b.plan.Reusable = false
		b.plan.NextID = b.Catalog.Sizes([]*shard.Rule{b.rule(t)})[b.rule(t)].NextID
	}
}
