package sqlclient

import (
	"errors"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/cluster/role"
)

func TestPrimary(t *testing.T) {
	member := func(claim role.Claim) Server {
		claim.Writable, claim.Grouped = true, true
		return Server{Claim: claim}
	}
	writable, readOnly, down := Server{Claim: role.Claim{Writable: true}}, Server{}, Server{Err: errors.New("refused")}
	for want, servers := range map[string][]Server{
		"chose a": {readOnly},
		"chose b": {down, writable, readOnly},
		"chose c": {writable, member(role.Claim{Outside: "is OFFLINE in its group"}), member(role.Claim{GroupPrimary: true})},
		"chose d": {down, down, readOnly, member(role.Claim{GroupDenied: errors.New("denied")})},

		"a and c each claim":                            {writable, readOnly, writable},
		"a is unreachable: refused; b is read-only":     {down, readOnly},
		"a cannot reach a majority of its group; b is ": {member(role.Claim{Outside: "cannot reach a majority of its group"}), down},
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
