package exec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// These say that a shard is already as the statement would make it, so that one that failed part-way can be run again.
var alreadyDone = []wire.Code{1007, 1008, 1050, 1051, 1054, 1060, 1061, 1068, 1091, 1121, 1176, 1826, 3821, 3822, 3940}

// steps returns where a fan goes: its rule's model first, and then the other shards.
func (r *Runner) steps(fan *plan.Fan) (steps []shard.Shard, err error) {
	if fan.Rule == nil {
		for _, node := range fan.Nodes {
			steps = append(steps, shard.Shard{Node: node})
		}
		return steps, nil
	}
	r.Cluster.Ledger.Dropped(fan.Rule)
	steps, err = r.Cluster.Ledger.Shards(r.task, fan.Rule, shard.All())
	return slices.Insert(slices.DeleteFunc(steps, func(s shard.Shard) bool { return s == fan.Rule.Model }), 0, fan.Rule.Model), err
}

func (r *Runner) stepPart(fan *plan.Fan, to shard.Shard) part {
	var n naming
	if rule := fan.Rule; rule != nil {
		n.shards = 1
		n.names, n.renames = []string{to.Quoted, rule.Suffix(to)}, append(n.renames, renameTo(to.Table, rule.Name))
		for _, parent := range fan.Parents {
			like := parent.Model
			if to.Number >= 0 {
				like = parent.Shards[to.Number]
			}
			n.names = append(n.names, like.Quoted)
		}
	}
	one := r.newPart(to.Node, n, fan.SQL)
	one.binary = one.binary && fan.Reports
	return one
}

// fanOut runs DDL on each shard or node in turn.
func (r *Runner) fanOut(p *plan.Plan) (err error) {
	if err := r.commitFirst(); err != nil {
		return err
	}
	defer r.Fleet.Schema.Add(1)
	var first wire.OK
	report := &presenter{clientSink: clientSink{Runner: r}}
	for i := range p.Fans {
		var end wire.OK
		fan := &p.Fans[i]
		failure := r.atOneTime(fan.Rule != nil && !fan.Creates && !fan.Empties, func() (err error) {
			end, err = r.runFan(p, fan, report)
			return err
		})
		if first.AffectedRows = max(first.AffectedRows, end.AffectedRows); err == nil {
			err = failure
		}
	}
	if p.ChangesSchema {
		r.Fleet.Announce(r.task)
	}
	if r.keepNotes(err); err != nil {
		return err
	}
	if report.head.definitions != nil {
		report.end()
		return nil
	}
	r.outcome.AffectedRows, r.outcome.Warnings = first.AffectedRows, r.warningsNoted()
	return r.ok()
}

func (r *Runner) runFan(p *plan.Plan, fan *plan.Fan, report sink) (first wire.OK, err error) {
	steps, err := r.steps(fan)
	if err != nil {
		return first, err
	}
	existed := false
	if fan.Creates {
		table, err := (&planning{Runner: r}).Sharded(fan.Rule)
		if existed = table != nil; err != nil {
			return first, err
		}
	}
	var done []string
	var repeated error
	for i, to := range steps {
		parts := []part{r.stepPart(fan, to)}
		err := r.runStep(p, parts, i == 0, report)
		switch {
		case err == nil && i == 0 && fan.Creates && !existed:
			if err := r.acceptModel(fan); err != nil {
				return first, err
			}
			fallthrough
		case err == nil:
			if i == 0 || fan.Rule != nil && !fan.Rule.IsCopy() {
				first.AffectedRows += parts[0].end.AffectedRows
			}
		case slices.Contains(alreadyDone, wire.AsError(err).Code):
			repeated = err
			continue
		case i == 0:
			return first, err
		default:
			return first, partialFailure(err, r.describeStep(to), done)
		}
		done = append(done, r.describeStep(to))
	}
	if done == nil {
		return first, repeated
	}
	if repeated != nil {
		r.noted, r.noteCount = nil, 0
	}
	return first, r.recordFan(p, fan, existed)
}

func (r *Runner) describeStep(to shard.Shard) string {
	return strings.TrimSuffix(r.Cluster.Nodes[to.Node]+"."+to.Table, ".")
}

func partialFailure(err error, failed string, done []string) error {
	const listed = 8
	if len(done) > listed {
		done = []string{fmt.Sprintf("%s through %s", done[0], done[len(done)-1])}
	}
	e := *wire.AsError(err)
	e.Message = wire.Errorf(e.Code, "%.200s (carpool: on %s; done: [%s]. Mend the cause and run the statement again)", e.Message, failed, strings.Join(done, ", ")).Message
	return &e
}

// runStep keeps only the first step's rows and warnings.
func (r *Runner) runStep(p *plan.Plan, parts []part, first bool, report sink) error {
	defer r.Lease.Settle()
	step := &plan.Plan{Traits: plan.Traits{Commits: true}}
	if !first {
		report = nil
	}
	err := (&crew{Runner: r, plan: step, parts: parts, into: report, silent: !first, tracked: true}).run()
	if c := r.Lease.Held(parts[0].node); c != nil && p.ChangesServer {
		r.Cluster.Servers[parts[0].node].Retire()
		if err == nil && p.ChangesDatabase && !c.Lost() {
			return r.readDatabase(p, c)
		}
	}
	return err
}

// acceptModel has the server read the definition, and takes the table back if it cannot work.
func (r *Runner) acceptModel(fan *plan.Fan) error {
	r.Fleet.Schema.Add(1)
	table, err := (&planning{Runner: r}).Sharded(fan.Rule)
	switch {
	case err != nil:
	case table == nil:
		err = errors.New("the node's account cannot see it; see carpool check")
	default:
		err = plan.CheckShardable(fan.Rule, table)
	}
	if err == nil {
		return nil
	}
	if model := fan.Rule.Model; table != nil || !fan.MayExist { // so this statement made it
		err = errors.Join(err, r.runText(&plan.Plan{}, model.Node, []byte("DROP TABLE "+model.Quoted)))
	}
	return wire.Refusef("%s cannot be sharded: %v", fan.Rule, err)
}

// recordFan brings the ledger up to date. The DDL itself is done, so most failures here are only warnings.
func (r *Runner) recordFan(p *plan.Plan, fan *plan.Fan, existed bool) (err error) {
	book, rule := r.Cluster.Ledger, fan.Rule
	if rule == nil {
		return nil
	}
	book.Dropped(rule)
	if fan.Creates && !existed {
		err = book.Created(r.task, rule)
	}
	if err == nil && (fan.Empties || fan.Creates && !existed) {
		err = book.Emptied(r.task, rule)
	}
	if err != nil {
		r.Log.Warn("cannot record a table's layout", "table", rule.String(), "error", err)
		r.warn(err.Error())
	}
	if fan.NextID <= 1 || !p.ChangesSchema {
		return nil
	}
	r.Fleet.Schema.Add(1)
	table, err := (&planning{Runner: r}).Sharded(rule)
	if table != nil && table.AutoIncrement() != nil {
		_, err = book.Observe(r.task, rule, table.AutoIncrement(), fan.NextID-1)
	}
	return err
}
