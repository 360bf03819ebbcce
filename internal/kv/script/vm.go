package script

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

const (
	maxCalls = 4000
	// maxResults is real Lua's limit for unpack and its kind.
	maxResults = 8000
	maxStack   = 256 << 10
	// maxProtected limits how deep pcall and coroutines nest, since each level has its own calls and stack.
	maxProtected = 100
	// maxNesting is for tables, in replies and codecs, and for syntax.
	maxNesting = 1000
	maxString  = resp.MaxBulk
	maxKept    = 64 << 10
)

// A vm is the one Lua state. Nothing that a script can reach in it can be changed, so all share it.
type vm struct {
	main   *lua.LState
	status *status
	// hidden has the contents of each read-only table, which is itself empty.
	hidden map[*lua.LTable]*lua.LTable
	// threads run protected calls, one for each depth.
	threads       []*lua.LState
	depth         int
	guard, concat *lua.LFunction
	null          lua.LValue
	seed          rand.PCG

	// The rest lasts for one run.
	host       Host
	keys, args lua.LValue
	loading    *Library
	v3, inHost bool
	// failedIn is the chunk and line of the latest error.
	failedIn string
	command  [][]byte
	spelled  []byte
}

type functions = map[string]lua.LGFunction

func newVM(s *status) *vm {
	l := lua.NewState(lua.Options{
		SkipOpenLibs: true, CallStackSize: maxCalls, MinimizeStackMemory: true,
		RegistrySize: 256, RegistryGrowStep: 4096, RegistryMaxSize: maxStack,
	})
	v := &vm{main: l, status: s, hidden: map[*lua.LTable]*lua.LTable{}, concat: l.NewFunction(concat), null: l.NewUserData()}
	v.guard = l.NewFunction(func(l *lua.LState) int {
		l.Panic = v.throw
		l.Call(l.GetTop()-1, lua.MultRet)
		return l.GetTop()
	})
	for _, open := range []lua.LGFunction{lua.OpenBase, lua.OpenString, lua.OpenMath, lua.OpenCoroutine} {
		l.Push(l.NewFunction(open))
		l.Call(0, 0)
	}
	// Of what the interpreter brings, only what is named here is within reach.
	stock := l.G.Global
	borrow := func(from lua.LValue, names string, own functions) *lua.LTable {
		t := l.SetFuncs(l.NewTable(), own)
		for name := range strings.FieldsSeq(names) {
			t.RawSetString(name, l.GetField(from, name))
		}
		return t
	}
	globals := borrow(stock, "_VERSION getmetatable ipairs rawequal type", v.baseFunctions())
	maths := borrow(stock.RawGetString("math"),
		"abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp ldexp log log10 max min modf pi pow rad sin sinh sqrt tan tanh", v.mathFunctions())
	maths.RawSetString("huge", infinity)
	maths.RawSetString("mod", maths.RawGetString("fmod"))
	json := l.SetFuncs(l.NewTable(), functions{"encode": encodeJSON, "decode": v.decodeJSON})
	json.RawSetString("null", v.null)
	texts := l.SetFuncs(l.SetFuncs(l.NewTable(), stringFunctions()), v.patternFunctions())
	for name, library := range map[string]*lua.LTable{
		"string": texts, "math": maths, "cjson": json, "redis": v.redisLibrary(),
		"coroutine": borrow(stock.RawGetString("coroutine"), "running status yield", v.coroutineFunctions(stock.RawGetString("coroutine"))),
		"table":     l.SetFuncs(l.NewTable(), v.tableFunctions()),
		"cmsgpack":  l.SetFuncs(l.NewTable(), msgpackFunctions()),
		"struct":    l.SetFuncs(l.NewTable(), functions{"pack": packStruct, "unpack": unpackStruct, "size": sizeStruct}),
		"bit":       l.SetFuncs(l.NewTable(), bitFunctions()),
	} {
		globals.RawSetString(name, v.seal(library))
	}
	globals.RawSetString("server", globals.RawGetString("redis"))
	globals.Metatable = record(l, "__index", l.NewFunction(v.missingGlobal))
	forStrings := record(l, "__index", texts)
	forStrings.RawSetString("__metatable", v.seal(record(l, "__index", globals.RawGetString("string"))))
	l.SetMetatable(lua.LString(""), forStrings)
	l.Env = v.seal(globals)
	l.G.Global = l.Env
	globals.RawSetString("_G", l.Env)
	v.reset()
	return v
}

func (v *vm) reset() {
	v.host, v.keys, v.args, v.loading, v.v3, v.inHost, v.failedIn, v.depth = nil, nil, nil, nil, false, false, "", 0
	v.seed.Seed(rand.Uint64(), 0)
	if cap(v.spelled) > maxKept {
		v.command, v.spelled = nil, nil
	}
}

func record(l *lua.LState, key string, value lua.LValue) *lua.LTable {
	t := l.CreateTable(0, 1)
	t.RawSetString(key, value)
	return t
}

// seal returns a read-only view.
func (v *vm) seal(contents *lua.LTable) *lua.LTable {
	view, meta := v.main.CreateTable(0, 0), record(v.main, "__index", contents)
	meta.RawSetString("__newindex", v.main.NewFunction(refuseChange))
	meta.RawSetString("__metatable", lua.LFalse)
	view.Metatable, v.hidden[view] = meta, contents
	return view
}

func refuseChange(l *lua.LState) int { return fail(l, "Attempt to modify a readonly table") }

// readable returns a table argument's real contents, which must not reach the script.
func (v *vm) readable(l *lua.LState, n int) *lua.LTable {
	t := l.CheckTable(n)
	if t.Metatable != lua.LNil && v.hidden[t] != nil {
		return v.hidden[t]
	}
	return t
}

func (v *vm) writable(l *lua.LState, n int) *lua.LTable {
	t := v.readable(l, n)
	if t != l.Get(n) {
		refuseChange(l)
	}
	return t
}

func (v *vm) missingGlobal(l *lua.LState) int {
	switch name := l.Get(2); {
	case name == lua.LString("KEYS") && v.keys != nil:
		return give(l, v.keys)
	case name == lua.LString("ARGV") && v.args != nil:
		return give(l, v.args)
	default:
		return fail(l, "Script attempted to access nonexistent global variable '%s'", spell(name))
	}
}

func give(l *lua.LState, values ...lua.LValue) int {
	for _, value := range values {
		l.Push(value)
	}
	return len(values)
}

// fail raises a Lua error, which the interpreter does by a panic. So it never returns.
func fail(l *lua.LState, format string, args ...any) int {
	l.RaiseError(format, args...)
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

func (v *vm) descend(l *lua.LState) {
	if v.depth == maxProtected {
		fail(l, "C stack overflow")
	}
	v.depth++
}

// protect leaves the results on the thread that it returns, which the caller must empty. An error makes the
// interpreter close every upvalue of its thread. On a thread of its own, those of the callers stay shared.
func (v *vm) protect(l *lua.LState, callee lua.LValue, args ...lua.LValue) (thread *lua.LState, failure lua.LValue) {
	v.descend(l)
	for len(v.threads) < v.depth {
		thread, _ = v.main.NewThread()
		thread.SetContext(v.status)
		v.threads = append(v.threads, thread)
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
		v.threads = v.threads[:depth-1]
		if strings.Contains(thrown.Object.String(), "callstack overflow") {
			return thread, lua.LString("stack overflow")
		}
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
