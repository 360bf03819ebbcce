package script

import (
	"sync"
	"sync/atomic"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

// A Host runs a script's commands.
type Host interface {
	// Call returns a reply, which need last only until the next call. It must not keep args.
	Call(args [][]byte, v3 bool) []byte
}

// A Run is one call of a program.
type Run struct {
	Program *Program
	// Command is the client's whole command, and Keys how many of its arguments from the fourth on are keys.
	Command [][]byte
	Keys    int
	Began   time.Time
}

// status is what other goroutines know of the running program. It is also
// the context that the interpreter consults before every instruction.
type status struct {
	killed atomic.Bool

	mu    sync.Mutex
	run   Run
	wrote bool
}

const errKilled = resp.Error("ERR Script killed by user with SCRIPT KILL...")

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Done is nil until the kill, because that is the cheapest channel to poll.
func (s *status) Done() <-chan struct{} {
	if s.killed.Load() {
		return closed
	}
	return nil
}

func (s *status) Err() error {
	if s.killed.Load() {
		return errKilled
	}
	return nil
}

func (*status) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*status) Value(any) any               { return nil }

func (s *status) set(run Run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.run, s.wrote = run, false
	s.killed.Store(false)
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
	e.status.wrote = !e.status.killed.Load()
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
	s.killed.Store(true)
	return nil
}

// Run writes a program's result to out, or returns its error. The command must never change afterwards.
func (e *Engine) Run(run Run, host Host, out *resp.Writer) error {
	v, p := e.vm(), run.Program
	e.status.set(run)
	defer e.status.set(Run{})
	v.host = host
	defer v.reset()
	keys, args := v.list(run.Command[3:3+run.Keys]), v.list(run.Command[3+run.Keys:])
	var result, failure lua.LValue
	if p.isFunction {
		result, failure = v.call(p.body, keys, args)
	} else {
		v.keys, v.args = keys, args
		result, failure = v.call(p.body)
	}
	if v.inHost {
		panic(failure) // the interpreter caught it, but it is the server's own
	}
	switch {
	case failure == nil:
		return v.reply(out, result, 0)
	case v.failedIn == "":
		return resp.Error(v.describe(failure))
	}
	return resp.Error(v.describe(failure) + " script: " + p.Name + ", on @" + v.failedIn + ".")
}

func (v *vm) describe(failure lua.LValue) string {
	t, isTable := failure.(*lua.LTable)
	switch {
	case v.status.killed.Load():
		return string(errKilled)
	case !isTable:
		return "ERR " + spell(failure)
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
