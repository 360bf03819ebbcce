package exec

import (
	"bytes"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

const noNode = -1

// hints are the comments by which a client steers one statement, as kingshard's do.
type hints struct {
	node    int // gets the text unchanged
	primary bool
}

func (r *Runner) readHints() {
	r.hints = hints{node: noNode}
	text, leading := r.args.Text, int32(0)
	for _, hole := range r.args.Holes {
		if hole.Kind != scan.Comment || text[hole.Start] != '/' {
			continue
		}
		name := bytes.TrimSpace(text[hole.Start+2 : hole.End-2])
		r.hints.primary = r.hints.primary || bytes.EqualFold(name, []byte("master"))
		if r.hints.node == noNode && r.parent == nil && len(bytes.TrimSpace(text[leading:hole.Start])) == 0 {
			r.hints.node, leading = slices.IndexFunc(r.Cluster.Nodes, func(node string) bool { return node == string(name) }), hole.End
		}
	}
}

// tableHome returns the node that has the statement's tables without a rule.
func (r *Runner) tableHome() int {
	if r.hints.node != noNode {
		return r.hints.node
	}
	return r.Cluster.Default
}

// hinted reports whether the statement goes where a hint says. A transaction's own statements never do.
func (r *Runner) hinted(p *plan.Plan) bool {
	return r.hints.node != noNode && p.Kind == plan.Pass && !p.Savepoint
}

// home returns the node for a statement that names no table with a rule.
func (r *Runner) home(p *plan.Plan) int {
	if r.hinted(p) {
		return r.hints.node
	}
	return r.Lease.Home(p)
}

// passWhole runs a statement that needs no placing.
func (r *Runner) passWhole(p *plan.Plan) error {
	l, node := &r.Lease, r.home(p)
	if r.hinted(p) && node != l.Default {
		if len(p.Pins) > 0 || p.LocksChange || len(p.Unpins) > 0 && !p.Commits {
			return wire.Refusef("variables, locks, temporary tables and other such state can be kept only on the default node; drop the hint")
		}
		if p.Calls && p.Program >= schema.Commits && node != l.First() {
			return wire.Refusef("a procedure or EXECUTE, which may commit, can run only on the default node; drop the hint")
		}
		if p.Commits {
			if err := r.commitFirst(); err != nil {
				return err
			}
		}
	}
	return r.pass(p, shard.Shard{Node: node})
}
