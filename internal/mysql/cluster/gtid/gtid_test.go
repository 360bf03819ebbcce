package gtid

import "testing"

const a, b = "3e11fa47-71ca-11e1-9e33-c80aa9429562", "4E11FA47-71CA-11E1-9E33-C80AA9429562"

var comparisons = []struct {
	have, want string
	contains   bool
}{
	{"", "", true},
	{"0-1-5", "", true},
	{"", "0-1-5", false},
	{"0-1-10", "0-1-9", true},
	{"0-1-9", "0-1-10", false},
	{"0-2-10", "0-1-9", true},
	{"0-1-10", "0-1-9,1-1-1", false},
	{"1-1-1,0-1-10", "0-1-9,1-1-1", true},
	{a + ":1-5", a + ":1-5", true},
	{a + ":1-5:7", a + ":1-7", false},
	{a + ":1-5:6:7", a + ":1-7", true},
	{a + ":1-9", a + ":1-5:7", true},
	{a + ":2-9", a + ":1", false},
	{a + ":1-9", a + ":1,\n" + b + ":1", false},
	{b + ":1,\n" + a + ":1-9", a + ":1,\n" + b + ":1", true},
	{a + ":1-9", a + ":1:tag:1", false},
	{a + ":1:tag:1-9", a + ":1-2", false},
	{a + ":1:_t:1-9", a + ":_t:3", true},
}

func TestContains(t *testing.T) {
	for _, c := range comparisons {
		have, haveErr := Parse(c.have)
		want, wantErr := Parse(c.want)
		if haveErr != nil || wantErr != nil || have.Contains(want) != c.contains {
			t.Errorf("%q contains %q: not %v (%v, %v)", c.have, c.want, c.contains, haveErr, wantErr)
		}
	}
	for _, text := range []string{"0-1", "x", a + ":", a + ":5-1", "0-1-99999999999999999999"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range comparisons {
		f.Add(c.have, c.want)
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		part, partErr := Parse(first)
		whole, wholeErr := Parse(second + "," + first)
		if wholeErr == nil && (partErr != nil || !whole.Contains(part)) {
			t.Errorf("%v does not contain %v (%v)", whole, part, partErr)
		}
	})
}
