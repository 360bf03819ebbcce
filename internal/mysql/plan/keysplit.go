package plan

import (
	"maps"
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
	key    *shard.Key // nil for that of a ValueList
	values []Operand
}

// minLocatedValues is the shortest ValueList.
const minLocatedValues = 256

// A ValueList is a long IN list of an integer column other than the shard key, in a condition that every row must meet.
// Reading the list can cost a small shard more than reading all its rows.
type ValueList struct {
	Ref    int
	Column *schema.Column
	list   *keyList
}

func (a *analysis) addValueList(e *syntax.Expr, refs []int) {
	if e.Kind != syntax.In || e.Negated || len(e.Args) <= minLocatedValues || !a.isQuery || a.plan.LocksRows || a.route.ValueList != nil {
		return
	}
	tested := a.columns[e.Args[0]]
	if tested.column == nil || tested.column.Class() != schema.Integer || !slices.Contains(refs, tested.ref) || a.route.Refs[tested.ref].isKey(tested.column) {
		return
	}
	in := a.comparison("IN", e.Args[1:]...)
	if in == nil || slices.ContainsFunc(in.values, isNoPlainHole) {
		return
	}
	a.route.ValueList = &ValueList{Ref: tested.ref, Column: tested.column, list: &keyList{values: in.values}}
	a.replace(tokens(e.Args[1].From, e.Args[len(e.Args)-1].To), new(Template).fill(piece{then: keyListSlot, list: a.route.ValueList.list}))
}

func isNoPlainHole(o Operand) bool { return o.form != holeOperand || o.binary }

// Integers returns one run's values or nil unless all are whole numbers.
func (l *ValueList) Integers(a *Args) map[int64]Operand {
	integers := map[int64]Operand{}
	for _, o := range l.list.values {
		v := a.Value(o)
		n, whole := scan.ParseInt(v.Data)
		if !whole || v.Kind != shard.Number {
			return nil
		}
		if v.Negative {
			n = -n
		}
		integers[n] = o
	}
	return integers
}

// With returns a split in which each shard gets only the given values of a list.
func (s KeySplit) With(l *ValueList, byShard map[int][]Operand) KeySplit {
	split := KeySplit{l.list: byShard}
	maps.Copy(split, s)
	return split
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
	if !worthSplitting || key.Dated() || slices.ContainsFunc(values, isNoPlainHole) {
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
		values = list.values[:1] // IN needs a value, and one of another shard matches no row here.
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
