package engine

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// LogicalNames rewrites the rows of SHOW CREATE TABLE, SHOW INDEX and the like. Its input asked about a rule's
// model, which is a physical table, and the client must see the logical table's name instead.
type LogicalNames struct {
	Input Operator
	Rules []*shard.Rule
	// NextID replaces the model's AUTO_INCREMENT, if it is more than 1.
	NextID uint64

	sink   reply.RowSink
	format wire.RowFormat
}

func (op *LogicalNames) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	op.sink = sink
	return op.Input.Execute(t, servers, op)
}

func (op *LogicalNames) Begin(header *reply.Header) error {
	op.format = header.Format
	return op.sink.Begin(header)
}

func (op *LogicalNames) Row(t *netloop.Task, source int, row []byte) error {
	values, err := op.format.Split(nil, row)
	if err != nil {
		return err
	}
	for i, value := range values {
		if bytes.HasPrefix(value, []byte("CREATE ")) {
			values[i] = plan.WithLogicalTables(value, op.Rules)
		}
	}
	for _, rule := range op.Rules {
		for i, value := range values {
			values[i] = withLogicalName(value, rule)
		}
	}
	if last := len(values) - 1; op.NextID > 1 {
		values[last] = engineOption.ReplaceAll(values[last], fmt.Appendf(nil, "${1} AUTO_INCREMENT=%d", op.NextID))
	}
	return op.sink.Row(t, source, op.format.Append(nil, values))
}

var engineOption = regexp.MustCompile(`(\n\)(?: /\*.*\*/)? ENGINE=\w+)(?: AUTO_INCREMENT=\d+)?`)

func withLogicalName(value []byte, rule *shard.Rule) []byte {
	model := rule.Model.Table
	switch {
	case string(value) == model:
		return []byte(rule.Name)
	case bytes.HasPrefix(value, []byte("CREATE ")):
		for _, quote := range []string{"`", `"`, " "} {
			value = bytes.ReplaceAll(value, []byte(quote+model+quote), []byte(quote+rule.Name+quote))
			for _, infix := range plan.GeneratedInfixes {
				value = bytes.ReplaceAll(value, []byte(quote+model+infix), []byte(quote+rule.Name+infix))
			}
		}
	}
	return value
}

func (op *LogicalNames) Describe(t *netloop.Task) (Description, error) {
	return describeOver(t, "LogicalNames", op.Input)
}
