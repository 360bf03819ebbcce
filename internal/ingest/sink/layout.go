package sink

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/sqlclient"
)

// layoutLifetime is how long a table's definition is cached, and so how soon a new column is filled.
const layoutLifetime = time.Second

const (
	eventColumns = "client VARBINARY(255) NOT NULL, id BINARY(8) NOT NULL, received_at DATETIME(6) NOT NULL"
	rawTable     = "CREATE TABLE IF NOT EXISTS %s (" + eventColumns + ", payload LONGBLOB NOT NULL, PRIMARY KEY (%s)) ENGINE=InnoDB"
	receiptTable = "CREATE TABLE IF NOT EXISTS %s (" + eventColumns + ", PRIMARY KEY (client, id), KEY (received_at)) ENGINE=InnoDB"
)

// A layout says how events become the rows of a table. It never changes once it is read.
type layout struct {
	readAt   time.Time
	columns  []column
	computed []string
	json     bool
	// keyed is set if the table itself refuses a second row with the same client and id.
	keyed                bool
	partitionedByPayload bool
}

type column struct {
	name   string
	source source
}

type source uint8

const (
	fromClient source = iota
	fromID
	fromClock
	fromPayload // this source and those below are chosen by the client
	fromPayloadText
	fromTextField
	fromNumberField
	fromTimeField
	fromDateField
	fromJSONField
)

var receiptColumns = []column{{"client", fromClient}, {"id", fromID}, {"received_at", fromClock}}

// describe returns a layout that was read after since. It creates a missing raw table or table of receipts.
// incomplete says that an INSERT found no table, as when a shard is missing, so creating must be tried again.
func (t *Table) describe(ctx context.Context, since time.Time, incomplete bool) (*layout, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.layout != nil && t.layout.readAt.After(since) && !incomplete {
		return t.layout, nil
	}
	l, err := t.readLayout(ctx)
	if t.topic.Format == config.FormatRaw && (incomplete || sqlclient.ServerCode(err) == codeNoSuchTable) {
		if err = t.create(ctx); err == nil {
			l, err = t.readLayout(ctx)
		}
	}
	if err == nil && !l.keyed && (incomplete || t.layout == nil || t.layout.keyed) {
		if _, _, err = sqlclient.Query(ctx, t.db, "SHOW COLUMNS FROM "+t.receipts); err != nil {
			_, err = t.db.ExecContext(ctx, fmt.Sprintf(receiptTable, t.receipts))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.topic.Table, err)
	}
	t.layout = l
	return l, nil
}

func (t *Table) create(ctx context.Context) error {
	_, err := t.db.ExecContext(ctx, fmt.Sprintf(rawTable, t.name, "client, id"))
	if sqlclient.ServerCode(err) == codeRefused { // the table is sharded by time, so its key must include received_at
		_, err = t.db.ExecContext(ctx, fmt.Sprintf(rawTable, t.name, "client, id, received_at"))
	}
	return err
}

var (
	transactional = regexp.MustCompile(`(?im)^\) ENGINE=(InnoDB|RocksDB)\b`)
	eventKeyIndex = regexp.MustCompile("(?im)^  (?:PRIMARY KEY|UNIQUE KEY `(?:[^`]|``)+`) \\((?:`client`,`id`|`id`,`client`)\\)")
	numberType    = regexp.MustCompile(`^((tiny|small|medium|big)?int|decimal|float|double|bit|year)\b`)
	binaryType    = regexp.MustCompile(`^\w*(blob|binary)\b`)
	generated     = regexp.MustCompile(`(?i)\b(VIRTUAL|STORED|PERSISTENT)\b`)
)

func (t *Table) readLayout(ctx context.Context) (*layout, error) {
	l := &layout{readAt: time.Now(), json: t.topic.Format == config.FormatJSON}
	_, created, err := sqlclient.Query(ctx, t.db, "SHOW /*master*/ CREATE TABLE "+t.name)
	if err != nil {
		return nil, err
	} else if len(created) == 0 || !transactional.MatchString(created[0][1]) {
		return nil, fmt.Errorf("it must be an InnoDB table, for a batch to be stored whole and for good")
	}
	_, described, err := sqlclient.Query(ctx, t.db, "SHOW /*master*/ COLUMNS FROM "+t.name)
	if err != nil {
		return nil, err
	}
	const nameAt, typeAt, extraAt = 0, 1, 5
	definition := created[0][1]
	types := map[string]string{}
	for _, d := range described {
		types[strings.ToLower(d[nameAt])] = d[typeAt]
	}
	hasEventColumns := types["client"] != "" && slices.Contains([]string{"binary(8)", "varbinary(8)"}, types["id"])
	if !l.json && (!hasEventColumns || types["payload"] == "") {
		return nil, fmt.Errorf("format raw needs the columns client, id BINARY(8) and payload")
	}
	l.keyed = hasEventColumns && strings.HasPrefix(types["client"], "varbinary") && eventKeyIndex.MatchString(definition)
	_, partitioning, _ := strings.Cut(definition, "PARTITION BY")
	l.partitionedByPayload = l.json
	for _, d := range described {
		c := column{name: d[nameAt]}
		kind := d[typeAt]
		automatic := strings.Contains(d[extraAt], "auto_increment")
		switch name := strings.ToLower(c.name); {
		case generated.MatchString(d[extraAt]):
			l.computed = append(l.computed, c.name)
			continue
		case name == "client" && hasEventColumns:
			c.source = fromClient
		case name == "id" && hasEventColumns:
			c.source = fromID
		case name == "received_at" && sourceFor(kind) == fromTimeField:
			c.source = fromClock
		case name == "payload" && !l.json && binaryType.MatchString(kind):
			c.source = fromPayload
		case name == "payload" && !l.json:
			c.source = fromPayloadText
		case !l.json:
			continue
		case strings.Contains(definition, "json_valid("+scan.QuoteName(c.name)+")"):
			c.source = fromJSONField
		default:
			c.source = sourceFor(kind)
		}
		if (automatic || c.source < fromPayload) && regexp.MustCompile(`\b`+regexp.QuoteMeta(c.name)+`\b`).MatchString(partitioning) {
			l.partitionedByPayload = false
		}
		if !automatic { // a payload that could set an AUTO_INCREMENT column could use up every id
			l.columns = append(l.columns, c)
		}
	}
	return l, nil
}

// sourceFor chooses how a JSON field is converted for a column of the given type.
func sourceFor(kind string) source {
	switch {
	case kind == "json":
		return fromJSONField
	case kind == "date":
		return fromDateField
	case strings.HasPrefix(kind, "datetime") || strings.HasPrefix(kind, "timestamp"):
		return fromTimeField
	case numberType.MatchString(kind):
		return fromNumberField
	}
	return fromTextField
}
