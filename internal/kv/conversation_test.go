package kv_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/netloop"
)

var (
	peer    = flag.String("peer", "", "the address of a throwaway Redis to hold the conversations with instead, which is flushed")
	rewrite = flag.Bool("rewrite", false, "write the replies into the files")
)

// A conversation's line is an inline command, " => ", and its reply as show prints it. A line that starts with "2: "
// is for a second client. The command "." sends nothing, the reply "." reads nothing, and the reply "*" takes any.
// After " =~ " the order of the reply's items does not count. A blank line starts afresh.
func TestConversations(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	must(t, err)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			data, err := os.ReadFile(path)
			must(t, err)
			address := *peer
			if address == "" {
				address = start(t, "", netloop.Options{}).addr
			}
			paragraphs := strings.Split(strings.TrimSpace(string(data)), "\n\n")
			for i, paragraph := range paragraphs {
				paragraphs[i] = converse(t, address, paragraph)
			}
			if *rewrite {
				must(t, os.WriteFile(path, []byte(strings.Join(paragraphs, "\n\n")+"\n"), 0o600))
			}
		})
	}
}

func converse(t *testing.T, address, paragraph string) string {
	clients := []*client{dial(t, address), dial(t, address)}
	defer clients[0].conn.Close()
	defer clients[1].conn.Close()
	clients[0].do("FLUSHALL")
	lines := strings.Split(paragraph, "\n")
	for i, line := range lines {
		if strings.HasPrefix(line, "#") {
			continue
		}
		arrow := " => "
		if strings.Contains(line, " =~ ") {
			arrow = " =~ "
		}
		sent, want, _ := strings.Cut(line, arrow)
		c := clients[0]
		text, second := strings.CutPrefix(sent, "2: ")
		if second {
			c = clients[1]
		}
		if text != "." {
			c.send(text)
		}
		if want == "." {
			c.awaitBlocked(address)
			continue
		}
		reply := c.read()
		if arrow == " =~ " {
			slices.SortFunc(reply.items, func(a, b answer) int { return strings.Compare(a.String(), b.String()) })
		}
		if got := reply.String(); want != "*" && *rewrite {
			lines[i] = sent + arrow + got
		} else if want != "*" && got != want {
			t.Errorf("%s\n got %.500s\nwant %.500s", sent, got, want)
		}
	}
	return strings.Join(lines, "\n")
}
