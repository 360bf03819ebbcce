package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

const catalogDatabase = "information_schema"

// These views have a row for each shard, and say in which column its database is.
var catalogViews = map[string]string{
	"TABLES": "TABLE_SCHEMA", "COLUMNS": "TABLE_SCHEMA", "STATISTICS": "TABLE_SCHEMA", "KEY_COLUMN_USAGE": "TABLE_SCHEMA",
	"TABLE_CONSTRAINTS": "TABLE_SCHEMA", "PARTITIONS": "TABLE_SCHEMA", "REFERENTIAL_CONSTRAINTS": "CONSTRAINT_SCHEMA",
	"CHECK_CONSTRAINTS": "CONSTRAINT_SCHEMA",
}

func (b *builder) isCatalogView(t *syntax.Table) bool {
	return len(b.Layout.Rules) > 0 && strings.EqualFold(b.databaseOf(t), catalogDatabase) && catalogViews[strings.ToUpper(t.Name)] != ""
}

func (b *builder) namesCatalog() bool { return slices.ContainsFunc(b.named, b.isCatalogView) }

// logicalView is a view of information_schema in which each model has its table's name, and other shards are absent.
func (b *builder) logicalView(name string) (string, error) {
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
		in, model := catalogViews[name]+"="+scan.QuoteText(rule.Database), scan.QuoteText(rule.Model.Table)
		hidden = append(hidden, " AND NOT ("+in+" AND TABLE_NAME<>"+model+" AND "+shard.NamesShard("TABLE_NAME", rule.Name)+")")
		for _, column := range []string{"TABLE_NAME", "REFERENCED_TABLE_NAME"} {
			cases[column] = append(cases[column], " WHEN "+in+" AND "+column+"="+model+" THEN "+scan.QuoteText(rule.Name))
		}
	}
	for _, c := range view.Columns {
		if item := scan.QuoteName(c.Name); cases[c.Name] == nil {
			items = append(items, item)
		} else {
			items = append(items, "CASE"+strings.Join(cases[c.Name], "")+" ELSE "+item+" END AS "+item)
		}
	}
	return "(SELECT " + strings.Join(items, ",") + " FROM " + catalogDatabase + "." + name + " WHERE 1" + strings.Join(hidden, "") + ")", nil
}

func (b *builder) presentCatalog() error {
	if len(b.named) > maxRefs {
		return wire.Refusef("where tables have rules, a statement on %s can name at most %d tables", catalogDatabase, maxRefs)
	}
	for _, t := range b.named {
		if !b.isCatalogView(t) {
			continue
		}
		view, err := b.logicalView(strings.ToUpper(t.Name))
		if err != nil {
			return err
		}
		if t.Alias == "" {
			view += " AS " + scan.QuoteName(t.Name)
		}
		b.replace(t.NameSpan, new(Template).text(view))
		// The server takes these tables' names in any case, and aliases only as written.
		for _, c := range b.tree.Columns {
			if t.Alias == "" && strings.EqualFold(c.Qualifier, t.Name) {
				b.replace(syntax.Span{From: c.From, To: c.To - 2}, new(Template).text(scan.QuoteName(t.Name)))
			}
		}
	}
	if q := b.tree.Query; q != nil {
		b.keepLabels(q.Items)
		b.keepCatalogLabels(q)
	}
	return nil
}

// keepCatalogLabels labels these views' columns as MariaDB does, as written, or as MySQL does, in capitals.
func (b *builder) keepCatalogLabels(q *syntax.Query) {
	if q.From == nil || q.From.Derived != nil || slices.ContainsFunc(b.named, func(t *syntax.Table) bool { return !strings.EqualFold(b.databaseOf(t), catalogDatabase) }) {
		return
	}
	for _, item := range q.Items {
		if item.Expr.Kind == syntax.Column && !item.Aliased {
			b.label(item, map[bool]string{true: item.Expr.Name, false: strings.ToUpper(item.Expr.Name)}[b.Mode.MariaDB])
		}
	}
}

// present answers SHOW and DESCRIBE from the models.
func (b *builder) present(rule *shard.Rule) error {
	i := b.skip(b.skip(b.start+1, "EXTENDED"), "FULL")
	switch show := b.Is(b.start, "SHOW"); {
	case show && b.Is(i, "TABLES"):
		return b.listTables(i+1, false)
	case show && b.phrase(i, "TABLE", "STATUS"):
		return b.listTables(i+2, true)
	case show && (b.Is(i, "COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS") || b.phrase(i, "CREATE", "TABLE")):
		i += 2
	case show || rule == nil:
		return nil
	case b.has("SELECT", "UPDATE", "DELETE", "INSERT", "REPLACE", "WITH") && slices.ContainsFunc(b.named, b.isSplit), b.has("ANALYZE"):
		return wire.Refusef("each shard of %s has its own plan; EXPLAIN ROUTE shows the statements to explain on the nodes", rule)
	default:
		i = b.start + 1
	}
	t := b.TableAt(i)
	if t == nil {
		return nil
	}
	if b.Is(t.To, "FROM", "IN") && t.To+1 < len(b.Tokens) {
		t.Database, t.To = b.Name(t.To+1), t.To+2
	}
	if b.isSplit(t) {
		b.replace(t.Span, new(Template).text(b.rule(t).Model.Quoted))
		b.plan.ShowsModels = true
		_, err := b.Catalog.Sharded(b.rule(t)) // which makes a missing model
		return err
	}
	return nil
}

var statusColumns = []string{
	"TABLE_NAME Name", "ENGINE Engine", "VERSION Version", "ROW_FORMAT Row_format", "TABLE_ROWS `Rows`", "AVG_ROW_LENGTH Avg_row_length",
	"DATA_LENGTH Data_length", "MAX_DATA_LENGTH Max_data_length", "INDEX_LENGTH Index_length", "DATA_FREE Data_free", "AUTO_INCREMENT `Auto_increment`",
	"CREATE_TIME Create_time", "UPDATE_TIME Update_time", "CHECK_TIME Check_time", "TABLE_COLLATION `Collation`", "CHECKSUM `Checksum`",
	"CREATE_OPTIONS Create_options", "TABLE_COMMENT `Comment`",
}

func (b *builder) listTables(i int, status bool) error {
	database := b.Database
	if b.Is(i, "FROM", "IN") {
		database, i = b.Name(i+1), i+2
	}
	like := b.Is(i, "LIKE") && i+2 == len(b.Tokens)
	if b.Layout.RulesOf(database, b.Mode.FoldsNames) == nil || i < len(b.Tokens) && !like && !b.Is(i, "WHERE") {
		return nil
	}
	view, err := b.logicalView("TABLES")
	if err != nil {
		return err
	}
	label, name := "Tables_in_"+database, "TABLE_NAME COLLATE utf8mb3_bin"
	if b.Mode.FoldsNames {
		name = "TABLE_NAME"
	}
	if b.plan.Reusable = false; like && b.At(i+1).Kind == scan.String {
		label += " (" + b.Name(i+1) + ")"
	}
	items := "TABLE_NAME " + scan.QuoteName(label)
	switch {
	case status && b.Mode.MariaDB:
		items = strings.Join(statusColumns, ",") + ",MAX_INDEX_LENGTH Max_index_length,TEMPORARY `Temporary`"
	case status:
		items = strings.Join(statusColumns, ",")
	case b.has("FULL"):
		items += ",TABLE_TYPE Table_type"
	}
	sql := new(Template).text("SELECT " + items + " FROM " + view + " t WHERE TABLE_SCHEMA=" + scan.QuoteText(database))
	if rest := b.part(syntax.Span{From: i + 1, To: len(b.Tokens)}); like {
		sql.text(" AND " + name + " LIKE ").add(rest)
	} else if i < len(b.Tokens) {
		sql.text(" HAVING ").add(rest)
	}
	b.replace(b.All(), sql.text(" ORDER BY CAST(TABLE_NAME AS BINARY) LIMIT 18446744073709551615"))
	return nil
}
