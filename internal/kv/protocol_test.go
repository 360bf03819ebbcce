package kv_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/netloop"
)

// Each pipeline goes in one write. The replies are Redis 7.2's, as -peer shows.
func TestPipelines(t *testing.T) {
	address := *peer
	if address == "" {
		address = start(t, "", netloop.Options{}).addr
	}
	const subscribed, message = `HELLO|>["subscribe" "a" 1]|`, `>["message" "a" "x"]|`
	varying := regexp.MustCompile(`^%\["server".*|^\+[\d.]+ \[.*?\]`)
	longest := "1." + strings.Repeat("0", 5117)
	for sent, want := range map[string]string{
		"HELLO 3|SUBSCRIBE a|PUBLISH a x|PING|UNSUBSCRIBE":                         subscribed + "1|" + message + `+PONG|>["unsubscribe" "a" 0]`,
		"HELLO 3|SUBSCRIBE a|MULTI|PUBLISH a x|EXEC|RESET":                         subscribed + "+OK|+QUEUED|[1]|" + message + "+RESET",
		"CLIENT REPLY OFF|SUBSCRIBE b|PING|UNSUBSCRIBE|CLIENT REPLY ON":            `["subscribe" "b" 1]|["unsubscribe" "b" 0]|+OK`,
		"CLIENT REPLY SKIP|RESET|PING":                                             "+PONG",
		"MONITOR|MONITOR|SLOWLOG RESET|ECHO a|PING":                                `+OK|+OK|"a"|MONITOR "ECHO" "a"|+PONG`,
		"DEL f|INCRBYFLOAT f " + longest + "|INCRBYFLOAT f " + longest + "0|DEL f": `0|"1"|-ERR value is not a valid float|1`,
		"CLIENT " + strings.Repeat("é", 100):                                       "-ERR unknown subcommand '" + strings.Repeat("é", 64) + "'. Try CLIENT HELP.",
	} {
		c := dial(t, address)
		c.send(strings.ReplaceAll(sent, "|", "\r\n"))
		for want := range strings.SplitSeq(want, "|") {
			got := varying.ReplaceAllStringFunc(c.read().String(), func(text string) string { return map[byte]string{'%': "HELLO", '+': "MONITOR"}[text[0]] })
			if got != want {
				t.Fatalf("%.80s: got %s, want %s", sent, got, want)
			}
		}
		c.conn.Close()
	}
}
