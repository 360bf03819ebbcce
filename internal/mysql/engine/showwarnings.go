package engine

import (
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// ShowWarnings answers SHOW WARNINGS and SHOW ERRORS from the session's copy. Only the columns come from a server,
// since their definitions depend on its version and the client's settings.
type ShowWarnings struct {
	Warnings state.Warnings
	Listing  plan.WarningsRange
	Args     *plan.Args
	Node     int
}

func (op *ShowWarnings) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	header, err := servers.Exec(t, op.Node, "SHOW WARNINGS LIMIT 0")
	if err != nil {
		return state.Result{}, err
	}
	format := wire.RowFormat{Binary: op.Args.Binary, Types: []wire.Type{wire.TypeVarString, wire.TypeLong, wire.TypeVarString}}
	rows := reply.Buffer{Header: header}
	for _, warning := range op.listed() {
		code := []byte(warning.Code)
		if format.Binary {
			number, _ := strconv.ParseUint(warning.Code, 10, 32)
			code = binary.LittleEndian.AppendUint32(nil, uint32(number))
		}
		rows.Rows = append(rows.Rows, format.Append(nil, [][]byte{[]byte(warning.Level), code, []byte(warning.Message)}))
	}
	return state.Result{}, rows.WriteTo(t, sink)
}

func (op *ShowWarnings) listed() []state.Warning {
	list := slices.Clone(op.Warnings.List)
	if op.Listing.ErrorsOnly {
		list = slices.DeleteFunc(list, func(w state.Warning) bool { return w.Level != state.LevelError })
	}
	if offset, ok := op.Args.Count(op.Listing.Offset); ok {
		list = list[min(offset, uint64(len(list))):]
	}
	if count, ok := op.Args.Count(op.Listing.Count); ok {
		list = list[:min(count, uint64(len(list)))]
	}
	return list
}

func (op *ShowWarnings) Describe(*netloop.Task) (Description, error) {
	return Description{Name: "ShowWarnings"}, nil
}
