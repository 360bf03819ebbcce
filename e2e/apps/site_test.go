package apps

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/carpooldb/carpool/e2e/internal/website"
	"github.com/carpooldb/carpool/internal/testbed"
)

// visitors is how many pages are rendered at once. It exceeds poolSize, so that visitors share connections.
const visitors = poolSize + 2

// A runningSite is a web site on one server, which it reaches both directly and through a proxy.
type runningSite struct {
	site    website.Site
	server  *testbed.Server
	direct  website.Database
	proxied website.Database
	pages   []website.Page    // as rendered over a direct connection
	web     []*website.Server // a worker process for each visitor, through the proxy
}

// startSite installs a site through the proxy.
func startSite(t *testing.T, flavor testbed.Flavor, site website.Site, database string) *runningSite {
	proxy := startProxied(t, flavor, layout{nodes: 1}, []string{database})
	s := &runningSite{site: site, server: proxy.servers[0]}
	s.direct = website.Database{Addr: s.server.Addr, Name: database, User: appUser, Password: appPassword}
	s.proxied = s.direct
	s.proxied.Addr = proxy.addr

	ctx, cancel := context.WithTimeout(t.Context(), 5*timeout)
	t.Cleanup(cancel)
	visits, err := site.Install(ctx, s.proxied)
	must(t, err)
	s.pages, err = site.Record(ctx, s.direct, visits)
	must(t, err)
	for range visitors {
		web, err := site.Serve(ctx, s.proxied)
		must(t, err)
		t.Cleanup(web.Stop)
		s.web = append(s.web, web)
	}
	return s
}

// visit checks that a page is the same through the proxy, byte for byte.
func visit(t *testing.T, web *website.Server, page website.Page) {
	html, err := web.Get(t.Context(), page.Visit)
	if err != nil {
		t.Error(err)
	} else if diff := firstDifference(html, page.HTML); diff != "" {
		t.Errorf("%s through the proxy: %s", page.Path, diff)
	}
}

// checkShows checks that a page shows a text, both over a direct connection and through the proxy.
func (s *runningSite) checkShows(t *testing.T, wanted website.Visit, text string) {
	pages, err := s.site.Record(t.Context(), s.direct, []website.Visit{wanted})
	must(t, err)
	if !strings.Contains(pages[0].HTML, text) {
		t.Errorf("%s does not show %q", wanted.Path, text)
	}
	visit(t, s.web[1], pages[0])
}

func (s *runningSite) testPagesMatch(t *testing.T) {
	var visiting sync.WaitGroup
	for first, web := range s.web {
		visiting.Go(func() {
			for i := first; i < len(s.pages); i += visitors {
				visit(t, web, s.pages[i])
			}
		})
	}
	visiting.Wait()
}

// testReplay checks the benchmark's client. Without the application's pauses, it also makes lookups wait together and be merged.
func (s *runningSite) testReplay(t *testing.T) {
	want := make([]int, len(s.pages))
	direct := website.NewReplayer(s.direct)
	for i := range s.pages {
		rows, err := direct.Replay(&s.pages[i])
		must(t, err)
		if rows == 0 {
			t.Fatalf("%s read no rows", s.pages[i].Path)
		}
		want[i] = rows
	}
	var replaying sync.WaitGroup
	for i := range s.pages {
		replaying.Go(func() {
			rows, err := website.NewReplayer(s.proxied).Replay(&s.pages[i])
			if err != nil || rows != want[i] {
				t.Errorf("%s read %d rows through the proxy, with error %v; want %d", s.pages[i].Path, rows, err, want[i])
			}
		})
	}
	replaying.Wait()

	broken := s.pages[0]
	broken.Commands = [][]byte{[]byte("\x03SELECT * FROM " + s.direct.Name + ".absent")}
	if _, err := direct.Replay(&broken); err == nil || !strings.Contains(err.Error(), "doesn't exist") {
		t.Errorf("replaying a statement that fails gave %v", err)
	}
}
