package main

import (
	"strings"
	"testing"
)

const sysbenchReport = `sysbench 1.0.20 (using system LuaJIT 2.1.0-beta3)

Threads started!

SQL statistics:
    queries performed:
        read:                            150000
        write:                           0
        other:                           50000
        total:                           200000
    transactions:                        100000 (19990.25 per sec.)
    queries:                             200000 (39980.50 per sec.)
    ignored errors:                      0      (0.00 per sec.)
    reconnects:                          0      (0.00 per sec.)

General statistics:
    total time:                          5.0024s
    total number of events:              100000

Latency (ms):
         min:                                    0.02
         avg:                                    0.80
         max:                                   21.40
         99th percentile:                        2.35
         sum:                                79900.11
`

func TestParseSysbench(t *testing.T) {
	got, err := parseSysbench(sysbenchReport)
	if want := (loadResult{queries: 200000, selects: 150000, perSecond: 39980.5, p99Millis: 2.35}); err != nil || got != want {
		t.Errorf("parseSysbench = %+v, %v; want %+v", got, err, want)
	}
}

func TestParseSysbenchRejectsABadRun(t *testing.T) {
	tests := []struct{ old, new, want string }{
		{"errors:                      0", "errors:                      3", "3 errors"},
		{"reconnects:                          0", "reconnects:                          2", "2 reconnects"},
		{"Threads started!", "FATAL: mysql_drv_query() returned error 2013", "fatal"},
		{"200000 (", "0 (", "no query"},
		{"99th", "95th", "no 99th percentile"},
		{sysbenchReport, "", "no query count"},
	}
	for _, test := range tests {
		_, err := parseSysbench(strings.Replace(sysbenchReport, test.old, test.new, 1))
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("with %q: error = %v, want %q", test.new, err, test.want)
		}
	}
}
