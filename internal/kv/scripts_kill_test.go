package kv_test

import (
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/netloop"
)

func expectStart(t *testing.T, got, want string) {
	t.Helper()
	if !strings.HasPrefix(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
}

// busyWith returns a client whose command is running, and another that has been told so.
func busyWith(t *testing.T, commands ...string) (runner, other *client) {
	d := start(t, "", netloop.Options{})
	runner, other = dial(t, d.addr), dial(t, d.addr)
	runner.expect("CONFIG SET busy-reply-threshold 1", "+OK")
	for _, command := range commands[:len(commands)-1] {
		runner.do(command)
	}
	runner.send(commands[len(commands)-1])
	eventually(t, "BUSY", func() bool { return strings.HasPrefix(other.do("GET k"), "-BUSY Redis is busy running a script.") })
	return runner, other
}

func TestScriptKillReachesEveryLoop(t *testing.T) {
	for _, source := range []string{
		"while true do redis.call('get', 'k') end",
		"while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
		"xpcall(function() while true do end end, function() while true do end end) while true do end",
		"string.find(('a'):rep(99), ('a*'):rep(30) .. 'b')",
		"table.insert({}, -2^31, 1)",
	} {
		runner, other := busyWith(t, `EVAL "`+source+`" 0`)
		eventually(t, "the refusal", func() bool { return strings.Contains(other.do("FUNCTION KILL"), "only call SCRIPT KILL") })
		other.expect("SCRIPT KILL", "+OK")
		expectStart(t, runner.read().String(), "-ERR Script killed by user")
		other.expect(`EVAL "return 1" 0`, "1")
		expectStart(t, other.do("SCRIPT KILL"), "-NOTBUSY")
	}
}

func TestFunctionKill(t *testing.T) {
	runner, other := busyWith(t, `FUNCTION LOAD "#!lua name=l\nredis.register_function('spin', function() while true do end end)"`, "FCALL spin 0 x")
	eventually(t, "the function", func() bool {
		return strings.HasPrefix(other.do("FUNCTION STATS"), `["running_script" ["name" "spin" "command" ["FCALL" "spin" "0" "x"] "duration_ms"`)
	})
	expectStart(t, other.do("SCRIPT KILL"), "-BUSY Redis is busy running a script. You can only call FUNCTION KILL")
	other.expect("FUNCTION KILL", "+OK")
	expectStart(t, runner.read().String(), "-ERR Script killed by user")
	expectStart(t, other.do("FUNCTION KILL"), "-NOTBUSY")
}

// The script ends when it sees a second client leave, which is all that can happen while it runs.
func TestAScriptThatHasWrittenIsUnkillable(t *testing.T) {
	d := start(t, "", netloop.Options{})
	runner, killer := dial(t, d.addr), dial(t, d.addr)
	killer.expect("PING", "+PONG")
	runner.expect("PING", "+PONG")
	runner.send(`EVAL "redis.call('set', 'k', 1) repeat until redis.call('info', 'clients'):find('connected_clients:1') return 7" 0`)
	// FUNCTION KILL cannot stop a script, so it is safe to ask before the write.
	eventually(t, "the write", func() bool { return strings.HasPrefix(killer.do("FUNCTION KILL"), "-UNKILLABLE") })
	expectStart(t, killer.do("SCRIPT KILL"), "-UNKILLABLE")
	killer.conn.Close()
	expectStart(t, runner.read().String(), "7")
	runner.expect("GET k", `"1"`)
}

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
