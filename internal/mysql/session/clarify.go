package session

import (
	"slices"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
)

// clarify replaces a server's error by the cause that only the proxy knows.
func (e *executor) clarify(p *plan.Plan, err error) error {
	isDated := func(ref *plan.Ref) bool { return ref.Rule != nil && ref.Rule.Dated() }
	switch {
	case err == nil:
	case e.task.Interrupt != nil && wire.HasCode(err, wire.CodeInterrupted):
		return e.task.Interrupt
	case p != nil && p.Rules != nil && namesConstraint(wire.AsError(err).Code) && p.Kind != plan.FanOut:
		logical := *wire.AsError(err)
		logical.Message = shard.WithoutShardNumbers(logical.Message)
		return &logical
	case wire.HasCode(err, wire.CodeDefinitionChanged) && p != nil && p.Sharded != nil && slices.ContainsFunc(p.Sharded.Refs, isDated):
		return wire.Refusef("a shard is newer than this transaction's snapshot, so it cannot be read; commit first, or use READ COMMITTED")
	}
	return err
}

// namesConstraint reports whether an error is that of a foreign key or a check, which names other tables than the statement's.
func namesConstraint(code wire.Code) bool {
	return slices.Contains([]wire.Code{1451, 1452, 3819, 4025}, code)
}

// withLogicalNames is clarify for warnings.
func withLogicalNames(p *plan.Plan, warnings []state.Warning) {
	for i := 0; p != nil && p.Rules != nil && i < len(warnings); i++ {
		if code, _ := strconv.Atoi(warnings[i].Code); namesConstraint(wire.Code(code)) {
			warnings[i].Message = shard.WithoutShardNumbers(warnings[i].Message)
		}
	}
}
