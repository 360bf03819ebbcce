package script

import (
	"math/rand/v2"
	"runtime/debug"

	lua "github.com/yuin/gopher-lua"
)

const (
	// maxCalls is for the script and its outer pcalls. Deeper ones and coroutines have maxInnerCalls each,
	// which bounds the calls on Go's stack however they nest.
	maxCalls, outerThreads, maxInnerCalls = 20000, 3, 500
	// maxResults is real Lua's limit for unpack and its kind.
	maxResults = 8000
	maxStack   = 256 << 10
	// maxProtected limits how deep pcall and coroutines nest, since each level has its own calls and stack.
	maxProtected = 200
	// maxNesting is for tables, in replies and codecs, and for syntax.
	maxNesting = 1000
	maxKept    = 64 << 10
)

// A vm is the one Lua state. Nothing that a script can reach in it can be changed, so all share it.
type vm struct {
	main   *lua.LState
	status *status
	// hidden has the contents of each read-only table, which is itself empty.
	hidden map[*lua.LTable]*lua.LTable
	// threads run protected calls, one for each depth.
	threads []*lua.LState
	depth   int
	// resumed are the coroutines under way, the innermost last.
	resumed   []*lua.LState
	guard     *lua.LFunction
	operators *lua.LTable
	null      lua.LValue

	// The rest lasts for one run.
	host       Host
	keys, args lua.LValue
	loading    *Library
	json       jsonSettings
	chance     generator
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
	v := &vm{main: l, status: s, hidden: map[*lua.LTable]*lua.LTable{}, operators: l.SetFuncs(l.NewTable(), operators()), null: l.NewUserData()}
	v.guard = l.NewFunction(v.guarded)
	for _, open := range []lua.LGFunction{lua.OpenBase, lua.OpenCoroutine} {
		l.Push(l.NewFunction(open))
		l.Call(0, 0)
	}
	// Of what the interpreter brings, only what is named here is within reach.
	stock, globals := l.G.Global, l.SetFuncs(l.NewTable(), v.baseFunctions())
	for _, name := range []string{"_VERSION", "getmetatable", "rawequal", "type"} {
		globals.RawSetString(name, stock.RawGetString(name))
	}
	l.Env = v.seal(globals)
	l.G.Global = l.Env
	texts := l.SetFuncs(l.SetFuncs(l.NewTable(), stringFunctions()), v.patternFunctions())
	for name, library := range map[string]*lua.LTable{
		"string": texts, "math": v.mathLibrary(), "cjson": v.jsonLibrary(&v.json), "redis": v.redisLibrary(),
		"coroutine": v.coroutineLibrary(stock.RawGetString("coroutine")),
		"table":     l.SetFuncs(l.NewTable(), v.tableFunctions()),
		"cmsgpack":  l.SetFuncs(l.NewTable(), msgpackFunctions()),
		"struct":    l.SetFuncs(l.NewTable(), functions{"pack": packStruct, "unpack": unpackStruct, "size": sizeStruct}),
		"bit":       l.SetFuncs(l.NewTable(), bitFunctions()),
	} {
		globals.RawSetString(name, v.seal(library))
	}
	globals.RawSetString("server", globals.RawGetString("redis"))
	globals.Metatable = record(l, "__index", l.NewFunction(v.missingGlobal))
	forStrings := l.SetFuncs(record(l, "__index", texts), stringArithmetic())
	forStrings.RawSetString("__metatable", v.seal(record(l, "__index", globals.RawGetString("string"))))
	l.SetMetatable(lua.LString(""), forStrings)
	globals.RawSetString("_G", l.Env)
	v.reset()
	return v
}

func (v *vm) reset() {
	v.host, v.keys, v.args, v.loading, v.v3, v.inHost, v.failedIn, v.depth = nil, nil, nil, nil, false, false, "", 0
	v.json, v.chance = defaultJSON, generator(rand.Uint64())
	if cap(v.spelled) > maxKept {
		v.command, v.spelled = nil, nil
	}
}

// finish ends a run. A runaway's garbage goes at once, or the next run's limit would begin on top of it.
func (v *vm) finish() {
	if v.reset(); v.status.exhausted {
		v.threads, v.main.G.CurrentThread = nil, v.main
		debug.FreeOSMemory()
	}
	v.status.set(Run{})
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

// apply calls a function for its first result.
func apply(l *lua.LState, callee lua.LValue, args ...lua.LValue) lua.LValue {
	l.Push(callee)
	l.Call(give(l, args...), 1)
	result := l.Get(-1)
	l.Pop(1)
	return result
}
