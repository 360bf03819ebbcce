package kv_test

import (
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/netloop"
)

func TestPcallCannotCatchAKill(t *testing.T) {
	d := start(t, "", netloop.Options{})
	runner, killer := dial(t, d.addr), dial(t, d.addr)
	runner.send(`EVAL "while true do pcall(function() while true do end end) end" 0`)
	eventually(t, "the kill", func() bool { return killer.do("SCRIPT KILL") == "+OK" })
	if got := runner.read().String(); !strings.HasPrefix(got, "-ERR Script killed by user") {
		t.Errorf("got %s", got)
	}
	runner.expect(`EVAL "return 1" 0`, "1")
}
