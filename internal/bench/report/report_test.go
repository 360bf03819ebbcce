package report

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

func resultOf(rates ...float64) *Result {
	p := &Point{Clients: 8}
	for _, rate := range rates {
		p.Rounds = append(p.Rounds, Round{PerSecond: rate, P99: 1000 / rate})
	}
	return &Result{Version: Version, Targets: []*Target{{Name: "a", Points: []*Point{p}}}}
}

func TestCompare(t *testing.T) {
	base := resultOf(100, 104, 97, 102, 99)
	for _, c := range []struct {
		after *Result
		want  string
		fails bool
	}{
		{base, "no difference (p=1.000)", false},
		{resultOf(90, 103, 80, 85, 101), "no difference", false},
		{resultOf(120, 121, 125, 119, 130), "+21.0%, better (p=0.008)", false},
		{resultOf(96, 96.5, 96.2, 95, 96.1), "-3.9%, worse", false},
		{resultOf(80, 81, 85, 79, 70), "-20.0%, worse", true},
		{resultOf(100, 101), "too few rounds", true},
	} {
		comparison, err := Compare(base, c.after, 5)
		if err != nil {
			t.Fatal(err)
		}
		if row := fmt.Sprint(comparison.Tables[0].Rows[0]); !strings.Contains(row, c.want) || !strings.Contains(row, "100 97 to 104") || (comparison.Failures != nil) != c.fails {
			t.Errorf("got %s %v, want %s", row, comparison.Failures, c.want)
		}
	}
	more := resultOf(100, 104, 97, 102, 99)
	more.Targets[0].Points = append(more.Targets[0].Points, &Point{Clients: 9, Rounds: make([]Round, 1)})
	if comparison, _ := Compare(more, base, 5); !strings.Contains(fmt.Sprint(comparison.Failures), "9 clients was not measured") {
		t.Error(comparison.Failures)
	}
}

// The file was written by the first release, and must never be made again.
func TestVersion1OpensWhole(t *testing.T) {
	data, _ := os.ReadFile("testdata/version1.json")
	r, err := Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := r.JSON(); string(again) != string(data) {
		t.Error("it changed on being read and written")
	}
	if _, err := Parse([]byte(`{"version": 2, "targets": 5}`)); !strings.Contains(fmt.Sprint(err), "version 2") {
		t.Error(err)
	}
}

func TestAFileLargerThanAnyRunIsRefused(t *testing.T) {
	const point = `{"clients": 1, "rounds": [{}]}`
	for want, targets := range map[string]string{
		"values":             strings.Repeat("{},", maxValues) + "{}",
		"targets":            strings.Repeat("{},", MaxTargets) + "{}",
		"numbers of clients": `{"points": [` + strings.Repeat(point+",", MaxPoints) + point + "]}",
	} {
		if _, err := Parse([]byte(`{"version": 1, "targets": [` + targets + "]}")); !strings.HasSuffix(fmt.Sprint(err), want) {
			t.Errorf("too many %s: %v", want, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	seed, _ := resultOf(1, 2, 3).JSON()
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := Parse(data); err == nil {
			Print(io.Discard, r.Tables()...)
			if c, err := Compare(r, r, 0); err == nil && strings.Contains(fmt.Sprint(c.Failures), ", worse (p=") && len(r.Targets) == 1 && len(r.Targets[0].Points) == 1 {
				t.Error(c.Failures)
			}
		}
	})
}
