package script

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// fail raises a Lua error, which the interpreter does by a panic. So it never returns.
func fail(l *lua.LState, format string, args ...any) int {
	text := fmt.Sprintf(format, args...)
	if where := position(l, 1); where != "" {
		text = where + ": " + text
	}
	l.Error(lua.LString(text), 0)
	return 0
}

// position is the chunk and line of the innermost Lua function from some level of the calls, or empty.
func position(l *lua.LState, level int) string {
	for ; ; level++ {
		frame, ok := l.GetStack(level)
		if !ok {
			return ""
		}
		if _, err := l.GetInfo("Sl", frame, lua.LNil); err == nil && frame.CurrentLine > 0 {
			return frame.Source + ":" + strconv.Itoa(frame.CurrentLine)
		} else if frame.What == "main" {
			return ""
		}
	}
}

// throw spares the interpreter's traceback, which has a line for every tail call ever made.
func (v *vm) throw(l *lua.LState) {
	v.failedIn = position(l, 0)
	panic(&lua.ApiError{Type: lua.ApiErrorRun, Object: l.Get(-1), StackTrace: "-"})
}

// guarded calls its first argument with the rest. It too spares a traceback, which for a deep stack takes seconds.
func (v *vm) guarded(l *lua.LState) int {
	l.Panic = v.throw
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *lua.ApiError:
			panic(cause)
		default:
			if cause == "lua callstack overflow" {
				fail(l, "stack overflow")
			}
			panic(&lua.ApiError{Type: lua.ApiErrorPanic, Object: lua.LString(fmt.Sprint(cause)), StackTrace: "-"})
		}
	}()
	l.Call(l.GetTop()-1, lua.MultRet)
	return l.GetTop()
}

func (v *vm) descend(l *lua.LState) {
	if v.depth == maxProtected {
		fail(l, "C stack overflow")
	}
	v.depth++
}

// newThread works through Options, which a thread hands down to those made from it.
func (v *vm) newThread() *lua.LState {
	if v.main.Options.CallStackSize = maxInnerCalls; len(v.threads) < outerThreads {
		v.main.Options.CallStackSize = maxCalls
	}
	thread, _ := v.main.NewThread()
	thread.Options.CallStackSize = maxInnerCalls
	thread.SetContext(v.status)
	return thread
}

// protect leaves the results on the thread that it returns, which the caller must empty. An error makes the
// interpreter close every upvalue of its thread. On a thread of its own, those of the callers stay shared.
func (v *vm) protect(l *lua.LState, callee lua.LValue, args ...lua.LValue) (thread *lua.LState, failure lua.LValue) {
	v.descend(l)
	for len(v.threads) < v.depth {
		v.threads = append(v.threads, v.newThread())
	}
	depth := v.depth
	thread = v.threads[depth-1]
	err := thread.PCall(give(thread, v.guard, callee)+give(thread, args...)-1, lua.MultRet, nil)
	v.depth = depth - 1
	if err == nil {
		return thread, nil
	}
	thrown, _ := errors.AsType[*lua.ApiError](err)
	if thrown.Type == lua.ApiErrorPanic {
		// It may have left the thread in any state.
		v.threads = slices.Delete(v.threads, depth-1, len(v.threads))
	}
	if strings.HasSuffix(lua.LVAsString(thrown.Object), " registry overflow") {
		return thread, lua.LString("stack overflow")
	}
	return thread, thrown.Object
}

// call is for the outermost function, of which only the first result counts.
func (v *vm) call(callee lua.LValue, args ...lua.LValue) (result, failure lua.LValue) {
	thread, failure := v.protect(v.main, callee, args...)
	result = thread.Get(1)
	thread.SetTop(0)
	return result, failure
}
