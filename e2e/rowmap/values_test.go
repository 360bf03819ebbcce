package rowmap_test

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"math"
	"net/netip"
	"strings"
	"time"
	_ "time/tzdata"

	"github.com/carpooldb/carpool/rowmap"
)

type words []string

func (w words) Value() (driver.Value, error) { return strings.Join(w, " "), nil }

func (w *words) Scan(src any) error {
	*w = append(*w, strings.Fields(string(src.([]byte)))...) // so that a dirty destination would show
	return nil
}

type identity struct {
	ID uint64 `sql:",primary"`
}

type kinds struct {
	identity
	Order    int8
	On       bool
	Bit      bool
	Ratio    float32
	Name     string
	Blob     []byte
	UUID     [4]byte
	Maybe    *int
	Big      sql.Null[uint64]
	Nick     sql.NullString
	Note     string      `sql:",implicitnull"`
	Address  netip.Addr  `sql:",string"`
	Packed   *netip.Addr `sql:",binary"`
	Words    words
	Shouting string `sql:",readonly"`
}

func testKinds(p place) {
	p.create("kinds", "id BIGINT UNSIGNED PRIMARY KEY, `order` INT DEFAULT 5, `on` BOOL DEFAULT TRUE, bit BIT(1), ratio FLOAT, name VARCHAR(20) DEFAULT 'x', `blob` BLOB, "+
		"uuid BINARY(4), maybe INT, big BIGINT UNSIGNED, nick TEXT, note TEXT, address VARCHAR(50), packed VARBINARY(16), words TEXT, shouting VARCHAR(20) AS (UPPER(name))")
	ctx, all, address := p.Context(), rowmap.MustTable[kinds]("kinds").On(p), netip.MustParseAddr("2001:db8::1")
	full := kinds{
		identity{math.MaxUint64}, -128, true, true, 0.1, `é'\ ?`, []byte{0, 255}, [4]byte{1, 0, 0, 0}, new(0), sql.Null[uint64]{V: 1 << 63, Valid: true},
		sql.NullString{Valid: true}, "note", address, &address, words{"a", "b"}, `É'\ ?`,
	}
	empty := kinds{identity: identity{0}}
	must(p.T, all.Insert(ctx, &full))
	must(p.T, all.Insert(ctx, &empty))
	p.is([]kinds{full, empty})(all.OrderBy("id DESC").All(ctx))
	p.is(full)(all.Get(ctx, full.ID))
	p.is(full)(all.Where(rowmap.Eq("address", address), rowmap.Eq("packed", address), rowmap.Eq("big", full.Big), rowmap.Eq("words", full.Words), rowmap.Lt("order", 0)).First(ctx))
	p.is(empty)(all.Where(rowmap.Eq("note", ""), rowmap.Eq("maybe", (*int)(nil)), rowmap.Eq("nick", sql.NullString{}), rowmap.IsNull("blob"), rowmap.Eq("on", false)).First(ctx))

	empty.identity, empty.Blob = full.identity, []byte{}
	p.is(int64(1))(all.Update(ctx, &empty))
	p.is(empty)(all.Get(ctx, full.ID))

	p.run("UPDATE kinds SET `order` = 128")
	p.fails("table kinds", `"order"`, "does not fit int8")(all.All(ctx))
	p.run("UPDATE kinds SET `order` = NULL")
	p.fails("table kinds", `"order"`, "NULL")(all.Get(ctx, 0))
	p.fails("table kinds", "absent")(rowmap.MustTable[struct{ Absent int }]("kinds").On(p).All(ctx))
	p.fails("identity", `unknown column "name"`)(rowmap.Select[identity](ctx, p, "SELECT id, name FROM kinds"))

	type counter struct {
		ID uint64 `sql:",primary,auto"`
	}
	p.create("counters", "id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY")
	p.run("INSERT INTO counters VALUES (9223372036854775808)")
	var next counter
	p.is(nil)(nil, rowmap.MustTable[counter]("counters").On(p).Insert(ctx, &next))
	p.is(counter{1<<63 + 1})(next, nil)
}

type doc struct {
	ID       int             `sql:",primary"`
	Plain    map[string]int  `sql:",json"`
	Pointer  *map[string]int `sql:",json"`
	Null     sql.Null[[]int] `sql:",json"`
	Implicit []string        `sql:",json,implicitnull"`
	Raw      json.RawMessage
}

func testJSON(p place) {
	p.create("docs", "id INT PRIMARY KEY, plain JSON, pointer JSON, `null` JSON, implicit JSON, raw JSON")
	ctx, docs := p.Context(), rowmap.MustTable[doc]("docs").On(p)
	rows := []doc{
		{1, map[string]int{"a": 1}, &map[string]int{"é'": 2}, sql.Null[[]int]{V: []int{1}, Valid: true}, []string{`"\`}, json.RawMessage(`[1]`)},
		{2, map[string]int{"b": 1}, new(map[string]int), sql.Null[[]int]{Valid: true}, []string{}, json.RawMessage(`null`)},
		{ID: 3},
	}
	must(p.T, docs.InsertAll(ctx, rows))
	p.is(rows)(docs.OrderBy("id").All(ctx))
	p.is([]string{"OBJECT,OBJECT,ARRAY,ARRAY,ARRAY", "OBJECT,NULL,NULL,ARRAY,NULL", "NULL"})(rowmap.Select[string](ctx, p,
		"SELECT CONCAT_WS(',', JSON_TYPE(plain), JSON_TYPE(pointer), JSON_TYPE(`null`), JSON_TYPE(implicit), JSON_TYPE(raw)) FROM docs ORDER BY id"))
	p.is(rows[2:])(docs.Where(rowmap.IsNull("pointer"), rowmap.Eq("raw", json.RawMessage(nil))).All(ctx))

	p.fails("table docs", "column raw")(nil, docs.Insert(ctx, &doc{ID: 4, Raw: json.RawMessage("{")}))
	p.run(`UPDATE docs SET plain = '{"a": "text"}' WHERE id = 1`)
	p.fails("table docs", `"plain"`, "json")(docs.Get(ctx, 1))
}

func testTimes(p place) {
	type moment struct {
		ID    int `sql:",primary"`
		At    time.Time
		Stamp time.Time `sql:",implicitnull"`
		Maybe sql.NullTime
	}
	p.create("moments", "id INT PRIMARY KEY, at DATETIME(6) NOT NULL, stamp TIMESTAMP(6) NULL, maybe DATETIME(6)")
	ctx, moments := p.Context(), rowmap.MustTable[moment]("moments")
	at := time.Date(2026, 7, 1, 23, 4, 5, 678901000, time.FixedZone("", -7*3600))
	for zone, stored := range map[string]string{"": "2026-07-02 06:04:05.678901", "&loc=Europe%2FBerlin": "2026-07-02 08:04:05.678901"} {
		ways := []place{p.with(zone), p.with(zone + "&parseTime=true")}
		for _, writer := range ways {
			must(p.T, moments.On(writer).Upsert(ctx, []moment{{1, at, at, sql.NullTime{Time: at, Valid: true}}, {ID: 2}}))
			p.is([]string{stored})(rowmap.Select[string](ctx, p, "SELECT at FROM moments WHERE id = 1"))
			for _, reader := range ways {
				got, err := moments.On(reader).Where(rowmap.Eq("at", at)).First(ctx)
				if err != nil || !got.At.Equal(at) || !got.Stamp.Equal(at) || !got.Maybe.Time.Equal(at) {
					p.Errorf("%q: got %v (%v)", zone, got, err)
				}
				p.is(moment{ID: 2})(moments.On(reader).Where(rowmap.Eq("at", time.Time{}), rowmap.IsNull("stamp")).First(ctx))
			}
		}
	}
}
