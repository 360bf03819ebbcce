package script

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

// A Host runs a script's commands.
type Host interface {
	// Call runs a command and returns its reply, which need stay valid only until the next call. It must not keep args.
	Call(args [][]byte, v3 bool) []byte
	// Knows reports whether args begin with the name of a command.
	Knows(args [][]byte) bool
}

// A Run is one call of a program.
type Run struct {
	Program *Program
	// Command is the client's whole command. Keys is how many of its arguments, from the fourth on, are keys.
	Command [][]byte
	Keys    int
	Began   time.Time
}

// Run runs a program and writes its result to out, or returns its error. The caller must never change run.Command again.
func (e *Engine) Run(run Run, host Host, out *resp.Writer) error {
	v := e.vm()
	p := run.Program
	e.status.set(run)
	v.host = host
	defer v.finish()
	keys, args := v.list(run.Command[3:3+run.Keys]), v.list(run.Command[3+run.Keys:])
	var result, failure lua.LValue
	if p.isFunction {
		result, failure = v.call(p.body, keys, args)
	} else {
		v.keys, v.args = keys, args
		result, failure = v.call(p.body)
	}
	if v.inHost {
		panic(failure) // the interpreter caught a panic of the server's own code
	}
	switch {
	case failure == nil && !e.status.exhausted:
		return v.reply(out, result, 0)
	case v.failedIn == "":
		return resp.Error(v.describe(failure))
	}
	return resp.Error(v.describe(failure) + " script: " + p.Name + ", on @" + v.failedIn + ".")
}

func (v *vm) describe(failure lua.LValue) string {
	t, isTable := failure.(*lua.LTable)
	switch {
	case v.status.Err() != nil:
		return v.status.Err().Error()
	case !isTable:
		return "ERR " + displayText(failure)
	}
	if text, ok := toText(t.RawGetString("err")); ok {
		return text
	}
	return "ERR unknown error"
}

func (v *vm) list(items [][]byte) *lua.LTable {
	t := v.main.CreateTable(len(items), 0)
	for _, item := range items {
		t.Append(lua.LString(item))
	}
	return t
}

const errKilled = resp.Error("ERR Script killed by user with SCRIPT KILL...")

// status is what other goroutines can know of the running program. It is also the context.Context that the interpreter checks
// before every instruction.
type status struct {
	// stopped is the reason that the program must end. It stays set, so pcall cannot catch the error and carry on.
	stopped atomic.Pointer[resp.Error]

	// meter and exhausted belong to the goroutine that runs the program.
	meter     meter
	exhausted bool

	mu    sync.Mutex
	run   Run
	wrote bool
}

var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Done charges for one instruction. It returns nil until the program is stopped, since that is the cheapest channel to poll.
func (s *status) Done() <-chan struct{} {
	s.charge(valueCost)
	if s.stopped.Load() != nil {
		return closedChannel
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
	s.run = run
	s.wrote, s.exhausted = false, false
	s.meter.base, s.meter.unseen = 0, 0
	s.stopped.Store(nil)
}

// RunningFunction returns the run of the current function, if there is one. The caller may keep its Command, which does not point
// into a client's input buffer.
func (e *Engine) RunningFunction() (Run, bool) {
	e.status.mu.Lock()
	defer e.status.mu.Unlock()
	run := e.status.run
	return run, run.Program != nil && run.Program.isFunction
}

// BeginWriting makes the running program unkillable, so that its writes are never left half done. It fails if the program has
// been stopped already.
func (e *Engine) BeginWriting() error {
	e.status.mu.Lock()
	defer e.status.mu.Unlock()
	e.status.wrote = e.status.Err() == nil
	return e.status.Err()
}

// Kill stops the running program, which must be a function if function is set, and otherwise a script.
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
