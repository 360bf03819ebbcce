package gateway_test

import (
	"fmt"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

func TestRenderingTakesTheTextFromWriteTemplateOrClient(t *testing.T) {
	var rendering gateway.Rendering // It is reused, as a gateway's is.
	params := []wire.Param{{Type: wire.TypeTiny, Value: []byte{7}}}
	_, q := planned(t, wire.Request{SQL: []byte("SELECT 1 FROM orders o WHERE id = ?"), Binary: true, Params: params})
	render := func(sql string, binary bool, params []wire.Param) {
		t.Helper()
		request, gotRenames := rendering.Render(q)
		expect(t, "text", string(request.SQL), sql)
		expect(t, "binary", request.Binary, binary)
		expect(t, "parameters", fmt.Sprint(request.Params), fmt.Sprint(params))
		expect(t, "renames", gotRenames, renames)
	}
	render("SELECT 1 FROM t_0001 o WHERE id = ?", true, params)
	q.Binary = false
	render("SELECT 1 FROM t_0001 o WHERE id =  7", false, nil)
	q.Write = gateway.OwnQuery(0, "DO 0").Write
	render("DO 0", false, nil)
	q.Write = nil
	q.Template = nil
	render("SELECT 1 FROM orders o WHERE id = ?", true, params)
}

func TestASessionsValueIsRenamedBack(t *testing.T) {
	var rendering gateway.Rendering
	_, q := planned(t, wire.Request{SQL: []byte("SELECT ROW_COUNT()")})
	for count := range int64(2) {
		q.Args.SessionValues[plan.RowCount] = count
		request, got := rendering.Render(q)
		sent := fmt.Sprintf("IF(1,%d,ROW_COUNT())", count)
		expect(t, "text", string(request.SQL), "SELECT "+sent)
		expect(t, "renames", got, reply.Renames{renames[0], {Sent: sent, Asked: "ROW_COUNT()"}})
	}
}

func TestValueOf(t *testing.T) {
	for want, columns := range map[shard.ValueKind][]wire.Column{
		shard.Number: {{Type: wire.TypeLong}, {Type: wire.TypeDecimal}, {Type: wire.TypeYear}},
		shard.Float:  {{Type: wire.TypeDouble}},
		shard.String: {{Type: wire.TypeBlob}, {Type: wire.TypeDate, Collation: wire.CollationBinary}},
		shard.Binary: {{Type: wire.TypeBlob, Collation: wire.CollationBinary}, {Type: wire.TypeBit, Collation: wire.CollationBinary}},
	} {
		for _, column := range columns {
			value, _ := gateway.ValueOf(&column, []byte("1"))
			expect(t, fmt.Sprint("kind of type ", column.Type), value.Kind, want)
		}
	}
	float := &wire.Column{Type: wire.TypeFloat}
	_, err := gateway.ValueOf(float, []byte("1"))
	expect(t, "a FLOAT is refused", wire.HasCode(err, wire.CodeNotSupported), true)
	value, _ := gateway.ValueOf(float, nil)
	expect(t, "kind of NULL", value.Kind, shard.Null)
}

// renderLookup returns the step that writes the text of a lookup on a shard.
func renderLookup(t testing.TB) func() {
	var rendering gateway.Rendering
	_, q := planned(t, wire.Request{SQL: []byte("/* trace */ SELECT * FROM orders WHERE id = 12345")})
	return func() { rendering.Render(q) }
}

func TestRenderingAllocatesNothing(t *testing.T) {
	expect(t, "allocations", testing.AllocsPerRun(100, renderLookup(t)), 0.0)
}

func BenchmarkRendering(b *testing.B) {
	render := renderLookup(b)
	b.ReportAllocs()
	for b.Loop() {
		render()
	}
}
