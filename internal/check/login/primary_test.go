package login

import (
	"errors"
	"strings"
	"testing"
)

func TestPrimary(t *testing.T) {
	// member takes its own state and role, and then the states of the others.
	member := func(state, role string, others ...string) Server {
		rows := [][]string{{"1", state, role}}
		for _, other := range others {
			rows = append(rows, []string{"0", other, "SECONDARY"})
		}
		r := Role{Writable: true, Grouped: true}
		r.place(rows)
		return Server{Role: r}
	}
	writable, readOnly, down := Server{Role: Role{Writable: true}}, Server{}, Server{Err: errors.New("refused")}
	for want, servers := range map[string][]Server{
		"chose a": {readOnly},
		"chose b": {down, writable, readOnly},
		"chose c": {writable, member("OFFLINE", ""), member("ONLINE", "PRIMARY", "ONLINE", "UNREACHABLE")},
		"chose d": {down, down, readOnly, {Role: Role{Writable: true, Grouped: true, GroupDenied: true}}},

		"a and c each claim":                            {writable, readOnly, writable},
		"a is unreachable: refused; b is read-only":     {down, readOnly},
		"a cannot reach a majority of its group; b is ": {member("ONLINE", "PRIMARY", "UNREACHABLE"), down},
	} {
		var all Servers
		for i := range servers {
			servers[i].Address = string(rune('a' + i))
			all = append(all, &servers[i])
		}
		var got string
		if primary, err := all.Primary(); err != nil {
			got = err.Error()
		} else {
			got = "chose " + primary.Address
		}
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
