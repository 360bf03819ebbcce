package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A list of fewer keys than this goes whole to each shard, which keeps the number of prepared statements small. A
// statement that locks rows is the exception: a shard would lock a gap for each key that it does not have.
const minSplitKeys = 64

// A keyList is the values of key IN (...), in a condition that every row must meet.
type keyList struct {
	key    *shard.Key
	values []Operand
}

// A KeySplit holds one run's long lists of keys by shard, so that no shard is sent the others' keys.
type KeySplit map[*keyList]map[int][]Operand

// ShardKeys selects one shard's part of a KeySplit. The zero value leaves every list whole.
type ShardKeys struct {
	Split KeySplit
	Shard int
}

// addKeyList makes templates leave a slot for a long list, which each shard's own keys will fill.
func (a *analysis) addKeyList(key *shard.Key, values []Operand, at syntax.Span) {
	locks := a.plan.LocksRows || !a.isQuery
	worthSplitting := len(values) >= minSplitKeys || len(values) > 1 && locks
	if !worthSplitting || key.Dated() || slices.ContainsFunc(values, func(o Operand) bool { return o.form != holeOperand || o.binary }) {
		return
	}
	list := &keyList{key, values}
	a.route.lists = append(a.route.lists, list)
	a.replace(at, new(Template).fill(piece{then: keyListSlot, list: list}))
}

// SplitKeys groups the keys of one run by shard. It returns nil if the statement has no long list.
func (s *ShardRoute) SplitKeys(a *Args, server shard.Weigher) KeySplit {
	if len(s.lists) == 0 {
		return nil
	}
	split := KeySplit{}
	for _, list := range s.lists {
		split[list] = list.byShard(a, server)
	}
	return split
}

// byShard returns nil if the list must stay whole. A server chooses how to compare from the types of all the values,
// so it might compare a part of a mixed list differently.
func (l *keyList) byShard(a *Args, server shard.Weigher) map[int][]Operand {
	shares := map[int][]Operand{}
	kind := a.Value(l.values[0]).Kind
	for _, o := range l.values {
		v := a.Value(o)
		if v.Kind != kind || !l.comparesExactly(v) {
			return nil
		}
		number, err := l.key.Place(v, shard.Compared, a.Mode, server)
		if err != nil {
			return nil
		}
		shares[number] = append(shares[number], o)
	}
	return shares
}

func (l *keyList) comparesExactly(v shard.Value) bool {
	switch l.key.Column.Class() {
	case schema.Integer:
		_, whole := scan.ParseInt(v.Data)
		return whole && (v.Kind == shard.Number || v.Kind == shard.String && len(v.Data) <= exactDigits)
	case schema.Text:
		return v.Kind == shard.String && scan.IsASCII(v.Data)
	}
	return v.Kind == shard.String || v.Kind == shard.Binary
}

func (k ShardKeys) appendList(r *wire.Request, a *Args, list *keyList) {
	values := list.values
	if shares := k.Split[list]; shares != nil {
		values = shares[k.Shard]
	}
	if values == nil {
		values = list.values[:1] // IN needs a value, and another shard's key matches no row here.
	}
	slots := len(values)
	if r.Binary { // The last key is repeated, so that few lengths need preparing.
		slots = min(paddedSize(slots), len(list.values))
	}
	for i := range slots {
		o := values[min(i, len(values)-1)]
		if i > 0 {
			r.SQL = append(r.SQL, ',')
		}
		if o.negative {
			r.SQL = append(r.SQL, '-')
		}
		a.appendHole(r, o.hole, o.param)
	}
}
