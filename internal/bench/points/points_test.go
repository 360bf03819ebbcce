package points

import (
	"fmt"
	"strings"
	"testing"
)

var spellings = map[string]string{
	"commas":     "# 8 cores, 16 GB\nthread_count,a,b\n1,950,1200\n8,7100,9000.5\n1024,1234567,\n",
	"quoted":     "\ufeffResults, March\r\n\r\n\"threads\",\"a\",\"b\"\r\n1,950,\"1,200\"\r\n8,\"7,100\",\"9,000.5\"\r\n\"1,024\",\"1,234,567\",n/a\r\n,,\r\n",
	"european":   "sep=;\nTitle;;\nthreads;a;b\n1;950;1.200\n8;7.100;9.000,5\n1.024;1.234.567;-\n",
	"semicolons": "Run 3 of 4\nthreads; a; b\n1; 950; 1,200\n8; 7,100; 9,000.5\n1,024; 1,234,567\nTotal; 1,242,617; 10,200.5\n",
	"tabs":       "Lookups, MySQL 8.4 on 16 cores\na\tClients\tb\n950\t1\t1 200\n7\u00a0100\t8\t9'000.5\n1 234 567\t1024\t\n",
	"markdown":   "## QPS\n\n| threads | **a** | b |\n|--:|--:|--:|\n| 1 | 950 | 1,200 |\n| 8 | 7,100 | 9,000.5 |\n| 1024 | 12,34,567 | |\n\nTaken at night, on the big machine.\n",
	"client":     "+---+\n| n | a | b |\n+---+\n| 1 | 950 | 1200 |\n| 8 | 7100 | 9000.5 |\n| 1024 | 1.234567e6 | NULL |\n+---+\n3 rows in set (0.00 sec)\n",
	"spaces":     "# threads a b\n   1        950    1,200\n   8      7,100  9,000.5\n# 9 5 5\n1024  1,234,567  -\n",
	"units":      "threads,a,b\n-,qps,qps\n1,950,1200\nthreads,a,b\n8,7100,9000.5\n1024,1234567\n",
	"indexed":    ",threads,a,b,note\n0,1,950,1200,cold\n1,8,7100,9000.5,\n2,1024,1234567,,\n",
	"turned":     "threads,1,8,1024\na,950,7100,1234567\nb,1200,9000.5\n",
}

func TestEverySpellingReadsTheSame(t *testing.T) {
	for name, text := range spellings {
		table, err := Parse([]byte(text), "")
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := fmt.Sprint(table.Series); got != "[{a [{1 950} {8 7100} {1024 1.234567e+06}]} {b [{1 1200} {8 9000.5}]}]" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestHeadersAndMarks(t *testing.T) {
	for _, c := range [][3]string{
		{"1,10\n2,20\n", "", "[{column 2 [{1 10} {2 20}]}]"},
		{"threads,5.7,8.0,8.4\n1,1,2,3\n", "", "[{5.7 [{1 1}]} {8.0 [{1 2}]} {8.4 [{1 3}]}]"},
		{"n|a\n1|13,189\n", "", "[{a [{1 13189}]}]"},
		{"n;a\n1;13,189\n", ",", "[{a [{1 13.189}]}]"},
		{"n;a\n1;13.189\n", ",", "[{a [{1 13189}]}]"},
		{"n,a\n1,13.189\n", "", "[{a [{1 13.189}]}]"},
	} {
		if table, err := Parse([]byte(c[0]), c[1]); err != nil || fmt.Sprint(table.Series) != c[2] {
			t.Errorf("%q: %v (%v)", c[0], table, err)
		}
	}
}

func TestABadTableIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "no line has",
		"n;a\n1;13.189\n":                 "line 2: the point in 13.189",
		strings.Repeat("a\n", maxLines+1): "more than 20000 lines",
		"n,a\n1,13,189\n":                 "line 2 has 3 cells",
		"n,a\n1,fast\n2,5\n":              `line 2, "a": "fast"`,
		"n,a\n1,5\n0,5\n":                 `line 3: "0"`,
		"n,a\n1,5\ntwo,6\n3,7\n":          `line 3: "two"`,
		"threads,a\nNaN,5\n2,6\n":         `line 2: "NaN"`,
		"threads,a\n,5\n2,6\n":            `line 2: ""`,
		"n,a\n1,5\n2,-5\n":                `"-5" is not a throughput`,
		"n;a\n1;1.5\n2;2,5\n":             `"2,5"`,
		"threads,connections,a\n1,2,3\n":  "could be the clients",
		"n a b\n1 2 3\n2   4\n":           "line 3 has 2 cells",
		"n,a\n1,5\nn,a\n1,6\n":            "line 3 begins a second table",
		"n,a\n1,5\n2;6\n3,7\n":            `line 3: "2;6"`,
		"1,1000x\n2,5\n3,6\n":             `"1000x"`,
		"x,1,2,4\na,5,6,7\n":              "name their column or row",
		"who,n,a\nx,1,5\ny,1,6\n":         "a column of its own",
		strings.Repeat("1,2\n", 6000):     "more than 10000",
	} {
		if _, err := Parse([]byte(text), ""); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.30q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range spellings {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		table, err := Parse(data, "")
		for i := 0; err == nil && i < len(table.Series); i++ {
			for _, p := range table.Series[i].Points {
				if !(p.Clients >= 1 && p.PerSecond >= 0 && p.PerSecond <= maxValue) {
					t.Errorf("%+v", p)
				}
			}
		}
	})
}
