package shard

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// ValueKind is how a statement wrote a value.
type ValueKind uint8

const (
	Unknown ValueKind = iota
	Null
	Number // exact, in decimal digits
	Float
	String // in the client's character set
	Binary
)

// A Value is a literal or a parameter.
type Value struct {
	Kind     ValueKind
	Negative bool // a minus came before Data
	Data     []byte
}

// Use says what a statement does with a key's value.
type Use uint8

// A stored value is first fitted to the column. A compared one is not.
const (
	Compared Use = iota
	Stored
)

// ErrUnplaced reports a value whose shard cannot be known for certain.
var ErrUnplaced = errors.New("the key's value does not have the column's type")

// ErrOutside reports a key that no shard may hold.
var ErrOutside = errors.New("the key is outside the table's ranges")

// A Weigher asks a server for a string's weights in a column's collation,
// after cutting it to maxLength characters if that is not 0.
type Weigher interface {
	Weigh(column *schema.Column, text []byte, maxLength int) ([]byte, error)
	// TimeZone returns the time zone that the session has set, or "".
	TimeZone() string
}

// A Key is a rule together with its key column.
type Key struct {
	*Rule
	Column *schema.Column
	class  schema.Class
	least  int64
	most   uint64
}

// NewKey checks that the table can be sharded by the rule's key.
func NewKey(rule *Rule, table *schema.Table) (*Key, error) {
	column := table.Column(rule.Key)
	if column == nil {
		return nil, fmt.Errorf("it has no column %s, which is its shard key", rule.Key)
	}
	k := &Key{Rule: rule, Column: column, class: column.Class()}
	switch {
	case column.Generated || column.OnUpdate:
		return nil, fmt.Errorf("its shard key %s is generated, or changes ON UPDATE", column.Name)
	case k.class == schema.Integer && (!rule.Dated() || rule.zone != nil):
		k.least, k.most = column.Bounds()
	case rule.Dated() && column.DataType != "date" && column.DataType != "datetime" && (column.DataType != "timestamp" || rule.zone == nil):
		return nil, fmt.Errorf("its shard key %s is %s, and a %s needs a DATE or DATETIME, or with time_zone an integer or TIMESTAMP",
			column.Name, column.Definition, rule.By)
	case rule.Dated():
	case rule.By == config.ByRange:
		return nil, fmt.Errorf("its shard key %s is %s, and a range needs an integer", column.Name, column.Definition)
	case k.class == schema.Other:
		return nil, fmt.Errorf("its shard key %s is %s, and a hash needs an integer, CHAR, VARCHAR, BINARY or VARBINARY", column.Name, column.Definition)
	case k.class == schema.Text && !column.SimplyCollated() && rule.By == config.ByHash:
		return nil, fmt.Errorf("its shard key %s has the collation %s; use a _bin, _general_ci, _unicode_ci or _ai_ci one", column.Name, column.Collation)
	}
	return k, nil
}

// Alike reports whether rows whose keys compare equal are in shards of the same number, on the same node.
func (k *Key) Alike(other *Key) bool {
	sameLength := k.class != schema.Bytes || k.Column.DataType == other.Column.DataType
	return k.Rule.Alike(other.Rule) && k.class == other.class && k.Column.Collation == other.Column.Collation && sameLength && !k.Loose() && !other.Loose()
}

// Place returns the number of the shard for rows whose key is v.
func (k *Key) Place(v Value, use Use, mode scan.Mode, server Weigher) (int, error) {
	switch {
	case k.Dated():
		at, ok := k.moment(v, server)
		if !ok {
			return 0, ErrUnplaced
		}
		return k.period(at), nil
	case k.By == config.ByRange:
		n, ok := integerOf(v)
		if !ok {
			return 0, ErrUnplaced
		}
		n = n.clamp(k.least, k.most)
		number := n.magnitude / uint64(k.Width)
		if (n.negative && n.magnitude > 0) || number >= uint64(len(k.Shards)) {
			if use == Compared {
				return 0, nil // no shard has it, so any will do
			}
			return 0, fmt.Errorf("%w, which hold 0 to %d", ErrOutside, k.Width*len(k.Shards)-1)
		}
		return int(number), nil
	}
	hash, err := k.hash(v, use, mode, server)
	return int(hash % uint64(len(k.Shards))), err
}

func (k *Key) hash(v Value, use Use, mode scan.Mode, server Weigher) (uint64, error) {
	if v.Kind == Null {
		return 0, nil
	}
	if k.class == schema.Integer {
		n, ok := integerOf(v)
		if !ok {
			return 0, ErrUnplaced
		}
		return n.clamp(k.least, k.most).bits(), nil
	}
	if n, ok := scan.ParseUint(v.Data); ok && use == Stored && v.Kind == Number && !v.Negative && (v.Data[0] != '0' || n == 0 && len(v.Data) == 1) {
		v.Kind = String // a string column stores a number without sign or leading zeros as it is written
	}
	if v.Kind != String && v.Kind != Binary {
		return 0, ErrUnplaced // a number equals many strings: 5 equals both '5' and '05'
	}
	maxLength := 0
	if use == Stored {
		maxLength = k.Column.Length
	}
	if k.By == config.ByKingshardHash {
		return k.hashAsKingshard(v, use, mode, server)
	}
	if k.class == schema.Bytes {
		if v.Kind == String && mode.Converts {
			return 0, ErrUnplaced
		}
		return uint64(crc32.ChecksumIEEE(bytes.TrimRight(cut(v.Data, maxLength), "\x00"))), nil
	}
	if scan.IsASCII(v.Data) {
		return k.hashASCII(cut(v.Data, maxLength)), nil
	}
	if v.Kind == Binary {
		return 0, ErrUnplaced
	}
	weights, err := server.Weigh(k.Column, v.Data, maxLength)
	space := []byte(k.Column.ASCIIWeights[' '])
	for len(space) > 0 && bytes.HasSuffix(weights, space) {
		weights = weights[:len(weights)-len(space)]
	}
	return uint64(crc32.ChecksumIEEE(weights)), err
}

// hashASCII is the CRC-32 of the text's weights, without those of trailing spaces.
func (k *Key) hashASCII(text []byte) uint64 {
	weights := k.Column.ASCIIWeights
	for len(text) > 0 && (weights[text[len(text)-1]] == "" || weights[text[len(text)-1]] == weights[' ']) {
		text = text[:len(text)-1]
	}
	crc := ^uint32(0)
	for _, c := range text {
		for _, b := range []byte(weights[c]) {
			crc = crc32.IEEETable[byte(crc)^b] ^ crc>>8
		}
	}
	return uint64(^crc)
}

func cut(b []byte, maxLength int) []byte {
	if maxLength > 0 && len(b) > maxLength {
		return b[:maxLength]
	}
	return b
}
