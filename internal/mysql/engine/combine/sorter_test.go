package combine

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// A row of this shape is text for the client, and a hidden number to sort by.
var byNumber = newShape(plan.Scatter{Hidden: 1, Order: []plan.SortKey{{}}}, text, integer)

func newTestSorter(t *testing.T, runs, segmentSize int, diskLimit int64) *Sorter {
	t.Setenv("TMPDIR", t.TempDir())
	s, err := NewSorter(byNumber, runs, diskLimit)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	s.segmentSize = segmentSize
	return s
}

func numbered(value string, n int) []byte {
	return byNumber.Format.Append(nil, valuesOf(fmt.Sprint(value, "|", n)))
}

func TestSpillingDoesNotChangeTheResult(t *testing.T) {
	// With the smallest size every row is a long one. The middle size mixes long rows, segments and a tail.
	for _, segmentSize := range []int{1, 64, sortMemory} {
		s := newTestSorter(t, 4, segmentSize, 1<<20)
		var want []string
		for n := range 200 {
			want = append(want, fmt.Sprint(n, strings.Repeat("x", n*7%90)))
			if err := s.Add(n*n%7%3, numbered(want[n], n), inline); err != nil { // The last run stays empty.
				t.Fatal(err)
			}
		}
		if got, err := collect(byNumber, s.Each); err != nil || !slices.Equal(got, want) {
			t.Errorf("segments of %d: got %q, %v", segmentSize, got, err)
		}
		if spilled := s.file != nil; spilled != (segmentSize < sortMemory) {
			t.Errorf("segments of %d: spilled is %v", segmentSize, spilled)
		}
		if files, _ := os.ReadDir(os.TempDir()); len(files) > 0 {
			t.Errorf("%v would outlive a crash", files)
		}
	}
}

func TestAnotherRunMayBeAddedToDuringASpill(t *testing.T) {
	s := newTestSorter(t, 2, 16, 1<<20)
	first, second := strings.Repeat("a", 30), strings.Repeat("b", 30)
	err := s.Add(0, numbered(first, 1), func(write func()) {
		if err := s.Add(1, numbered(second, 2), inline); err != nil {
			t.Error(err)
		}
		write()
	})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := collect(byNumber, s.Each); err != nil || !slices.Equal(got, []string{first, second}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTheDiskLimitHolds(t *testing.T) {
	s := newTestSorter(t, 1, 16, 100)
	var err error
	for n := 0; n < 100 && err == nil; n++ {
		err = s.Add(0, numbered("row", n), inline)
	}
	if info, _ := s.file.Stat(); !errors.Is(err, ErrDiskLimit) || info.Size() > 100 {
		t.Errorf("got %v, with %d bytes", err, info.Size())
	}
}

func TestARunOutOfOrderIsRefused(t *testing.T) {
	s := newTestSorter(t, 1, sortMemory, 0)
	for _, n := range []int{2, 1} {
		if err := s.Add(0, numbered("row", n), inline); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := collect(byNumber, s.Each); err == nil || !strings.Contains(err.Error(), "out of order") {
		t.Errorf("got %v", err)
	}
}

func TestInexactSortKeysAreUnsuited(t *testing.T) {
	for _, key := range []wire.Column{text, {Type: wire.TypeFloat}, {Type: wire.TypeDouble, Decimals: 2}} {
		if _, err := NewSorter(newShape(*byNumber.Scatter, text, key), 2, 0); !errors.Is(err, ErrUnsuited) {
			t.Errorf("type %d: got %v", key.Type, err)
		}
	}
}
