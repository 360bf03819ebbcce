// Package apps checks that real clients cannot tell the proxy from a plain server.
package apps

import (
	"fmt"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

// mainTable is the table that every application has and that a layout may shard by id.
const mainTable = "articles"

// A layout is a way to spread the applications' data behind the proxy.
type layout struct {
	name   string
	nodes  int
	shards int // of the main table; 0 leaves it whole
}

var layouts = []layout{
	{name: "unsharded", nodes: 1}, {name: "sharded", nodes: 2, shards: 4},
}

// An app works in an empty database of its own name and returns a transcript.
type app struct {
	name string
	run  func(t *testing.T, to target) string
}

var apps = []app{
	{"django", django.transcript},
	{"sqlalchemy", sqlalchemy.transcript},
	{"sequelize", sequelize.transcript},
	{"jdbc_client_prepare", jdbc("useServerPrepStmts=false").transcript},
	{"jdbc_server_prepare", jdbc("useServerPrepStmts=true").transcript},
	{"flyway", flyway.transcript},
	{"gorm", gorm.transcript},
	{"cli", typeSession},
	{"cli_interrupt", interruptQuery},
	{"dump", dumpAndRestore},
}

func TestTranscriptsMatch(t *testing.T) {
	var databases []string
	for _, app := range apps {
		databases = append(databases, app.name)
	}
	harness.EachFlavor(t, func(t *testing.T, flavor testbed.Flavor) {
		plain := startPlain(t, flavor, databases)
		want := map[string]string{}
		for _, layout := range layouts {
			t.Run(layout.name, func(t *testing.T) {
				proxied := startProxied(t, flavor, layout, databases)
				startNeighbours(t, proxied)
				for _, app := range apps {
					t.Run(app.name, func(t *testing.T) {
						if want[app.name] == "" {
							want[app.name] = app.run(t, plain.use(app.name))
							t.Logf("on a plain server:\n%s", want[app.name])
						}
						if diff := firstDifference(app.run(t, proxied.use(app.name)), want[app.name]); diff != "" {
							t.Errorf("through the proxy, %s", diff)
						}
					})
				}
			})
		}
	})
}

var must = harness.Must

// firstDifference is empty if the transcripts are equal.
func firstDifference(got, want string) string {
	const end = "\n(the end)"
	gotLines, wantLines := strings.Split(got+end, "\n"), strings.Split(want+end, "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			return fmt.Sprintf("line %d differs:\n got %q\nwant %q", i+1, gotLines[i], wantLines[i])
		}
	}
	return ""
}

func TestFirstDifference(t *testing.T) {
	const want = "a\nb\n"
	if diff := firstDifference(want, want); diff != "" {
		t.Errorf("equal transcripts: %s", diff)
	}
	for _, got := range []string{"", "a\n", "a\nb", "a\nB\n", "b\na\n", "a\nb\nc\n"} {
		if firstDifference(got, want) == "" {
			t.Errorf("%q passed for %q", got, want)
		}
	}
}
