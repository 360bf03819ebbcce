package main

import (
	"strings"
	"testing"
)

func atRates(rates ...float64) []sample {
	var samples []sample
	for _, rate := range rates {
		samples = append(samples, sample{perSecond: rate})
	}
	return samples
}

func TestRatiosAreTakenWithinRounds(t *testing.T) {
	rows := summarise(16, []string{direct, carpool}, map[string][]sample{
		direct:  atRates(100, 200, 400),
		haproxy: atRates(50, 100, 50),
		carpool: atRates(200, 100, 800),
	})
	// The ratio of the medians would be 1 for direct.
	want := row{clients: 16, target: carpool, sample: sample{perSecond: 200}, spread: 3.5, toFirst: 2, toHAProxy: 4}
	if len(rows) != 2 || rows[1] != want {
		t.Errorf("rows = %+v, want %+v", rows, want)
	}
}

func TestTableOfAnEvenNumberOfRoundsWithoutHAProxy(t *testing.T) {
	measured := func(perSecond, p99, proxy, server float64) sample {
		return sample{perSecond: perSecond, p99Millis: p99, proxyMicros: proxy, serverMicros: server}
	}
	rows := summarise(64, []string{direct, carpool}, map[string][]sample{
		direct:  {measured(1100, 9, 0, 30), measured(900, 8, 0, 32)},
		carpool: {measured(2200, 2, 9, 6), measured(900, 3, 10, 7)},
	})
	var table strings.Builder
	printTable(&table, rows)
	got := strings.Join(strings.Fields(table.String()), " ")
	want := "| 64 | direct | 1000 | 20% | 1.00 | - | 8.50 | - | 31.0 | 1.00 | " +
		"| 64 | carpool | 1550 | 84% | 1.50 | - | 2.50 | 9.5 | 6.5 | 0.21 |"
	if !strings.HasSuffix(got, want) {
		t.Errorf("table:\n%s\nwant it to end in %s", &table, want)
	}
}

func TestTheServersRatioIsTakenWithinRounds(t *testing.T) {
	rows := summarise(16, []string{direct, carpool}, map[string][]sample{
		direct:  {{serverMicros: 10}, {serverMicros: 20}, {serverMicros: 40}},
		carpool: {{serverMicros: 5}, {serverMicros: 30}, {serverMicros: 20}},
	})
	// The ratio of the medians would be 1.
	if got := rows[1].serverToFirst; got != 0.5 {
		t.Errorf("the ratio is %v, want 0.5", got)
	}
}

func TestColumnsAreAligned(t *testing.T) {
	columns := []column{textColumn("To", func(r row) string { return r.target }), proxyColumn("µs/query", "%.1f"), mergedColumn}
	var table strings.Builder
	printColumns(&table, columns, []row{{target: direct}, {target: carpool, sample: sample{proxyMicros: 9}}})
	const want = `
| To      | µs/query | SELECTs merged |
|---------|---------:|---------------:|
| direct  |        - |              - |
| carpool |      9.0 |             0% |
`
	if table.String() != want {
		t.Errorf("table:%swant:%s", &table, want)
	}
}
