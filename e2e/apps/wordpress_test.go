package apps

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/e2e/internal/wordpress"
	"github.com/carpooldb/carpool/internal/testbed"
)

// visitors is how many pages are rendered at once. It exceeds poolSize, so that visitors share connections.
const visitors = poolSize + 2

// A blog is WordPress on one server, which PHP reaches both directly and through a proxy.
type blog struct {
	server  *testbed.Server
	direct  wordpress.Database
	proxied wordpress.Database
	pages   []wordpress.Page    // as rendered over a direct connection
	web     []*wordpress.Server // one for each visitor, through the proxy
}

func TestWordPress(t *testing.T) {
	harness.EachFlavor(t, func(t *testing.T, flavor testbed.Flavor) {
		b := startBlog(t, flavor)
		// The first subtest also warms the proxy up, and the last changes the pages.
		t.Run("pages match", b.testPagesMatch)
		t.Run("warm", b.testWarmProxy)
		t.Run("mergeable", b.testMergeable)
		t.Run("replay", b.testReplay)
		t.Run("comment", b.testComment)
	})
}

// startBlog installs WordPress through the proxy.
func startBlog(t *testing.T, flavor testbed.Flavor) *blog {
	const name = "wordpress"
	proxy := startProxied(t, flavor, layout{nodes: 1}, []string{name})
	b := &blog{server: proxy.servers[0]}
	b.direct = wordpress.Database{Addr: b.server.Addr, Name: name, User: appUser, Password: appPassword}
	b.proxied = b.direct
	b.proxied.Addr = proxy.addr

	ctx, cancel := context.WithTimeout(t.Context(), 5*timeout)
	t.Cleanup(cancel)
	paths, err := wordpress.Install(ctx, b.proxied)
	must(t, err)
	b.pages, err = wordpress.Record(ctx, b.direct, paths)
	must(t, err)
	for range visitors {
		web, err := wordpress.Serve(ctx, b.proxied)
		must(t, err)
		t.Cleanup(web.Stop)
		b.web = append(b.web, web)
	}
	return b
}

// visit checks that a page is the same through the proxy, byte for byte.
func visit(t *testing.T, web *wordpress.Server, page wordpress.Page) {
	html, err := web.Get(t.Context(), page.Path)
	if err != nil {
		t.Error(err)
	} else if diff := firstDifference(html, page.HTML); diff != "" {
		t.Errorf("%s through the proxy: %s", page.Path, diff)
	}
}

func (b *blog) testPagesMatch(t *testing.T) {
	var visiting sync.WaitGroup
	for first, web := range b.web {
		visiting.Go(func() {
			for i := first; i < len(b.pages); i += visitors {
				visit(t, web, b.pages[i])
			}
		})
	}
	visiting.Wait()
}

// testWarmProxy reads what the pages cost the server from its general log.
func (b *blog) testWarmProxy(t *testing.T) {
	must(t, b.server.Exec(t.Context(), "TRUNCATE mysql.general_log", "SET GLOBAL log_output = 'TABLE', GLOBAL general_log = ON"))
	var direct int
	for _, page := range b.pages {
		visit(t, b.web[0], page)
		direct += len(page.Commands) - 1 // COM_QUIT is no statement.
	}
	must(t, b.server.Exec(t.Context(), "SET GLOBAL general_log = OFF"))

	t.Run("no logins", func(t *testing.T) {
		logins := column(t, b.server, `SELECT argument FROM mysql.general_log
			WHERE command_type IN ('Connect', 'Change user') AND argument LIKE ?`, appUser+"@%")
		if len(logins) > 0 {
			t.Errorf("%d pages made %d logins on the server, want none", len(b.pages), len(logins))
		}
	})
	t.Run("no more statements", func(t *testing.T) {
		statements := column(t, b.server, `SELECT CONCAT(command_type, ' ', LEFT(argument, 60)) FROM mysql.general_log
			WHERE command_type NOT IN ('Connect', 'Quit') AND user_host LIKE ?`, appUser+"[%")
		t.Logf("the server ran %d statements, and %d for a direct connection", len(statements), direct)
		if len(statements) > direct || len(statements) < len(b.pages) {
			t.Errorf("want at least one for each page, and no more than for a direct connection; they were:\n%s", commonest(statements))
		}
	})
}

// testMergeable counts a SELECT each time that a page sends it.
func (b *blog) testMergeable(t *testing.T) {
	conn, err := connect(t, b.proxied.Addr, "").Conn(t.Context())
	must(t, err)
	defer conn.Close()
	// The session gets WordPress's settings, since those may decide what can be merged.
	for _, command := range b.pages[0].Commands {
		if statement := string(command[1:]); strings.HasPrefix(statement, "SET ") {
			_, err := conn.ExecContext(t.Context(), statement)
			must(t, err)
		}
	}
	_, err = conn.ExecContext(t.Context(), "USE "+b.proxied.Name)
	must(t, err)

	var selects []string
	for _, page := range b.pages {
		selects = append(selects, page.Selects...)
	}
	isMergeable := func(statement string) bool {
		rows, err := conn.QueryContext(t.Context(), "EXPLAIN ROUTE "+statement)
		must(t, err)
		defer rows.Close()
		var found bool
		for rows.Next() {
			var tier string
			var ignored any
			must(t, rows.Scan(&tier, &ignored, &ignored, &ignored))
			found = found || slices.Contains(strings.Split(tier, ", "), "mergeable")
		}
		must(t, rows.Err())
		return found
	}

	// The proxy reads a table's definition in the background, and merges nothing until it has it.
	others := slices.Clone(selects)
	for deadline := time.Now().Add(5 * time.Second); ; {
		others = slices.DeleteFunc(others, isMergeable)
		if len(others) <= len(selects)/2 || time.Now().After(deadline) {
			break
		}
	}
	t.Logf("%d of %d SELECTs are mergeable. The rest are:\n%s", len(selects)-len(others), len(selects), commonest(others))
	if len(others) > len(selects)/2 {
		t.Error("want at least half to be mergeable")
	}
}

// testReplay checks the benchmark's client. Without PHP's pauses, it also makes lookups wait together and be merged.
func (b *blog) testReplay(t *testing.T) {
	want := make([]int, len(b.pages))
	direct := wordpress.NewReplayer(b.direct)
	for i := range b.pages {
		rows, err := direct.Replay(&b.pages[i])
		must(t, err)
		if rows == 0 {
			t.Fatalf("%s read no rows", b.pages[i].Path)
		}
		want[i] = rows
	}
	var replaying sync.WaitGroup
	for i := range b.pages {
		replaying.Go(func() {
			rows, err := wordpress.NewReplayer(b.proxied).Replay(&b.pages[i])
			if err != nil || rows != want[i] {
				t.Errorf("%s read %d rows through the proxy, with error %v; want %d", b.pages[i].Path, rows, err, want[i])
			}
		})
	}
	replaying.Wait()

	broken := b.pages[0]
	broken.Commands = [][]byte{[]byte("\x03SELECT * FROM wordpress.absent")}
	if _, err := direct.Replay(&broken); err == nil || !strings.Contains(err.Error(), "doesn't exist") {
		t.Errorf("replaying a statement that fails gave %v", err)
	}
}

func (b *blog) testComment(t *testing.T) {
	const text = "Posted through the proxy, café 🚗"
	form := url.Values{"comment_post_ID": {"1"}, "author": {"Eve"}, "email": {"eve@example.com"}, "comment": {text}}
	must(t, b.web[0].Post(t.Context(), "/wp-comments-post.php", form))

	month := column(t, b.server, "SELECT DATE_FORMAT(post_date, '/%Y/%m/') FROM wordpress.wp_posts WHERE ID = 1")
	pages, err := wordpress.Record(t.Context(), b.direct, []string{month[0] + "hello-world/"})
	must(t, err)
	if !strings.Contains(pages[0].HTML, text) {
		t.Errorf("%s does not show the comment", pages[0].Path)
	}
	visit(t, b.web[1], pages[0])
}

// commonest lists the most frequent statements, with their counts. Numbers and quoted text do not tell two apart.
func commonest(statements []string) string {
	counts := map[string]int{}
	for _, statement := range statements {
		counts[literals.ReplaceAllString(strings.Join(strings.Fields(statement), " "), "?")]++
	}
	shapes := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return counts[b] - counts[a] })
	var list strings.Builder
	for _, shape := range shapes[:min(len(shapes), 20)] {
		fmt.Fprintf(&list, "%5d %.200s\n", counts[shape], shape)
	}
	return list.String()
}

var literals = regexp.MustCompile(`('[^']*'|\b\d+)(, ?('[^']*'|\d+))*`)
