package plan

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// Clients must see logical tables, and not shards, when they ask what exists. So this file rewrites SHOW, DESCRIBE
// and queries on information_schema to describe each sharded table by its model.

const catalogDatabase = "information_schema"

// catalogViews lists the views that have rows for each shard, with the column that holds the database's name.
var catalogViews = map[string]string{
	"TABLES": "TABLE_SCHEMA", "COLUMNS": "TABLE_SCHEMA", "STATISTICS": "TABLE_SCHEMA", "KEY_COLUMN_USAGE": "TABLE_SCHEMA",
	"TABLE_CONSTRAINTS": "TABLE_SCHEMA", "PARTITIONS": "TABLE_SCHEMA", "REFERENTIAL_CONSTRAINTS": "CONSTRAINT_SCHEMA",
	"CHECK_CONSTRAINTS": "CONSTRAINT_SCHEMA",
}

func (b *builder) isCatalogView(t *syntax.Table) bool {
	return len(b.Layout.Rules) > 0 && strings.EqualFold(b.databaseOf(t), catalogDatabase) && catalogViews[strings.ToUpper(t.Name)] != ""
}

func (b *builder) namesCatalog() bool { return slices.ContainsFunc(b.tables, b.isCatalogView) }

// logicalView returns a derived table to use in place of a view of information_schema. In it each model has the name
// of its logical table, and the other shards are absent. The models of measured have the sizes of all their shards.
func (b *builder) logicalView(name string, measured []*shard.Rule) (string, error) {
	view, err := b.Catalog.Table(catalogDatabase, name)
	if err != nil || view == nil || view.Column("TABLE_NAME") == nil {
		return catalogDatabase + "." + name, err
	}
	var hidden, items []string
	cases := map[string][]string{}
	for _, rule := range b.Layout.Rules {
		if rule.IsCopy() {
			continue
		}
		inDatabase := catalogViews[name] + "=" + scan.QuoteText(rule.Database)
		model := scan.QuoteText(rule.Model.Table)
		hidden = append(hidden, " AND NOT ("+inDatabase+" AND TABLE_NAME<>"+model+" AND "+shard.NamesShard("TABLE_NAME", rule.Name)+")")
		for _, column := range []string{"TABLE_NAME", "REFERENCED_TABLE_NAME"} {
			cases[column] = append(cases[column], " WHEN "+isModelRow(catalogViews[name], column, rule)+" THEN "+scan.QuoteText(rule.Name))
		}
		for _, infix := range GeneratedInfixes {
			prefix := rule.Model.Table + infix
			cases["CONSTRAINT_NAME"] = append(cases["CONSTRAINT_NAME"], fmt.Sprintf(" WHEN %s AND LEFT(CONSTRAINT_NAME,%d)=%s THEN CONCAT(%s,SUBSTRING(CONSTRAINT_NAME,%[2]d+1))",
				inDatabase, utf8.RuneCountInString(prefix), scan.QuoteText(prefix), scan.QuoteText(rule.Name+infix)))
		}
	}
	if name == "TABLES" {
		b.sizeCases(cases, measured)
	}
	for _, c := range view.Columns {
		item := scan.QuoteName(c.Name)
		if whens := cases[c.Name]; whens != nil {
			item = "CASE" + strings.Join(whens, "") + " ELSE " + item + " END AS " + item
		}
		items = append(items, item)
	}
	return "(SELECT " + strings.Join(items, ",") + " FROM " + catalogDatabase + "." + name + " WHERE 1" + strings.Join(hidden, "") + ")", nil
}

func isModelRow(databaseColumn, tableColumn string, rule *shard.Rule) string {
	return databaseColumn + "=" + scan.QuoteText(rule.Database) + " AND " + tableColumn + "=" + scan.QuoteText(rule.Model.Table)
}

// rewriteCatalogQuery also works on a statement that has not been parsed.
func (b *builder) rewriteCatalogQuery() error {
	if err := b.replaceCatalogViews(); err != nil {
		return err
	}
	if b.tree != nil && b.tree.Query != nil {
		b.keepLabels(b.tree.Query.Items)
		b.keepCatalogLabels(b.tree.Query)
	}
	return nil
}

func (b *builder) replaceCatalogViews() error {
	if len(b.tables) > maxRefs {
		return wire.Refusef("where tables have rules, a statement on %s can name at most %d tables", catalogDatabase, maxRefs)
	}
	var measured []*shard.Rule
	if b.readsSizes() {
		measured = b.Layout.Rules
	}
	for _, t := range b.tables {
		if !b.isCatalogView(t) {
			continue
		}
		view, err := b.logicalView(strings.ToUpper(t.Name), measured)
		if err != nil {
			return err
		}
		if t.Alias == "" && (b.tree != nil || !b.StartsAlias(t.NameSpan.To)) {
			view += " AS " + scan.QuoteName(t.Name)
			b.respellQualifiers(t)
		}
		b.replace(t.NameSpan, newTemplate(view))
	}
	return nil
}

// respellQualifiers makes the columns of a view name it as its alias does. A server accepts a view's name in any case,
// and after its database, but an alias only as it was written.
func (b *builder) respellQualifiers(t *syntax.Table) {
	for i, token := range b.Tokens {
		if !token.Kind.IsName() || !b.Is(i+1, ".") || !strings.EqualFold(b.Name(i), t.Name) {
			continue
		}
		qualifier := tokens(i, i+1)
		if b.Is(i-1, ".") {
			qualifier.From -= 2
		}
		if !b.Is(i-1, ".") || strings.EqualFold(b.Name(i-2), catalogDatabase) {
			b.replace(qualifier, newTemplate(scan.QuoteName(t.Name)))
		}
	}
}

// keepCatalogLabels labels the columns as the real views would: as written on MariaDB, and in capitals on MySQL.
func (b *builder) keepCatalogLabels(q *syntax.Query) {
	isElsewhere := func(t *syntax.Table) bool { return !strings.EqualFold(b.databaseOf(t), catalogDatabase) }
	if q.From == nil || q.From.Derived != nil || slices.ContainsFunc(b.tables, isElsewhere) {
		return
	}
	for _, item := range q.Items {
		switch {
		case item.Expr.Kind != syntax.Column || item.Aliased:
		case b.Mode.MariaDB:
			b.label(item, newTemplate(" AS "+scan.QuoteName(item.Expr.Name)))
		default:
			b.label(item, newTemplate(" AS "+scan.QuoteName(strings.ToUpper(item.Expr.Name))))
		}
	}
}

// rewriteShow makes SHOW, DESCRIBE and EXPLAIN answer from the models.
func (b *builder) rewriteShow(rule *shard.Rule) error {
	i := b.skip(b.skip(b.start+1, "EXTENDED"), "FULL")
	show := b.Is(b.start, "SHOW")
	explained := b.find(b.start, "SELECT", "UPDATE", "DELETE", "INSERT", "REPLACE", "WITH", "(")
	switch {
	case show && b.Is(i, "TABLES"):
		return b.listTables(i+1, false)
	case show && b.Phrase(i, "TABLE", "STATUS"):
		return b.listTables(i+2, true)
	case show && b.Is(i, "CREATE") && b.Is(i+1, "TABLE", "VIEW"):
		if isView, err := b.showsShardedView(b.TableAt(i + 2)); isView || err != nil {
			b.plan.ShowsModels = true
			return err
		}
		b.findNextID(b.TableAt(i + 2))
		return b.describeModel(b.TableAt(i + 2))
	case show && b.Is(i, "COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS"):
		return b.describeModel(b.TableAt(i + 2))
	case show || rule == nil:
		return nil
	case b.has("ANALYZE"):
		return wire.Refusef("each shard of %s has its own plan; EXPLAIN ROUTE shows the statements to analyze on the nodes", rule)
	case explained < len(b.Tokens) && b.namesSharded():
		return b.explainOnShards(explained)
	}
	return b.describeModel(b.TableAt(b.start + 1))
}

// describeModel replaces t with its model, if t is sharded.
func (b *builder) describeModel(t *syntax.Table) error {
	if t != nil && b.Is(t.To, "FROM", "IN") && t.To+1 < len(b.Tokens) {
		t.Database = b.Name(t.To + 1)
		t.To += 2
	}
	if !b.isSharded(t) {
		return nil
	}
	b.replace(t.Span, newTemplate(b.rule(t).Model.Quoted))
	b.plan.ShowsModels = true
	_, err := b.Catalog.Sharded(b.rule(t)) // This creates the model if it is missing.
	return err
}

var statusColumns = []string{
	"TABLE_NAME Name", "ENGINE Engine", "VERSION Version", "ROW_FORMAT Row_format", "TABLE_ROWS `Rows`", "AVG_ROW_LENGTH Avg_row_length",
	"DATA_LENGTH Data_length", "MAX_DATA_LENGTH Max_data_length", "INDEX_LENGTH Index_length", "DATA_FREE Data_free", "AUTO_INCREMENT `Auto_increment`",
	"CREATE_TIME Create_time", "UPDATE_TIME Update_time", "CHECK_TIME Check_time", "TABLE_COLLATION `Collation`", "CHECKSUM `Checksum`",
	"CREATE_OPTIONS Create_options", "TABLE_COMMENT `Comment`",
}

// listTables turns SHOW TABLES, or SHOW TABLE STATUS, into a query. Token i follows those words.
func (b *builder) listTables(i int, status bool) error {
	database := b.Database
	if b.Is(i, "FROM", "IN") {
		database = b.Name(i + 1)
		i += 2
	}
	like := b.Is(i, "LIKE") && i+2 == len(b.Tokens)
	if b.Layout.RulesOf(database, b.Mode.FoldsNames) == nil || i < len(b.Tokens) && !like && !b.Is(i, "WHERE") {
		return nil
	}
	var measured []*shard.Rule
	if status {
		measured = b.Layout.RulesOf(database, b.Mode.FoldsNames)
	}
	if like {
		measured = b.mayMatch(measured, i+1)
	}
	view, err := b.logicalView("TABLES", measured)
	if err != nil {
		return err
	}
	b.plan.Reusable = false // The label can hold the pattern.
	label := "Tables_in_" + database
	if like && b.At(i+1).Kind == scan.String {
		label += " (" + b.Name(i+1) + ")"
	}
	sql := newTemplate("SELECT " + b.listedColumns(label, status) + " FROM " + view + " t WHERE TABLE_SCHEMA=" + scan.QuoteText(database))
	condition := b.part(b.rest(i + 1))
	switch {
	case like && b.Mode.FoldsNames:
		sql.text(" AND TABLE_NAME LIKE ").add(condition)
	case like:
		sql.text(" AND TABLE_NAME COLLATE utf8mb3_bin LIKE ").add(condition)
	case i < len(b.Tokens): // The WHERE of SHOW names labels, which only HAVING can see.
		sql.text(" HAVING ").add(condition)
	}
	// The explicit limit overrides sql_select_limit.
	b.replace(b.All(), sql.text(" ORDER BY CAST(TABLE_NAME AS BINARY) LIMIT 18446744073709551615"))
	return nil
}

func (b *builder) listedColumns(label string, status bool) string {
	switch {
	case status && b.Mode.MariaDB:
		return strings.Join(statusColumns, ",") + ",MAX_INDEX_LENGTH Max_index_length,TEMPORARY `Temporary`"
	case status:
		return strings.Join(statusColumns, ",")
	case b.has("FULL"):
		return "TABLE_NAME " + scan.QuoteName(label) + ",TABLE_TYPE Table_type"
	}
	return "TABLE_NAME " + scan.QuoteName(label)
}
