package hll

import (
	"math"
	"slices"
	"strconv"
	"testing"
)

func TestFormsAgreeAndCountClosely(t *testing.T) {
	s := AppendEmpty(nil)
	dense, _ := s.toDense()
	for n := 1; n <= 50000; n++ {
		element := strconv.AppendInt(nil, int64(n), 10)
		_, want, _ := dense.Add(element)
		next, changed, err := s.Add(element)
		if s = next; err != nil || changed != want || !s.Dense() && len(s) > MaxSparseSize {
			t.Fatalf("element %d: changed %v, %d bytes, %v", n, changed, len(s), err)
		}
		if n%500 != 0 {
			continue
		}
		var union Union
		got, err := s.Count()
		if other, _ := dense.Count(); err != nil || union.Add(s) != nil || got != other || got != union.Count() {
			t.Fatalf("%d elements: counts of %d, %d and %d, %v", n, got, other, union.Count(), err)
		}
		if math.Abs(float64(got)/float64(n)-1) > 0.03 {
			t.Fatalf("%d elements count as %d", n, got)
		}
	}
	if !slices.Equal(s, dense) {
		t.Error("the sketch that began sparse has other bytes")
	}
}

func FuzzSketch(f *testing.F) {
	f.Add([]byte("\x7f\xff"), "a")
	f.Add([]byte("\x83\x83\x00\xff\x7f\xf2"), "b")
	f.Add([]byte("\x7f\xff\x7f\xff\x80\x40"), "c")
	f.Fuzz(func(t *testing.T, runs []byte, element string) {
		s := append(AppendEmpty(nil)[:headerSize], runs...)
		var union Union
		_, corrupt := s.Count()
		if (union.Add(s) == nil) != (corrupt == nil) {
			t.Fatal("a count and a union disagree on whether it is corrupt")
		}
		s, _, err := s.Add([]byte(element))
		if err == nil {
			s, err = union.AddTo(s)
		}
		if err == nil {
			_, err = s.Count()
		}
		if (err == nil) != (corrupt == nil) {
			t.Fatalf("before a change: %v, after: %v", corrupt, err)
		}
	})
}
