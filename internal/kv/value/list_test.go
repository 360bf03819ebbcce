package value

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func checkList(t *testing.T, l *List, want [][]byte) {
	t.Helper()
	if got := slices.Collect(l.All()); l.Len() != len(want) || !slices.EqualFunc(got, want, bytes.Equal) {
		t.Fatalf("the list has %d elements and counts %d, or their order is wrong; want %d", len(got), l.Len(), len(want))
	}
	count, size := 0, 0
	for c := l.ends[Back]; c != nil; c = c.link[Front] {
		if count, size = count+int(c.count), size+listChunkOverhead+len(c.buf); c.count == 0 || c.count > 1 && !c.fits(0) {
			t.Fatalf("a chunk has %d elements in %d bytes", c.count, c.size())
		}
	}
	if count != l.count || size != l.bytes {
		t.Fatalf("the chunks have %d elements and %d bytes, the list says %d and %d", count, size, l.count, l.bytes)
	}
}

func TestListAgreesWithASlice(t *testing.T) {
	for seed, lengths := range [][]int{{0, 1, 2}, {1, 40, 254, 255}, {0, 300, 3000}, {1, 100, 100, listChunkSize - 10, listChunkSize}} {
		random, l := rand.New(rand.NewPCG(uint64(seed), 0)), NewList()
		var model [][]byte
		for step := range 4000 {
			v := bytes.Repeat([]byte{byte(250 + random.IntN(6))}, lengths[random.IntN(len(lengths))])
			end, i := End(random.IntN(2)), random.IntN(max(len(model), 1))
			// The model is turned so that end is its front.
			turn := func() {
				if end == Back {
					slices.Reverse(model)
				}
			}
			switch op := random.IntN(100); {
			case op < 20 || len(model) == 0:
				i = random.IntN(len(model) + 1)
				l.Insert(i, v)
				model = slices.Insert(model, i, v)
			case op < 35:
				l.Set(i, v)
				model[i] = v
			case op < 40:
				if !bytes.Equal(l.At(i), model[i]) {
					t.Fatalf("seed %d, step %d: element %d is wrong", seed, step, i)
				}
			default:
				turn()
				model = changeListEnd(t, l, model, end, op, i, v)
				turn()
			}
			if step%16 == 0 {
				checkList(t, l, model)
			}
		}
		clone := l.Clone().(*List)
		l.Drop(Front, l.Len())
		l.Push(Back, nil)
		checkList(t, clone, model)
	}
}

func changeListEnd(t *testing.T, l *List, model [][]byte, end End, op, i int, v []byte) [][]byte {
	t.Helper()
	switch {
	case op < 80:
		l.Push(end, v)
		return slices.Insert(model, 0, v)
	case op < 92:
		if !bytes.Equal(l.Pop(end), model[0]) {
			t.Fatal("popped the wrong element")
		}
		return model[1:]
	case op < 94:
		l.Drop(end, i%20)
		return model[i%20:]
	case op < 97:
		if !slices.EqualFunc(slices.Collect(l.From(end, i)), model[i:], bytes.Equal) {
			t.Fatalf("the elements from %d on are wrong", i)
		}
		return model
	}
	left := l.Remove(end, v, i%12)
	return slices.DeleteFunc(model, func(element []byte) bool {
		if !bytes.Equal(element, v) {
			return false
		}
		left--
		return left >= 0
	})
}

func TestASteadyListAllocatesNothing(t *testing.T) {
	l, v := NewList(), make([]byte, 100)
	for range 1000 {
		l.Push(Back, v)
	}
	if n := testing.AllocsPerRun(3, func() {
		for range 2000 {
			l.Push(Front, v)
			l.Pop(Back)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestAListStaysCompact(t *testing.T) {
	l := NewList()
	for i := range 20000 {
		l.Insert(min(i, 100), []byte(strconv.Itoa(1000+i%1000/999)))
	}
	if l.Bytes() > 20000*6*2 {
		t.Errorf("%d bytes after inserts at one place", l.Bytes())
	}
	if l.Remove(Front, []byte("1000"), l.Len()); l.Len() != 20 || l.Bytes() > 2*listChunkSize {
		t.Errorf("%d bytes for %d elements", l.Bytes(), l.Len())
	}
}
