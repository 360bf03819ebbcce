package watch_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/carpooldb/carpool/e2e/internal/harness"
)

const markup = "<img src=x onerror=alert(1)><script>alert(2)</script>"

func (b tab) click(selector string) {
	b.Helper()
	b.holds(fmt.Sprintf("document.querySelector(%q)", selector))
	must(b.T, chromedp.Do(b.ctx, chromedp.Click(selector)))
}

func (b tab) shows(page string, patterns ...string) {
	b.Helper()
	b.click("nav a[href='#" + page + "']")
	for _, pattern := range patterns {
		b.holds(fmt.Sprintf("new RegExp(%q).test(document.querySelector('main').innerText)", pattern))
	}
	b.holds("!document.querySelector('main img, main script')", "!/NaN|undefined|null/.test(document.querySelector('main').innerText.replace(/not null/g, ''))",
		"document.documentElement.scrollWidth <= innerWidth")
}

func (d demo) testDashboard(t *testing.T) {
	conn, err := d.db.Conn(t.Context())
	must(t, err)
	defer conn.Close()
	for _, statement := range []string{"SELECT 1 AS `" + markup + "`", "CREATE TEMPORARY TABLE `" + markup + "` (a INT)"} {
		_, err = conn.ExecContext(t.Context(), statement)
		must(t, err)
	}
	b := open(t, d.url, d.url)
	tour := func() {
		b.shows("statements", "select \\? as .?<img src=x onerror=alert\\(1\\)><script>", "one shard", "gather", "Not merged: a subquery, a grouping, a hint or another option")
		b.shows("sessions", "user variable", "temporary table .*<img src=x")
		b.shows("shards", "shop.orders", "orders_0007\\s+n2\\s+\\d")
		b.shows("kv", "Keys\\s+[1-9]", "[1-9]\\d* fsyncs")
		b.shows("ingest", "readings\\s+table\\s+4\\s+[1-9]")
		b.shows("profiles", "Carpool [1-9][\\d.]* MiB")
		b.shows("overview", "Statements a second\\s+[1-9]", "[1-9][\\d.K]* queries so far", "replica, .* behind")
	}
	tour()
	b.holds("(window.first ??= document.querySelector('main svg').dataset.time) < document.querySelector('main svg').dataset.time")

	b.click(".server + .server button")
	b.click("#confirm")
	b.holds("document.querySelector('.server + .server').innerText.includes('drained')")
	if _, nodes := get(t, d.url+"api/v1/nodes"); !strings.Contains(nodes, `"role":"replica","state":"drained"`) {
		t.Error(nodes)
	}
	b.click(".server + .server button")
	b.click("#confirm")
	b.holds("!document.querySelector('main').innerText.includes('drained')")

	const background = "getComputedStyle(document.body).backgroundColor"
	b.holds(background + " == 'rgb(244, 246, 248)'")
	b.click("#theme")
	b.holds(background + " == 'rgb(13, 17, 23)'")
	b.fitsAPhone()
	tour()

	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<html><script>fetch(%q, {method: "POST", mode: "no-cors", body: '{"sql": "SELECT 7"}'}).then(() => document.title = "sent")</script>`, d.url+"api/v1/rules/block")
	}))
	defer other.Close()
	open(t, other.URL, "//127.0.0.1:").holds("document.title == 'sent'")
	if _, rules := get(t, d.url+"api/v1/rules"); rules != "[]\n" {
		t.Errorf("another site added a rule: %s", rules)
	}
}

func TestAStoreAloneHasADashboardAndProfiles(t *testing.T) {
	proxy := harness.StartProxy(t, harness.Carpool, fmt.Appendf(nil, "kv: {listen: 0, persist: false}\nadmin: {listen: 0, password: secret, profiles: {dir: %q, memory: 1MiB}}", t.TempDir()))
	url := strings.Replace(proxy.Admin(t), "//", "//admin:secret@", 1)
	b := open(t, url, strings.TrimPrefix(proxy.Admin(t), "http://"))
	b.shows("overview", "kv commands")
	b.holds("document.querySelector('nav').children.length == 3")
	b.shows("profiles", "carpool-.*-heap.pprof")
	name, err := chromedp.Run(b.ctx, chromedp.Text("main td a"))
	must(t, err)
	if code, body := get(t, url+"/api/v1/profiles/"+name); code != http.StatusOK || !strings.HasPrefix(body, "\x1f\x8b") {
		t.Errorf("%d: %.40q", code, body)
	}
	proxy.Kill()
	b.holds("document.querySelector('#trouble').innerText.includes('did not answer')")
}
