package apps

import (
	"database/sql"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/carpooldb/carpool/e2e/internal/website"
)

// checkMergeable checks the share of a site's SELECTs that EXPLAIN ROUTE calls mergeable, and logs the reasons for the rest.
// It counts a SELECT each time that a page sends it.
func (s *runningSite) checkMergeable(t *testing.T, minimumShare float64) {
	// The proxy reads a table's definition in the background, and merges nothing until it has it.
	deadline := time.Now().Add(5 * time.Second)
	count := s.countMergeable(t)
	for count.share() < minimumShare && time.Now().Before(deadline) {
		count = s.countMergeable(t)
	}
	t.Logf("%d of %d SELECTs (%.1f%%) are mergeable. The rest are:\n%s", count.mergeable, count.selects, 100*count.share(), count.listOthers())
	if count.share() < minimumShare {
		t.Errorf("want at least %.1f%% to be mergeable", 100*minimumShare)
	}
}

// A mergeCount is what EXPLAIN ROUTE said of some SELECTs.
type mergeCount struct {
	selects, mergeable int
	others             map[string][]string // the SELECTs that are not mergeable, by the reason
}

func (c *mergeCount) share() float64 { return float64(c.mergeable) / float64(c.selects) }

// listOthers begins with the reason that holds back the most SELECTs.
func (c *mergeCount) listOthers() string {
	reasons := slices.SortedFunc(maps.Keys(c.others), func(a, b string) int { return len(c.others[b]) - len(c.others[a]) })
	var list strings.Builder
	for _, reason := range reasons {
		fmt.Fprintf(&list, "%d × %s\n%s", len(c.others[reason]), reason, commonest(c.others[reason]))
	}
	return list.String()
}

func (s *runningSite) countMergeable(t *testing.T) *mergeCount {
	db := connect(t, s.proxied.Addr, "")
	db.SetMaxIdleConns(0) // Each page begins with a new session.
	count := &mergeCount{others: map[string][]string{}}
	for _, page := range s.pages {
		count.addPage(t, db, s.proxied.Name, page)
	}
	if count.selects == 0 {
		t.Fatal("the pages sent no SELECT")
	}
	return count
}

// addPage explains each SELECT in its place among the page's other statements, which it runs.
// Those change the session's settings and begin and end transactions, and so may decide what can be merged.
func (c *mergeCount) addPage(t *testing.T, db *sql.DB, database string, page website.Page) {
	conn, err := db.Conn(t.Context())
	must(t, err)
	defer conn.Close()
	_, err = conn.ExecContext(t.Context(), "USE "+database)
	must(t, err)
	for _, statement := range page.Statements() {
		if !website.IsSelect(statement) {
			_, err := conn.ExecContext(t.Context(), statement)
			must(t, err)
			continue
		}
		c.selects++
		reason := whyNotMergeable(t, conn, statement)
		if reason == "" {
			c.mergeable++
		} else {
			c.others[reason] = append(c.others[reason], statement)
		}
	}
}

// whyNotMergeable returns the reason that EXPLAIN ROUTE gives, or "" if the statement is mergeable.
// A reason wins over the tier, which says "mergeable" even when the session's state, such as a transaction, rules that out.
func whyNotMergeable(t *testing.T, conn *sql.Conn, statement string) string {
	rows, err := conn.QueryContext(t.Context(), "EXPLAIN ROUTE "+statement)
	must(t, err)
	defer rows.Close()
	var mergeable bool
	var reason string
	for rows.Next() {
		var tier string
		var ignored any
		var text sql.NullString
		must(t, rows.Scan(&tier, &ignored, &ignored, &text))
		if slices.Contains(strings.Split(tier, ", "), "mergeable") {
			mergeable = true
		}
		if tier == "why" && strings.HasPrefix(text.String, "not merged") {
			reason = text.String
		}
	}
	must(t, rows.Err())
	if reason == "" && !mergeable {
		return "no reason given"
	}
	return reason
}

var (
	literals = regexp.MustCompile(`('[^']*'|\b\d+)(, ?('[^']*'|\d+))*`)
	// Django names every column that it reads, which would push the rest of a statement off the line.
	columnList = regexp.MustCompile("(`\\w+`\\.`\\w+`, )+`\\w+`\\.`\\w+`")
)

// commonest lists the most frequent statements, with their counts. Numbers and quoted text do not tell two apart.
func commonest(statements []string) string {
	counts := map[string]int{}
	for _, statement := range statements {
		shape := strings.Join(strings.Fields(statement), " ")
		shape = literals.ReplaceAllString(shape, "?")
		shape = columnList.ReplaceAllString(shape, "…")
		counts[shape]++
	}
	shapes := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return counts[b] - counts[a] })
	var list strings.Builder
	for _, shape := range shapes[:min(len(shapes), 20)] {
		fmt.Fprintf(&list, "%5d %.300s\n", counts[shape], shape)
	}
	return list.String()
}
