package engine

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/netloop"
)

// maxInlineBytes bounds the rows that travel inside a statement.
const maxInlineBytes = 512 << 10

func typeOf(c *schema.Column) string {
	if c.Charset == "" {
		return c.Definition
	}
	return c.Definition + " CHARACTER SET " + c.Charset + " COLLATE " + c.Collation
}

// A server can be set to refuse a table without a primary key. MySQL can also give it an AUTO_INCREMENT column, which
// would change LAST_INSERT_ID(). So a table for gathered rows that would have no primary key can get this one.
const (
	addedKey = ", _carpool_row BIGINT UNSIGNED NOT NULL INVISIBLE DEFAULT (UUID_SHORT()) PRIMARY KEY"
	// Only a MySQL that has invisible columns reads this comment.
	addedKeyOnMySQL = " /*!80023 " + addedKey + " */"
)

func createTemporary(t *netloop.Task, servers Servers, tx *txn.Transaction, node int, name string, rows *transfer) error {
	return createWithKeyIfNeeded(t, servers, tx, node, func(key string) string { return "CREATE TEMPORARY TABLE " + name + temporaryDefinition(rows, key) })
}

// createWithKeyIfNeeded runs the statement for a temporary table, which sql returns given what to add if that has no primary key.
func createWithKeyIfNeeded(t *netloop.Task, servers Servers, tx *txn.Transaction, node int, sql func(key string) string) error {
	err := runOwn(t, servers, ownRead, node, sql(addedKeyOnMySQL))
	// MariaDB gets the key only if it insists, because by default it logs statements, for which UUID_SHORT() is unsafe.
	if wire.HasCode(err, wire.CodePrimaryKeyNeeded) {
		err = runOwn(t, servers, ownRead, node, sql(addedKey))
	}
	if wire.HasCode(err, wire.CodeDatabaseDenied) || wire.HasCode(err, wire.CodeUnknownDatabase) {
		return errNoTemporaryTables
	}
	if err == nil {
		tx.NoteTemporaryTable()
	}
	return err
}

// temporaryDefinition returns what follows the name in CREATE TEMPORARY TABLE for gathered rows.
func temporaryDefinition(rows *transfer, keyIfNone string) string {
	hasVisible := slices.ContainsFunc(rows.columns, func(c *schema.Column) bool { return !c.Invisible })
	var parts []string
	for _, c := range rows.columns {
		text := typeOf(c)
		if c.JSON {
			text = "JSON"
		}
		// An invisible column must have a default, and NULL is the only one that suits every type.
		invisible := c.Invisible && hasVisible
		needsNull := invisible && kindOf(c) != shard.Number && !slices.Contains(rows.ref.Table.Identity(), c)
		nullable := c.Nullable || rows.optional && c != rowNumber
		switch {
		case nullable && invisible || needsNull:
			text += " NULL INVISIBLE"
		case nullable:
			text += " NULL"
		case invisible:
			text += " NOT NULL INVISIBLE DEFAULT 0"
		default:
			text += " NOT NULL"
		}
		parts = append(parts, scan.QuoteName(c.Name)+" "+text)
	}
	keys := temporaryKeys(rows)
	definition := strings.Join(append(parts, keys...), ",")
	if !slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, "PRIMARY") }) {
		definition += keyIfNone
	}
	return " (" + definition + ") ENGINE=InnoDB"
}

// temporaryKeys keeps the unique keys, from which a server learns what depends on a group's key, and adds an index
// for each column that the statement joins by.
func temporaryKeys(rows *transfer) (keys []string) {
	const maxIndexes, maxIndexedText = 8, 255
	ref := rows.ref
	isLeftOut := func(c *schema.Column) bool { return !slices.Contains(rows.columns, c) }
	var indexed []*schema.Column
	if rows.numbered {
		keys = append(keys, "PRIMARY KEY ("+rowNumber.Name+")")
	}
	for _, index := range ref.Table.Unique {
		if rows.reduced || !index.Seekable || ref.Key != nil && !ref.Key.EnforcesUnique(index) || slices.ContainsFunc(index.Columns, isLeftOut) {
			continue
		}
		kind := "UNIQUE"
		if index.Name == "PRIMARY" {
			kind = "PRIMARY"
		}
		keys = append(keys, kind+" KEY ("+quoteColumns(index.Columns)+")")
		indexed = append(indexed, index.Columns[0])
	}
	for _, c := range ref.Indexed[:min(len(ref.Indexed), maxIndexes)] {
		if c.Class() != schema.Other && c.Length <= maxIndexedText && !slices.Contains(indexed, c) && !isLeftOut(c) {
			keys = append(keys, "KEY ("+scan.QuoteName(c.Name)+")")
		}
	}
	return keys
}

const inlineAdvice = "grant CREATE TEMPORARY TABLES, and run it outside a read-only transaction"

// These functions treat MariaDB's JSON columns differently from other text.
var buildsJSON = regexp.MustCompile(`(?i)json_(array|object|set|insert|replace)`)

// inlineTable returns a subquery that holds gathered rows, for where no temporary table can. args is the statement.
func inlineTable(t *netloop.Task, rows *transfer, args *plan.Args) (string, error) {
	var items, columns []string
	for i, c := range rows.columns {
		name := scan.QuoteName(c.Name)
		item, declared := name, typeOf(c)
		isBinary := kindOf(c) == shard.Binary
		// A subquery has no invisible columns, so where * would show one it must be left out.
		wouldShow := c.Invisible && rows.ref.Starred
		switch {
		case wouldShow && !rows.ref.Written && !slices.Contains(rows.ref.Named, c):
			continue
		case c.DataType == "bit" || wouldShow,
			args.Mode.MariaDB && (c.DataType == "enum" || c.DataType == "set" || c.JSON && buildsJSON.Match(args.Text)),
			isBinary && c.Class() != schema.Bytes && !strings.HasSuffix(c.DataType, "blob"):
			return "", wire.Refusef("%s.%s (%s) can be gathered only into a temporary table; %s", rows.ref.Name, c.Name, c.DataType, inlineAdvice)
		case isBinary && c.Class() == schema.Bytes:
			item = "UNHEX(" + name + ")"
			declared = fmt.Sprintf("VARCHAR(%d) CHARACTER SET ascii", 2*c.Length)
		case isBinary:
			item = "UNHEX(" + name + ")"
			declared = "MEDIUMTEXT CHARACTER SET ascii"
		case c.DataType == "json":
			item = "CAST(" + name + " AS JSON)"
			declared = "LONGTEXT CHARACTER SET utf8mb4"
		}
		items = append(items, item+" AS "+name)
		columns = append(columns, fmt.Sprintf("%s %s PATH '$[%d]' ERROR ON ERROR", name, declared, i))
	}
	document, err := inlineDocument(t, rows)
	// The LIMIT makes the server store the rows once, and index them as it needs.
	return fmt.Sprintf("(SELECT %s FROM JSON_TABLE(_utf8mb4 X'%x','$[*]' COLUMNS(%s)) j LIMIT %s)",
		strings.Join(items, ","), document, strings.Join(columns, ","), noLimit), err
}

// inlineDocument returns the rows as a JSON array of arrays of strings.
func inlineDocument(t *netloop.Task, rows *transfer) ([]byte, error) {
	document := [][]any{}
	size := 0
	err := rows.each(t, func(values [][]byte) error {
		row := make([]any, len(values))
		for at, data := range values {
			size += len(data) + 1
			switch column := rows.columns[at]; {
			case data == nil:
			case kindOf(column) == shard.Binary:
				row[at] = hex.EncodeToString(data)
			case column.DataType == "year" && string(data) == "0":
				row[at] = "0000" // As text, "0" means the year 2000.
			default:
				row[at] = string(data)
			}
		}
		if size > maxInlineBytes {
			return wire.Refusef("so many rows of %s can be gathered only into a temporary table; filter them, or %s", rows.ref.Name, inlineAdvice)
		}
		document = append(document, row)
		return rows.checkJSON(values)
	})
	if err != nil {
		return nil, err
	}
	return json.Marshal(document)
}
