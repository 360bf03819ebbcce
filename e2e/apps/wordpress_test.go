package apps

import (
	"net/url"
	"testing"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/e2e/internal/website"
	"github.com/carpooldb/carpool/e2e/internal/wordpress"
	"github.com/carpooldb/carpool/internal/testbed"
)

// minimumWordPressShare is the share of WordPress's SELECTs that must be mergeable.
const minimumWordPressShare = 0.5

// A blog has the subtests that only WordPress runs.
type blog struct{ *runningSite }

func TestWordPress(t *testing.T) {
	harness.EachFlavor(t, func(t *testing.T, flavor testbed.Flavor) {
		b := blog{startSite(t, flavor, wordpress.Site, "wordpress")}
		// The first subtest also warms the proxy up, and the last changes the pages.
		t.Run("pages match", b.testPagesMatch)
		t.Run("warm", b.testWarmProxy)
		t.Run("mergeable", func(t *testing.T) { b.checkMergeable(t, minimumWordPressShare) })
		t.Run("replay", b.testReplay)
		t.Run("comment", b.testComment)
	})
}

// testWarmProxy reads what the pages cost the server from its general log.
func (b blog) testWarmProxy(t *testing.T) {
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

func (b blog) testComment(t *testing.T) {
	const text = "Posted through the proxy, café 🚗"
	form := url.Values{"comment_post_ID": {"1"}, "author": {"Eve"}, "email": {"eve@example.com"}, "comment": {text}}
	must(t, b.web[0].Post(t.Context(), website.Visit{Path: "/wp-comments-post.php"}, form))

	month := column(t, b.server, "SELECT DATE_FORMAT(post_date, '/%Y/%m/') FROM wordpress.wp_posts WHERE ID = 1")
	b.checkShows(t, website.Visit{Path: month[0] + "hello-world/"}, text)
}
