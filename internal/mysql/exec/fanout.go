package exec

import (
	"errors"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/reply"
	"github.com/carpooldb/carpool/internal/mysql/wire"
)

// fanOut runs DDL on each shard or node in turn, and stops at the first error.
func (r *Runner) fanOut(p *plan.Plan) error {
	quiet := r.quiet
	r.quiet = true
	total, err := r.runSteps(p)
	r.quiet, r.outcome = quiet, total
	if err != nil {
		return err
	}
	return r.ok()
}

func (r *Runner) runSteps(p *plan.Plan) (total reply.Outcome, err error) {
	if err := r.commitFirst(); err != nil {
		return total, err
	}
	for i, step := range p.Steps {
		if err := r.runStep(p, step); err != nil && i > 0 {
			e := *wire.AsError(err)
			e.Message = wire.Errorf(e.Code, "%s (carpool: part %d of %d failed, on node %s; the parts before it are done)",
				e.Message, i+1, len(p.Steps), r.Cluster.Nodes[step.Node]).Message
			return total, &e
		} else if err != nil {
			return total, err
		}
		if i == 0 || r.outcome.Warnings > 0 {
			total = r.outcome
		}
	}
	return total, nil
}

// commitFirst does what DDL would do on one server.
func (r *Runner) commitFirst() error {
	commit := &plan.Plan{Kind: plan.End, Transaction: plan.Transaction{Simple: true}}
	if !r.Lease.InTransaction() || r.Lease.Finish(commit.Transaction) {
		return nil
	}
	node := r.Lease.Home(commit)
	c, err := r.Lease.Join(r.task, node, commit)
	if err != nil {
		return err
	}
	_, err = c.Query(r.task, "COMMIT AND NO CHAIN NO RELEASE")
	r.Lease.Ran(r.task, node, commit, err != nil)
	return err
}

func (r *Runner) runStep(p *plan.Plan, step plan.Step) error {
	defer r.Lease.Settle()
	existed := false
	if step.MayExist {
		ref, err := r.firstShard(step.Rule)
		if existed = ref.Table != nil; err != nil {
			return err
		}
	}
	if r.renames, r.outcome = r.renames[:0], (reply.Outcome{}); step.Rule != nil {
		r.renames = append(r.renames, reply.Rename{Sent: step.Table, Asked: step.Rule.Name})
	}
	r.render(step.SQL, step.Suffix())
	r.request.Binary = false
	c, err := r.Lease.Conn(r.task, step.Node)
	if err != nil {
		return err
	}
	err = r.send(p, c, step.Node)
	r.follow(p, c, aftermath{node: step.Node, err: err})
	if err != nil || step.Undo == "" || existed {
		return err
	}
	return r.checkFirstShard(c, step)
}

// checkFirstShard has the server read the definition, and takes the shard back if it cannot work.
func (r *Runner) checkFirstShard(c *backend.Conn, step plan.Step) error {
	ref, err := r.firstShard(step.Rule)
	switch {
	case err != nil:
	case ref.Table == nil:
		err = errors.New("the node's account cannot see it; see carpool check")
	default:
		err = plan.CheckShardable(step.Rule, ref.Table)
	}
	if err == nil {
		return nil
	}
	if ref.Table != nil || !step.MayExist { // so this statement made it
		_, undone := c.Query(r.task, step.Undo)
		err = errors.Join(err, undone)
		r.schema.Add(1)
	}
	r.fetched = false
	return wire.Refusef("%s cannot be sharded: %v", step.Rule, err)
}
