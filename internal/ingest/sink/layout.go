package sink

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/check/login"
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// layoutLifetime is how soon a new column is filled.
const layoutLifetime = time.Second

const (
	envelope     = "client VARBINARY(255) NOT NULL, id BINARY(8) NOT NULL, received_at DATETIME(6) NOT NULL"
	rawTable     = "CREATE TABLE IF NOT EXISTS %s (" + envelope + ", payload LONGBLOB NOT NULL, PRIMARY KEY (%s)) ENGINE=InnoDB"
	receiptTable = "CREATE TABLE IF NOT EXISTS %s (" + envelope + ", PRIMARY KEY (client, id), KEY (received_at)) ENGINE=InnoDB"
)

// A layout is how events become a table's rows. It never changes.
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

// A source is where a column's value comes from.
type source uint8

const (
	fromClient source = iota
	fromID
	fromClock
	fromPayload // from here on, the client has chosen it
	fromPayloadText
	fromTextField
	fromNumberField
	fromTimeField
	fromDateField
	fromJSONField
)

var receiptColumns = []column{{"client", fromClient}, {"id", fromID}, {"received_at", fromClock}}

// describe returns a layout that was read after since. It makes the tables that are missing, or may lack a shard.
func (t *Table) describe(ctx context.Context, since time.Time, incomplete bool) (*layout, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.layout != nil && t.layout.readAt.After(since) && !incomplete {
		return t.layout, nil
	}
	l, err := t.readLayout(ctx)
	if t.topic.Format == config.FormatRaw && (incomplete || login.ServerCode(err) == codeNoSuchTable) {
		if err = t.create(ctx); err == nil {
			l, err = t.readLayout(ctx)
		}
	}
	if err == nil && !l.keyed && (incomplete || t.layout == nil || t.layout.keyed) {
		if _, _, err = login.Query(ctx, t.db, "SHOW COLUMNS FROM "+t.receipts); err != nil {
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
	if login.ServerCode(err) == codeRefused { // it is sharded by time, which its key must then include
		_, err = t.db.ExecContext(ctx, fmt.Sprintf(rawTable, t.name, "client, id, received_at"))
	}
	return err
}

var (
	transactional = regexp.MustCompile(`(?im)^\) ENGINE=(InnoDB|RocksDB)\b`)
	envelopeKey   = regexp.MustCompile("(?im)^  (?:PRIMARY KEY|UNIQUE KEY `(?:[^`]|``)+`) \\((?:`client`,`id`|`id`,`client`)\\)")
	numberType    = regexp.MustCompile(`^((tiny|small|medium|big)?int|decimal|float|double|bit|year)\b`)
	binaryType    = regexp.MustCompile(`^\w*(blob|binary)\b`)
	generated     = regexp.MustCompile(`(?i)\b(VIRTUAL|STORED|PERSISTENT)\b`)
)

func (t *Table) readLayout(ctx context.Context) (*layout, error) {
	l := &layout{readAt: time.Now(), json: t.topic.Format == config.FormatJSON}
	_, created, err := login.Query(ctx, t.db, "SHOW /*master*/ CREATE TABLE "+t.name)
	if err != nil {
		return nil, err
	} else if len(created) == 0 || !transactional.MatchString(created[0][1]) {
		return nil, fmt.Errorf("it must be an InnoDB table, for a batch to be stored whole and for good")
	}
	_, described, err := login.Query(ctx, t.db, "SHOW /*master*/ COLUMNS FROM "+t.name)
	if err != nil {
		return nil, err
	}
	const nameAt, typeAt, extraAt = 0, 1, 5
	definition, types := created[0][1], map[string]string{}
	for _, d := range described {
		types[strings.ToLower(d[nameAt])] = d[typeAt]
	}
	enveloped := types["client"] != "" && slices.Contains([]string{"binary(8)", "varbinary(8)"}, types["id"])
	if !l.json && (!enveloped || types["payload"] == "") {
		return nil, fmt.Errorf("format raw needs the columns client, id BINARY(8) and payload")
	}
	l.keyed = enveloped && strings.HasPrefix(types["client"], "varbinary") && envelopeKey.MatchString(definition)
	_, partitioning, _ := strings.Cut(definition, "PARTITION BY")
	l.partitionedByPayload = l.json
	for _, d := range described {
		c, kind := column{name: d[nameAt]}, d[typeAt]
		automatic := strings.Contains(d[extraAt], "auto_increment")
		switch name := strings.ToLower(c.name); {
		case generated.MatchString(d[extraAt]):
			l.computed = append(l.computed, c.name)
			continue
		case name == "client" && enveloped:
			c.source = fromClient
		case name == "id" && enveloped:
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
		if !automatic { // or one event could use up every id
			l.columns = append(l.columns, c)
		}
	}
	return l, nil
}

// sourceFor says how a field is written for a type of column.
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
