package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A shorter list goes whole to each shard, which keeps its prepared statements few.
const minSplitKeys = 64

// A keyList is the values of key IN (...), in a condition that every row must meet.
type keyList struct {
	key    *shard.Key
	values []Operand
}

// A KeySplit holds one run's long lists of keys by shard, so that no shard is sent the others' keys.
type KeySplit map[*keyList]map[int][]Operand

// A ShardKeys is one shard's part of a KeySplit. The zero one leaves every list whole.
type ShardKeys struct {
	Split KeySplit
	Shard int
}

func (a *analysis) addKeyList(key *shard.Key, values []Operand, at syntax.Span) {
	if len(values) < minSplitKeys || key.Dated() || slices.ContainsFunc(values, func(o Operand) bool { return o.form != holeOperand || o.binary }) {
		return
	}
	list := &keyList{key, values}
	a.lists = append(a.lists, list)
	a.replace(at, new(Template).fill(piece{then: listFiller, list: list}))
}

// SplitKeys sorts the keys of one run.
func (s *ShardRoute) SplitKeys(a *Args, server shard.Weigher) (d KeySplit) {
	for _, list := range s.lists {
		if d == nil {
			d = KeySplit{}
		}
		d[list] = list.byShard(a, server)
	}
	return d
}

// byShard returns nil if a server might compare a part of the list otherwise than the whole.
func (l *keyList) byShard(a *Args, server shard.Weigher) map[int][]Operand {
	shares, kind := map[int][]Operand{}, a.Value(l.values[0]).Kind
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

func (h ShardKeys) appendList(r *wire.Request, a *Args, list *keyList) {
	values := list.values
	if shares := h.Split[list]; shares != nil {
		if values = shares[h.Shard]; values == nil {
			values = list.values[:1] // which no row there has
		}
	}
	slots := len(values)
	if r.Binary {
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
