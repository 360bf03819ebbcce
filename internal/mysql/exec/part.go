package exec

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/reply"
)

// A part is one of the statements that a client's statement becomes.
type part struct {
	node int
	naming
	binary bool
	// write appends its SQL when its turn comes, since the text for every shard at once might not fit in memory.
	write func(*wire.Request)
	// end is its OK, once it has run.
	end wire.OK
}

// A naming is what stands for each ref in one part.
type naming struct {
	names   []string
	renames reply.Renames
	shards  int // that it names
}

func renameOf(ref *plan.Ref, table string) reply.Rename { return renameTo(table, ref.Rule.Name) }
func renameTo(sent, asked string) reply.Rename          { return reply.Rename{Sent: sent, Asked: asked} }

// nameAll takes a shard for each ref, which counts only if the ref has a rule.
func nameAll(refs []*plan.Ref, shards ...shard.Shard) (n naming) {
	for i, ref := range refs {
		if ref.Rule == nil {
			n.names = append(n.names, ref.Quoted())
		} else {
			n.names, n.renames = append(n.names, shards[i].Quoted), append(n.renames, renameOf(ref, shards[i].Table))
			n.shards++
		}
	}
	return n
}

// newPart is in the client's protocol. Without sql it is the statement as it came.
func (r *Runner) newPart(node int, n naming, sql *plan.Template) part {
	return part{node: node, naming: n, binary: r.args.Binary, write: func(request *wire.Request) {
		if sql == nil {
			request.SQL, request.Params = append(request.SQL, r.args.Text...), append(request.Params, r.args.Params...)
		} else {
			sql.Append(request, &r.args, n.names)
		}
	}}
}

func textPart(node int, sql []byte) part {
	return part{node: node, write: func(request *wire.Request) { request.SQL = append(request.SQL, sql...) }}
}

// compose makes request that of a part, and adds to the part's renames whatever was substituted.
func (r *Runner) compose(one *part, request *wire.Request) {
	*request = wire.Request{SQL: request.SQL[:0], Binary: one.binary, Params: request.Params[:0]}
	r.args.Substituted, one.renames = r.args.Substituted[:0], slices.Clip(one.renames)
	one.write(request)
	for _, s := range r.args.Substituted {
		one.renames = append(one.renames, reply.Rename(s))
	}
}

// proxyPlan describes a statement of the proxy's own within a client's.
func proxyPlan(reads bool) *plan.Plan {
	return &plan.Plan{Traits: plan.Traits{Reads: reads, UsesTables: true}}
}

// runWhole runs a statement whose answer is that of one server.
func (r *Runner) runWhole(p *plan.Plan, one part) error {
	switch {
	case r.into == nil:
		r.compose(&one, &r.rendered)
		r.request, r.renames = r.rendered, append(r.renames[:0], one.renames...)
		r.shards += one.shards
		return r.deliver(p, one.node)
	case p.Reads || r.top().written == nil || p.Spread == nil || p.Spread.Change == nil:
		return r.runParts(p, []part{one}, r.into)
	}
	return r.runWrites(p, []part{one})
}
