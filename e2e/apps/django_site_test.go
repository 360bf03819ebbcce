package apps

import (
	"net/url"
	"slices"
	"testing"

	"github.com/carpooldb/carpool/e2e/internal/djangoshop"
	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/e2e/internal/website"
	"github.com/carpooldb/carpool/internal/testbed"
)

// minimumDjangoShare is the share of the Django site's SELECTs that must be mergeable.
const minimumDjangoShare = 0.7

func TestDjangoSite(t *testing.T) {
	harness.EachFlavor(t, func(t *testing.T, flavor testbed.Flavor) {
		s := startSite(t, flavor, djangoshop.Site, "shop")
		// The first subtest also warms the proxy up, and the last changes the pages.
		t.Run("pages match", s.testPagesMatch)
		t.Run("mergeable", func(t *testing.T) { s.checkMergeable(t, minimumDjangoShare) })
		t.Run("replay", s.testReplay)
		t.Run("review", func(t *testing.T) { testReview(t, s) })
	})
}

func testReview(t *testing.T, s *runningSite) {
	const text = "Posted through the proxy, café 🚗"
	product := website.Visit{Path: "/products/7/", Cookies: s.pages[0].Cookies}
	must(t, djangoshop.Submit(t.Context(), s.web[0], product, url.Values{"stars": {"4"}, "text": {text}}))

	stored := column(t, s.server, `SELECT CONCAT_WS(' ', username, product_id, stars, text)
		FROM shop.shop_review JOIN shop.auth_user ON auth_user.id = author_id WHERE text LIKE 'Posted%'`)
	if want := []string{"customer1 7 4 " + text}; !slices.Equal(stored, want) {
		t.Errorf("the server has the reviews %q, want %q", stored, want)
	}
	s.checkShows(t, product, text)
}
