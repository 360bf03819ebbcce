package kv

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/e2e/internal/harness"
)

var commandCount = flag.Int("commands", 12000, "how many random commands to compare, over all the families and both protocols")

const episodeLength = 200

func TestRandomCommands(t *testing.T) {
	t.Parallel()
	compareServers(t, startStore(t), startPeer(t))
}

func compareServers(t *testing.T, subject, peer string) {
	families := newGenerator(t, 0).order
	for i, family := range families {
		t.Run(family, func(t *testing.T) {
			g, reported := newGenerator(t, uint64(i)), map[string]bool{}
			pairs := []*pair{newPair(t, subject, peer, 2), newPair(t, subject, peer, 3)}
			for n := range max(len(pairs), *commandCount/len(families)/episodeLength) {
				p, steps := pairs[n%len(pairs)], append(g.episode(family, episodeLength), audit()...)
				if m := p.play(steps); m != nil && !reported[m.request[0]] {
					reported[m.request[0]] = true
					steps, m = p.shrink(steps, m)
					t.Errorf("seed %d, RESP%d:\n%s%s", *seed, p.protocol, listing(steps), m)
				}
			}
		})
	}
}

// audit reads back whatever an episode has left, lest a wrong write go unseen.
func audit() (steps []step) {
	for _, db := range []string{"0", "1"} {
		steps = append(steps, step{{"SELECT", db}}, step{{"KEYS", "*"}})
		for _, key := range strings.Fields("s0 s1 s2 l0 l1 l2 h0 h1 h2 e0 e1 e2 z0 z1 z2 g0 g1 x0 x1 p0 p1 p2 lex") {
			for _, read := range []string{"PEXPIRETIME K", "GET K", "LRANGE K 0 -1", "HGETALL K", "SMEMBERS K", "ZRANGE K 0 -1 WITHSCORES", "XINFO STREAM K FULL COUNT 0"} {
				r := strings.Fields(read)
				r[slices.Index(r, "K")] = key
				steps = append(steps, step{r})
			}
		}
	}
	return steps
}

// A pair is a connection to the server under test and one to the real server.
type pair struct {
	t             *testing.T
	subject, peer *wire
	protocol      int
	valkey        bool
}

func newPair(t *testing.T, subject, peer string, protocol int) *pair {
	p := &pair{t: t, subject: dialWire(t, subject), peer: dialWire(t, peer), protocol: protocol}
	hello := step{{"HELLO", strconv.Itoa(protocol)}}
	mustExchange(t, p.subject, hello)
	p.valkey = mustExchange(t, p.peer, hello)[0].item(1).text == "valkey"
	return p
}

func mustExchange(t *testing.T, w *wire, s step) []answer {
	answers, err := w.exchange(s...)
	harness.Must(t, err)
	return answers
}

// play runs steps on both servers from empty.
func (p *pair) play(steps []step) *mismatch {
	all := append(step{{"UNWATCH"}, {"SELECT", "0"}, {"FLUSHALL"}}, slices.Concat(steps...)...)
	return firstMismatch(all, mustExchange(p.t, p.subject, all), mustExchange(p.t, p.peer, all), p.valkey)
}

// shrink drops ever smaller runs of steps, as long as the same command still goes wrong.
func (p *pair) shrink(steps []step, m *mismatch) ([]step, *mismatch) {
	for size := len(steps) / 2; size > 0; size /= 2 {
		for end := len(steps); end > 0; end -= size {
			fewer := slices.Concat(steps[:max(end-size, 0)], steps[end:])
			if again := p.play(fewer); again != nil && again.request[0] == m.request[0] {
				steps, m = fewer, again
			}
		}
	}
	return steps, m
}

func listing(steps []step) string {
	var text strings.Builder
	for _, s := range steps {
		fmt.Fprintf(&text, "  %.400s\n", s)
	}
	return text.String()
}

type mismatch struct {
	request   request
	got, want answer
}

// String begins each reply shortly before they part.
func (m *mismatch) String() string {
	got, want, same := m.got.String(), m.want.String(), 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	skip := max(same-100, 0)
	return fmt.Sprintf("%.300s\n   got %.300s\n  want %.300s", m.request, got[skip:], want[skip:])
}

// firstMismatch is nil also if the servers first part in a way that Valkey is known to.
func firstMismatch(requests []request, got, want []answer, valkey bool) *mismatch {
	for _, m := range mismatches(requests, got, want) {
		if !valkey || !excused(m.request, m.got, m.want) {
			return &m
		}
		if mayDiverge(m.request) {
			break
		}
	}
	return nil
}

// mismatches takes the replies of EXEC and of the relay script as those of the commands within.
func mismatches(requests []request, got, want []answer) (all []mismatch) {
	var queued []request
	for i, r := range requests {
		switch n := len(queued); {
		case r[0] == "MULTI":
			queued = nil
		case want[i].kind == '+' && want[i].text == "QUEUED":
			queued = append(queued, r)
		case r[0] == "EXEC" && got[i].kind == '*' && n > 0 && len(got[i].items) == n && len(want[i].items) == n:
			all = append(all, mismatches(queued, got[i].items, want[i].items)...)
			continue
		case r[0] == "EVAL":
			r = r[3:]
		}
		if !agree(r, &got[i], &want[i]) {
			all = append(all, mismatch{r, got[i], want[i]})
		}
	}
	return all
}
