package session

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
)

func TestAWriteThatMayHaveRunIsNeverRepeated(t *testing.T) {
	for name, test := range map[string]struct {
		plan                       plan.Plan
		hiddenWrite, refused, want bool
	}{
		"a read":             {plan: plan.Plan{Traits: plan.Traits{Reads: true}}, want: true},
		"a read that writes": {plan: plan.Plan{Traits: plan.Traits{Reads: true}}, hiddenWrite: true},
		"a write":            {},
		"a refused write":    {refused: true, want: true},
		// These may have had an effect before the step that was refused.
		"a procedure":     {plan: plan.Plan{Traits: plan.Traits{MultiResult: true}}, refused: true},
		"a program":       {plan: plan.Plan{Traits: plan.Traits{Program: schema.MayCommit}}, refused: true},
		"LOAD DATA LOCAL": {plan: plan.Plan{Traits: plan.Traits{LocalFile: true}}, refused: true},
		"DDL on shards":   {plan: plan.Plan{Kind: plan.FanOut}, refused: true},
	} {
		r := retries{hiddenWrite: test.hiddenWrite}
		if got := r.hadNoEffect(&test.plan, test.refused); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
