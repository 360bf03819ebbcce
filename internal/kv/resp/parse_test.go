package resp

import (
	"fmt"
	"math"
	"testing"
)

// parseAll hands over the input a few bytes more at a time.
func parseAll(in []byte, step int) (commands string) {
	var p Parser
	for at, end := 0, 0; end < len(in); {
		end = min(end+step, len(in))
		for {
			args, used, err := p.Parse(in[at:end:end], nil)
			if err != nil {
				return commands + err.Error()
			} else if used == 0 {
				break
			}
			commands, at = commands+fmt.Sprintf("%q", args), at+used
		}
	}
	return commands
}

var streams = map[string]string{
	"*2\r\n$3\r\nGET\r\n$0\r\n\r\n*0\r\n*-1\r\n*1\r\n$12\r\n\r\n*1\r\n$1\r\nab\r\n*1": `["GET" ""][][]["\r\n*1\r\n$1\r\nab"]`,
	"set  k \"a\\x41\\n b\" 'it\\'s'\n\r\nPING\r\n":                                   `["set" "k" "aA\n b" "it's"][]["PING"]`,
	"GET \"a\"b\r\n":            "ERR Protocol error: unbalanced quotes in request",
	"*2\r\n$1\r\na\r\n+b\r\n":   "ERR Protocol error: expected '$', got '+'",
	"*1\r\n\r\n":                "ERR Protocol error: expected '$', got '\r'",
	"*1\r\n$01\r\na\r\n":        "ERR Protocol error: invalid bulk length",
	"*16777217\r\n$1\r\na\r\n ": "ERR Protocol error: invalid multibulk length",
}

func TestParsing(t *testing.T) {
	for in, want := range streams {
		for step := range len(in) {
			if got := parseAll([]byte(in), step+1); got != want {
				t.Fatalf("%q in pieces of %d: got %s, want %s", in, step+1, got, want)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for in := range streams {
		f.Add([]byte(in), uint8(1))
	}
	f.Fuzz(func(t *testing.T, in []byte, step uint8) {
		in = in[:min(len(in), maxLine)]
		if whole, pieces := parseAll(in, len(in)), parseAll(in, int(step)+1); whole != pieces {
			t.Errorf("whole %s, in pieces %s", whole, pieces)
		}
	})
}

func FuzzNumbers(f *testing.F) {
	for _, text := range []string{"0", "-9223372036854775808", "1e308", "-inf", "0.1", "007"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if n, ok := ParseInt(text); ok && fmt.Sprint(n) != string(text) {
			t.Errorf("%q is %d", text, n)
		}
		if value, ok := ParseFloat(text); ok {
			if again, _ := ParseFloat(AppendFloat(nil, value)); again != value || math.IsNaN(value) {
				t.Errorf("%q is %v, and then %v", text, value, again)
			}
		}
	})
}
