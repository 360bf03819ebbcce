// Package audit is carpool audit. It reads each node's primary, and reports tables that break their rules: missing
// or misplaced shards and rows, differing definitions or copies, and repeated ids. It changes nothing. The servers
// do the scanning, so its memory does not grow with the tables.
package audit

import (
	"context"
	"fmt"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
)

// maxExamples bounds the keys, ids or names that one finding lists.
const maxExamples = 5

// A Finding is one fault of a logical table, or a part of it that could not be read.
type Finding struct {
	Table   string // database.table
	Message string
}

func (f Finding) String() string { return f.Table + ": " + f.Message }

// Run audits every table that has a rule, and reports each finding as it is made.
// It fails if it cannot log in to every node's primary, since any of them may hold a stray shard.
func Run(ctx context.Context, cfg *config.MySQL, report func(Finding)) error {
	nodes, err := connect(ctx, cfg)
	defer nodes.close()
	if err != nil {
		return err
	}
	for _, rule := range shard.NewLayout(cfg).Rules {
		a := &tableAudit{cfg: cfg, rule: rule, nodes: nodes, report: report}
		a.run(ctx)
	}
	return ctx.Err()
}

type tableAudit struct {
	cfg    *config.MySQL
	rule   *shard.Rule
	nodes  cluster
	report func(Finding)
}

func (a *tableAudit) add(format string, args ...any) {
	a.report(Finding{a.rule.FullName(), fmt.Sprintf(format, args...)})
}

// failed makes a finding of err, if it is not nil, so that the audit can go on without p.
func (a *tableAudit) failed(p *part, err error) bool {
	if err != nil {
		a.add("%v could not be audited: %v", p, err)
	}
	return err != nil
}

func (a *tableAudit) run(ctx context.Context) {
	found, err := a.findParts(ctx)
	if err != nil {
		a.add("could not be audited: %v", err)
		return
	}
	var parts, shards []*part
	for _, p := range a.checkLayout(found) {
		if !a.failed(p, p.describe(ctx)) {
			parts = append(parts, p)
		}
	}
	a.checkSchemas(parts)
	if a.rule.IsCopy() {
		a.checkCopies(ctx, parts)
		return
	}
	for _, p := range parts {
		if p.number == emptyModel {
			a.failed(p, a.checkEmpty(ctx, p))
			continue
		}
		shards = append(shards, p)
		a.failed(p, a.checkRows(ctx, p))
	}
	a.checkIDs(ctx, shards)
}

// listSome joins the first few of total items.
func listSome(items []string, total int) string {
	items = items[:min(len(items), maxExamples)]
	if more := total - len(items); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(items, ", "), more)
	}
	return strings.Join(items, ", ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
