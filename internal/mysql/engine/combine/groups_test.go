package combine

import (
	"errors"
	"slices"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// grouped adds the shards' rows, and returns the client's.
func grouped(t *testing.T, s *RowLayout, lines ...string) []string {
	t.Helper()
	groups, err := NewGroups(s)
	if err != nil {
		t.Fatal(err)
	}
	added := 0
	for _, line := range lines {
		row := s.Format.Append(nil, valuesOf(line))
		isNew, err := groups.Add(row)
		if err != nil {
			t.Fatal(err)
		}
		if isNew {
			added++
		}
		clear(row) // The caller may reuse its buffer.
	}
	got, err := collect(s, groups.Each)
	if err != nil || added != len(got) {
		t.Fatalf("%d groups were added, and Each gave %q, %v", added, got, err)
	}
	return got
}

// totalOf describes rows that have one aggregate, and then its hidden columns.
func totalOf(function string, columns ...wire.Column) *RowLayout {
	return newShape(plan.Scatter{Hidden: len(columns) - 1, Aggregates: []plan.Aggregate{{Function: function}}}, columns...)
}

func TestTotals(t *testing.T) {
	sum := totalOf("SUM", decimal(2))
	average := totalOf("AVG", decimal(4), decimal(0), integer)
	binaryCount := totalOf("COUNT", integer)
	binaryCount.Format.Binary = true
	for _, test := range []struct {
		shape *RowLayout
		rows  []string
		want  string
	}{
		{totalOf("COUNT", integer), []string{"2", "0", "5"}, "7"},
		{binaryCount, []string{eightBytes(255), eightBytes(1)}, eightBytes(256)},
		{sum, []string{"NULL", "0.10", "NULL", "0.20"}, "0.30"},
		{sum, []string{"NULL", "NULL"}, "NULL"},
		{sum, []string{"99999999999999999999.99", "0.01"}, "100000000000000000000.00"},
		// An average comes from the sums and counts, and not from the shards' averages.
		{average, []string{"1.0000|1|1", "NULL|NULL|0", "2.0000|4|2"}, "1.6667"},
		{average, []string{"NULL|NULL|0", "NULL|NULL|0"}, "NULL"},
		// A half rounds away from zero, and zero has no sign.
		{average, []string{"-1.0000|-1|1", "0.0000|0|31"}, "-0.0313"},
		{average, []string{"-1.0000|-1|1", "0.0000|0|99999"}, "0.0000"},
		// MIN and MAX compare the hidden key, and keep the visible value.
		{totalOf("MIN", text, integer), []string{"NULL|NULL", "ten|10", "nine|9", "NULL|NULL", "eleven|11"}, "nine"},
		{totalOf("MAX", text, integer), []string{"NULL|NULL", "nine|9", "ten|10", "NULL|NULL", "two|2"}, "ten"},
	} {
		if got := grouped(t, test.shape, test.rows...); !slices.Equal(got, []string{test.want}) {
			t.Errorf("%s of %q: got %q, want %q", test.shape.Aggregates[0].Function, test.rows, got, test.want)
		}
	}
}

func TestGroupsFollowWeightsAndSortByTheirTotals(t *testing.T) {
	// SELECT name, COUNT(*) ... GROUP BY name ORDER BY 2 DESC
	s := newShape(plan.Scatter{
		Hidden:     1,
		Groups:     []plan.SortKey{{WeightsOf: padded}},
		Aggregates: []plan.Aggregate{{Item: 1, Function: "COUNT"}},
		Order:      []plan.SortKey{{Hidden: -1, Item: 1, Descending: true}},
	}, text, integer, text)
	got := grouped(t, s, "b|9|B", "a|6|A", "NULL|1|NULL", "|2|", "A |4|A ", "NULL|2|NULL")
	if want := []string{"a|10", "b|9", "NULL|3", "|2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestInexactTotalsAreUnsuited(t *testing.T) {
	for _, s := range []*RowLayout{
		totalOf("SUM", double),
		totalOf("AVG", double, double, integer),
		totalOf("AVG", decimal(9), decimal(5), integer),
		totalOf("MIN", text, text),
		newShape(plan.Scatter{Hidden: 1, Groups: []plan.SortKey{{}}}, text, text),
	} {
		if _, err := NewGroups(s); !errors.Is(err, ErrUnsuited) {
			t.Errorf("%+v: got %v", s.Aggregates, err)
		}
	}
}
