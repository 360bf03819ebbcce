package session

import (
	"time"

	"github.com/carpooldb/carpool/internal/mysql/engine/planner"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
	"github.com/carpooldb/carpool/internal/netloop"
)

// These estimate the memory that a long statement takes, beyond the command that it came in.
const (
	// A command or statement of up to uncountedBytes is not counted.
	uncountedBytes = maxSpareBuffer
	// A command's buffer is copied while it grows.
	copiesWhileReading = 2
	// A statement is copied into its shape, its digest and the buffer that sends it. Its parameters are copied twice too.
	copiesWhileRunning = 3
	bytesPerToken      = 40
	// bytesPerRoutedToken is added for a statement on a table with a rule, which is parsed and rewritten.
	bytesPerRoutedToken = 300
)

// memoryWait is how long a statement waits for memory. Those that hold it are long ones, so pool_wait_timeout would be too short.
const memoryWait = time.Minute

// takeMemory waits until the process's budget has room for more of the running command's work.
func (s *session) takeMemory(t *netloop.Task, bytes int, wait time.Duration) error {
	if err := s.reserveMemory(t, bytes, wait); err != nil {
		return err
	}
	s.memory.Use(bytes)
	return nil
}

func (s *session) reserveMemory(t *netloop.Task, bytes int, wait time.Duration) error {
	largest := s.memory.Budget.Largest()
	switch {
	case s.memory.Reserve(t, s.loop.Now()+wait, bytes):
		return nil
	case t.Interrupt != nil:
		return t.Interrupt
	case s.memory.Used()+bytes > largest:
		return wire.Errorf(wire.CodeOutOfResources, "carpool: the statement needs about %d MiB of memory, and all work together may have %d (memory_limit)",
			(s.memory.Used()+bytes)>>20, largest>>20)
	}
	return wire.Errorf(wire.CodeOutOfResources, "carpool: other clients' work filled its %d MiB of memory for %v (memory_limit)", largest>>20, wait)
}

// chargeStatement gives back what the command's previous statement took, and takes what it costs to read this one.
func (e *executor) chargeStatement(request wire.Request, mode scan.Mode) error {
	s := e.session
	s.memory.Set(s.commandBytes)
	e.tokens = 0
	size := len(request.SQL)
	for i := range request.Params {
		size += len(request.Params[i].Value)
	}
	if size <= uncountedBytes {
		return nil
	}
	e.holdsLongValue = true
	e.countTokens(request.SQL, mode)
	return s.takeMemory(e.task, copiesWhileRunning*size+bytesPerToken*e.tokens, memoryWait)
}

func (e *executor) countTokens(sql []byte, mode scan.Mode) {
	count := func() {
		lexer := scan.NewLexer(sql, mode)
		for lexer.NextRaw().Kind != scan.End {
			e.tokens++
		}
	}
	if len(sql) > planner.MaxOnLoop {
		e.task.Offload(count)
	} else {
		count()
	}
}

// chargeRouting is called before a statement that names a table with a rule is planned any further.
func (e *executor) chargeRouting() error {
	tokens := min(e.tokens, syntax.MaxTokens)
	e.tokens = 0 // The statement may be planned again.
	if tokens == 0 {
		return nil
	}
	return e.session.takeMemory(e.task, bytesPerRoutedToken*tokens, memoryWait)
}

// awaitMemory makes all ready to run a statement again, after it found no memory for its rows. It waits for the most
// that the statement may hold, and meanwhile holds no rows and no connection that it took for them. It returns failure
// if the statement must not run again.
func (e *executor) awaitMemory(p *plan.Plan, failure error) error {
	s := e.session
	if !p.Reads && !s.txn.Undone() || !e.retries.rewind(e.task, s) {
		return failure
	}
	budget := e.binder.Budget()
	s.memory.Set(s.memory.Used() - budget.Charged())
	return s.reserveMemory(e.task, min(budget.MostMemory(), s.memory.Budget.Largest()-s.memory.Used()), memoryWait)
}
