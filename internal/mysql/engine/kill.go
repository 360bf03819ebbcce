package engine

import (
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// ErrKilled is what KILL does to a statement.
var ErrKilled = wire.Errorf(wire.CodeInterrupted, "Query execution was interrupted")

// A Killer stops the proxy's own clients.
type Killer interface {
	// Kill reports false if id is not in the range of the proxy's clients.
	Kill(by *config.User, id uint64, queryOnly bool) (ours bool, err error)
}

// Kill stops one of the proxy's clients, or its statement. Any other number is that of a server's connection, which
// may be serving anyone by now, so only an admin may kill it.
type Kill struct {
	Killer    Killer
	By        *state.Session
	ID        uint64
	QueryOnly bool
	// OnServer sends the statement to a server.
	OnServer Operator
}

func (op *Kill) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	done, err := op.Try()
	if done {
		return state.Result{}, err
	}
	return op.OnServer.Execute(t, servers, sink)
}

// Try does all that needs no server, and reports false if the statement is for one.
func (op *Kill) Try() (done bool, err error) {
	ours, err := op.Killer.Kill(op.By.User, op.ID, op.QueryOnly)
	switch {
	case err != nil:
		return true, err
	case op.ID == uint64(op.By.ID):
		return true, ErrKilled
	case ours:
		return true, nil
	case op.By.User.Admin:
		return false, nil
	}
	return true, wire.Errorf(wire.CodeUnknownThread, "Unknown thread id: %d", op.ID)
}

func (op *Kill) Describe(t *netloop.Task) (Description, error) {
	return describeOver(t, "Kill", op.OnServer)
}
