package points

import (
	"fmt"
	"strings"
	"testing"
)

var spellings = map[string]string{
	"commas":     "thread_count,a,b\n1,950,1200\n8,7100,9000.5\n1024,1234567,\n",
	"quoted":     "\r\n\"threads\",\"a\",\"b\"\r\n1,950,\"1200\"\r\n\r\n8, \"7100\",9000.5\r\n1024,1.234567e6,n/a\r\n,,\r\n \r\n",
	"semicolons": "n; a; b\n1; 950; 1200\n8; 7100; 9000.5\n1024; 1234567; -",
	"tabs":       "a\tClients\tb\r950\t1\t1200\r7100\t8\t9000.5\r1234567\t1024\t\r",
	"indexed":    ",threads,a,b,\n0,1,950,1200,\n1,8,7100,9000.5,\n2,1024,1234567,,\n",
}

func TestEverySpellingReadsTheSame(t *testing.T) {
	for name, text := range spellings {
		table, err := Parse(text, "")
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := fmt.Sprint(table.Series, table.Notes); got != "[{a [{1 950} {8 7100} {1024 1.234567e+06}]} {b [{1 1200} {8 9000.5}]}] []" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestHeadersAndMarks(t *testing.T) {
	for _, c := range [][3]string{
		{"1,10\n2,20\n", "", "[{column 2 [{1 10} {2 20}]}]"},
		{"size,a\n1,10\n", "", "[{a [{1 10}]}]"},
		{"threads,5.7,8.0,8.4\n1,1,2,3\n", "", "[{5.7 [{1 1}]} {8.0 [{1 2}]} {8.4 [{1 3}]}]"},
		{"n,a\n1,\"13,189\"\n", ".", "[{a [{1 13189}]}]"},
		{"n;a\n1;13.189\n", ".", "[{a [{1 13.189}]}]"},
		{"n;a\n1;13,189\n", ",", "[{a [{1 13.189}]}]"},
		{"n;a\n1;13.189\n", ",", "[{a [{1 13189}]}]"},
		{"n;a\n1.024;9.000,5\n", ",", "[{a [{1024 9000.5}]}]"},
		{"n,a\n1,13.189\n", "", "[{a [{1 13.189}]}]"},
	} {
		if table, err := Parse(c[0], c[1]); err != nil || fmt.Sprint(table.Series) != c[2] {
			t.Errorf("%q: %v (%v)", c[0], table, err)
		}
	}
	for text, decimal := range map[string]string{"n;a\n1;1.5\n": ",", "n;a\n1;1,5\n": "."} {
		if table, err := Parse(text, decimal); err == nil {
			t.Errorf("%q with the mark %s: %v", text, decimal, table)
		}
	}
}

func TestATableWithoutAHeaderGetsANote(t *testing.T) {
	table, err := Parse("1,13,189\n2,26,837\n", "")
	if err != nil || !strings.Contains(fmt.Sprint(table.Notes), "line 1 names no column clients or threads, so column 1 is the clients, and each ',' begins") {
		t.Error(table, err)
	}
}

func TestABadTableIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                               "it is empty",
		"n,a\n":                          "line 1 is a header, and no row follows",
		"n;a\n1;13.189\n":                `line 2, "a": "13.189" is not a throughput: its point or comma`,
		"n,a\n1,\"13,189\"\n":            "--decimal",
		"n;a\n1;1.5\n2;2,5\n":            `line 3, "a": "2,5"`,
		"n,a\n1,13,189\n":                "line 2 has 3 cells, and line 1 has 2",
		"n,a,b\n1,2\n":                   "line 2 has 2 cells",
		"n,a\n1,fast\n2,5\n":             `line 2, "a": "fast"`,
		"n,a\n1,5\n0,5\n":                `line 3: "0"`,
		"n,a\n1,5\ntwo,6\n3,7\n":         `line 3: "two"`,
		"n,a\n1,5\nTotal,5\n":            `line 3: "Total"`,
		"threads,a\nNaN,5\n2,6\n":        `line 2: "NaN"`,
		"threads,a\n,5\n2,6\n":           `line 2: ""`,
		"n,a\n1,5\n2,-5\n":               `"-5" is not a throughput`,
		"n,a\n1,Inf\n":                   `"Inf" is not a throughput`,
		"threads,connections,a\n1,2,3\n": "could be the clients",
		"n a b\n1 2 3\n":                 "line 1 has one cell",
		"| n | a |\n| 1 | 2 |\n":         "line 1 has one cell",
		"Results\nn,a\n1,2\n":            "line 1 has one cell",
		"Results,\nn,a\n1,2\n":           `line 2: "n"`,
		"n,a\n1,5\nn,a\n1,6\n":           `line 3: "n"`,
		"n,a\n1,5\n2;6\n3,7\n":           "line 3 has one cell",
		"n,a\n1,5\"\n":                   "line 2, column 4",
		"1,1000x\n2,5\n3,6\n":            `line 1, "column 2": "1000x"`,
		"one,4\n2,5\n3,6\n":              `line 1: "one"`,
		"threads,1,2,4\na,5,6,7\n":       `line 2: "a"`,
		"who,n,a\nx,1,5\ny,1,6\n":        `line 2, "who": "x"`,
		strings.Repeat("1,2\n", 6000):    "more than 10000",
		strings.Repeat("\n", maxBytes+1): "larger than",
	} {
		if _, err := Parse(text, ""); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.30q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range spellings {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		table, err := Parse(string(data), "")
		for i := 0; err == nil && i < len(table.Series); i++ {
			for _, p := range table.Series[i].Points {
				if !(p.Clients >= 1 && p.PerSecond >= 0 && p.PerSecond <= maxValue) {
					t.Errorf("%+v", p)
				}
			}
		}
	})
}
