package stats

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"
)

func heapInUse() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestAMillionShapesStayWithinTheCap(t *testing.T) {
	const shapes, limit, bytesPerShape = 1_000_000, 2000, 2560
	var table Table
	before, hot, digest := heapInUse(), NewShape([]byte("hot")), []byte(strings.Repeat("x", 2*maxShapeText))
	long := NewShape(digest).Text
	for i := range shapes {
		shape := Shape{ID: uint64(i + 1), Text: long}
		if i >= shapes-20*limit { // those that stay have a text of their own
			shape = NewShape(fmt.Appendf(digest[:0], "%0*d", maxShapeText+1, i))
		}
		if table.Record(shape, &Run{}, 0, limit); i%100 == 0 {
			table.Record(hot, &Run{Took: time.Second}, 0, limit)
		}
	}
	if grown := heapInUse() - before; grown > limit*bytesPerShape {
		t.Errorf("%d shapes take %d bytes", limit, grown)
	}
	sum, total := Sum{}, uint64(0)
	sum.Add(&table)
	queries := sum.Queries()
	for _, q := range queries {
		total += q.Count
	}
	if len(queries) != limit+1 || total != shapes+shapes/100 || queries[0].Shape != "hot" || queries[0].Count < shapes/101 {
		t.Errorf("%d shapes count %d, led by %+v", len(queries), total, queries[0])
	}
}

func TestPercentiles(t *testing.T) {
	for _, unit := range []time.Duration{time.Microsecond, 7 * time.Microsecond, time.Millisecond, time.Second} {
		var table Table
		for i := range 1000 {
			table.Record(Shape{ID: 1}, &Run{Took: time.Duration(i+1) * unit}, 0, 1)
		}
		for _, share := range []float64{0.01, 0.5, 0.95, 0.99, 1} {
			estimate := table.entries[0].latency.Quantile(share) * float64(time.Microsecond)
			if ratio := estimate / (1000 * share * float64(unit)); ratio < 0.87 || ratio > 1.13 {
				t.Errorf("quantile %v of steps of %v is off by %v", share, unit, ratio)
			}
		}
	}
}
