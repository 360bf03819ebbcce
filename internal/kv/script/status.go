package script

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

const errKilled = resp.Error("ERR Script killed by user with SCRIPT KILL...")

// status is what other goroutines know of the running program. It is also
// the context that the interpreter consults before every instruction.
type status struct {
	// stopped is why the program must end. It stays set, so pcall cannot get past it.
	stopped atomic.Pointer[resp.Error]

	// meter and exhausted belong to the goroutine that runs the program.
	meter     meter
	exhausted bool

	mu    sync.Mutex
	run   Run
	wrote bool
}

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Done is nil until the stop, because that is the cheapest channel to poll.
func (s *status) Done() <-chan struct{} {
	if s.charge(valueCost); s.stopped.Load() != nil {
		return closed
	}
	return nil
}

func (s *status) Err() error {
	if why := s.stopped.Load(); why != nil {
		return *why
	}
	return nil
}

func (*status) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*status) Value(any) any               { return nil }

func (s *status) stop(why resp.Error) { s.stopped.CompareAndSwap(nil, &why) }

func (s *status) charge(bytes int) {
	if !s.exhausted && !s.meter.admits(bytes) {
		s.exhausted = true
		s.stop(resp.Error(fmt.Sprintf("ERR Script exceeded its memory limit of %d MiB", s.meter.limit>>20)))
	}
}

func (s *status) set(run Run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.run, s.wrote, s.exhausted, s.meter.base, s.meter.unseen = run, false, false, 0, 0
	s.stopped.Store(nil)
}

// RunningFunction reports false if there is none. The caller may keep Command, since no client's input is in it.
func (e *Engine) RunningFunction() (Run, bool) {
	e.status.mu.Lock()
	defer e.status.mu.Unlock()
	run := e.status.run
	return run, run.Program != nil && run.Program.isFunction
}

// BeginWriting puts the running program beyond Kill, so that none is left half done. It fails if that came first.
func (e *Engine) BeginWriting() error {
	e.status.mu.Lock()
	defer e.status.mu.Unlock()
	e.status.wrote = e.status.Err() == nil
	return e.status.Err()
}

// Kill stops the running function, or else the running script.
func (e *Engine) Kill(function bool) error {
	s := &e.status
	s.mu.Lock()
	defer s.mu.Unlock()
	switch p := s.run.Program; {
	case p == nil:
		return resp.Error("NOTBUSY No scripts in execution right now.")
	case s.wrote:
		return resp.Error("UNKILLABLE Sorry the script already executed write commands against the dataset. " +
			"You can either wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.")
	case p.isFunction && !function:
		return resp.Error("BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE.")
	case function && !p.isFunction:
		return resp.Error("BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.")
	}
	s.stop(errKilled)
	return nil
}
