package engine

import (
	"errors"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
	"github.com/carpooldb/carpool/internal/status"
)

// A Console runs an admin statement. It may block.
type Console func(user string, sql []byte, mode scan.Mode) (status.Table, error)

// Admin answers the proxy's own statements, such as SHOW CARPOOL SESSIONS. It needs no server.
type Admin struct {
	// Console is nil while the process is starting.
	Console Console
	User    *config.User
	Request wire.Request
	Mode    scan.Mode
	// Capabilities are the client's, which decide the form of a column's definition.
	Capabilities wire.Capability
}

func (op *Admin) Execute(t *netloop.Task, _ Servers, sink reply.RowSink) (result state.Result, err error) {
	if !op.User.Admin {
		return result, wire.Errorf(wire.CodePrivilegeNeeded, "Access denied; you need admin: true in carpool's configuration for this operation")
	}
	if op.Console == nil {
		return result, errors.New("the admin statements are not ready yet")
	}
	var table status.Table
	t.Offload(func() { table, err = op.Console(op.User.Name, op.Request.SQL, op.Mode) })
	if err != nil || table.Columns == nil {
		return result, err
	}
	return result, reply.WriteText(t, sink, reply.TextHeader(table.Columns, op.Request.Binary, op.Capabilities), table.Rows)
}

func (op *Admin) Describe(*netloop.Task) (Description, error) { return Description{Name: "Admin"}, nil }
