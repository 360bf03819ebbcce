package script

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func (v *vm) baseFunctions() functions {
	next := func(l *lua.LState) int {
		key, value := v.readable(l, 1).Next(l.Get(2))
		if key == lua.LNil {
			return give(l, key)
		}
		return give(l, key, value)
	}
	iterator := v.main.NewFunction(next)
	return functions{
		"assert": assert, "error": raise, "pcall": v.pcall, "xpcall": v.xpcall, "select": selectArgs, "unpack": unpack,
		"tostring": tostring, "tonumber": tonumber, "loadstring": v.loadstring, "setmetatable": v.setmetatable, "next": next,
		"pairs":  func(l *lua.LState) int { return give(l, iterator, l.CheckTable(1), lua.LNil) },
		"rawget": func(l *lua.LState) int { return give(l, v.readable(l, 1).RawGet(l.CheckAny(2))) },
		"rawset": func(l *lua.LState) int {
			l.RawSet(v.writable(l, 1), l.CheckAny(2), l.CheckAny(3))
			return give(l, l.Get(1))
		},
		// The collector is the whole server's.
		"collectgarbage": func(l *lua.LState) int { return give(l, lua.LNumber(0)) },
	}
}

func assert(l *lua.LState) int {
	switch {
	case lua.LVAsBool(l.CheckAny(1)):
		return l.GetTop()
	case l.Get(2) == lua.LNil:
		return fail(l, "assertion failed!")
	}
	return fail(l, "%s", textArg(l, 2))
}

func raise(l *lua.LState) int {
	failure, level := l.Get(1), intArgOr(l, 2, 1)
	if text, ok := toText(failure); ok && level > 0 {
		if where := position(l, level); where != "" {
			failure = lua.LString(where + ": " + text)
		}
	}
	l.Error(failure, 0)
	return 0
}

func succeed(l, thread *lua.LState) int {
	results := argsFrom(thread, 1)
	thread.SetTop(0)
	return give(l, lua.LTrue) + give(l, results...)
}

// pcall gives a command's error as a string, since scripts from before Redis 7 expect one.
func (v *vm) pcall(l *lua.LState) int {
	thread, failure := v.protect(l, l.CheckAny(1), argsFrom(l, 2)...)
	if failure == nil {
		return succeed(l, thread)
	}
	if t, ok := failure.(*lua.LTable); ok && lua.LVCanConvToString(t.RawGetString("err")) {
		failure = t.RawGetString("err")
	}
	return give(l, lua.LFalse, failure)
}

func (v *vm) xpcall(l *lua.LState) int {
	handler := l.CheckAny(2)
	thread, failure := v.protect(l, l.Get(1))
	if failure == nil {
		return succeed(l, thread)
	}
	thread, failure = v.protect(l, handler, failure)
	defer thread.SetTop(0)
	if failure != nil {
		return give(l, lua.LFalse, lua.LString("error in error handling"))
	}
	return give(l, lua.LFalse, thread.Get(1))
}

func selectArgs(l *lua.LState) int {
	top := l.GetTop()
	if l.Get(1) == lua.LString("#") {
		return give(l, lua.LNumber(top-1))
	}
	n := intArg(l, 1)
	if n < 0 {
		n += top
	}
	if n < 1 {
		l.ArgError(1, "index out of range")
	}
	return max(top-n, 0)
}

func unpack(l *lua.LState) int {
	t := l.CheckTable(1)
	first, last := intArgOr(l, 2, 1), intArgOr(l, 3, t.Len())
	if last-first >= maxResults {
		return fail(l, "too many results to unpack")
	}
	for i := first; i <= last; i++ {
		l.Push(element(t, i))
	}
	return max(last-first+1, 0)
}

func tostring(l *lua.LState) int {
	if text, ok := toText(l.CheckAny(1)); ok {
		return give(l, lua.LString(text))
	}
	return give(l, l.ToStringMeta(l.Get(1)))
}

func tonumber(l *lua.LState) int {
	switch base := intArgOr(l, 2, 10); {
	case base == 10:
		if n, ok := toNumber(l.CheckAny(1)); ok {
			return give(l, lua.LNumber(n))
		}
	case base < 2 || base > 36:
		l.ArgError(2, "base out of range")
	default:
		text := strings.ToLower(strings.Trim(textArg(l, 1), spaces))
		if base == 16 {
			text = strings.TrimPrefix(text, "0x")
		}
		if n, err := strconv.ParseUint(text, base, 64); err == nil {
			return give(l, lua.LNumber(n))
		}
	}
	return give(l, lua.LNil)
}

func (v *vm) loadstring(l *lua.LState) int {
	body, err := v.compile(textArg(l, 1), l.OptString(2, "[string]"))
	if err != nil {
		return give(l, lua.LNil, lua.LString(err.Error()))
	}
	return give(l, body)
}

func (v *vm) setmetatable(l *lua.LState) int {
	t := v.writable(l, 1)
	if l.CheckTypes(2, lua.LTNil, lua.LTTable); l.GetMetaField(t, "__metatable") != lua.LNil {
		return fail(l, "cannot change a protected metatable")
	}
	t.Metatable = l.Get(2)
	return give(l, t)
}

// coroutineFunctions are the interpreter's, made to hear a kill and to nest only so deep.
func (v *vm) coroutineFunctions(stock lua.LValue) functions {
	original := func(name string) lua.LGFunction { return v.main.GetField(stock, name).(*lua.LFunction).GFunction }
	create, wrap := original("create"), original("wrap")
	bounded := func(resume lua.LGFunction) lua.LGFunction {
		return func(l *lua.LState) int {
			v.descend(l)
			defer func() { v.depth-- }()
			return resume(l)
		}
	}
	adopt := func(thread lua.LValue) {
		thread.(*lua.LState).SetContext(v.status)
		thread.(*lua.LState).Panic = v.throw
	}
	return functions{
		"resume": bounded(original("resume")),
		"create": func(l *lua.LState) int {
			create(l)
			adopt(l.Get(-1))
			return 1
		},
		"wrap": func(l *lua.LState) int {
			wrap(l)
			resume := l.Get(-1).(*lua.LFunction)
			adopt(resume.Upvalues[0].Value())
			resume.GFunction = bounded(resume.GFunction)
			return 1
		},
	}
}

func (v *vm) mathFunctions() functions {
	chance := rand.New(&v.seed)
	return functions{
		"randomseed": func(l *lua.LState) int {
			v.seed.Seed(uint64(intArg(l, 1)), 0)
			return 0
		},
		"random": func(l *lua.LState) int {
			if l.GetTop() == 0 {
				return give(l, lua.LNumber(chance.Float64()))
			}
			least, most := 1, intArg(l, l.GetTop())
			if l.GetTop() > 1 {
				least = intArg(l, 1)
			}
			if least > most {
				l.ArgError(l.GetTop(), "interval is empty")
			}
			return give(l, lua.LNumber(least+chance.IntN(most-least+1)))
		},
	}
}

// bitArg rounds and wraps around, by adding a number whose last place is worth 1.
func bitArg(l *lua.LState, n int) uint32 { return uint32(math.Float64bits(numberArg(l, n) + 3<<51)) }

func bitFunctions() functions {
	unary := func(op func(uint32) uint32) lua.LGFunction {
		return func(l *lua.LState) int { return give(l, lua.LNumber(int32(op(bitArg(l, 1))))) }
	}
	shift := func(op func(uint32, int) uint32) lua.LGFunction {
		return func(l *lua.LState) int { return give(l, lua.LNumber(int32(op(bitArg(l, 1), int(bitArg(l, 2)&31))))) }
	}
	fold := func(op func(a, b uint32) uint32) lua.LGFunction {
		return func(l *lua.LState) int {
			result := bitArg(l, 1)
			for i := 2; i <= l.GetTop(); i++ {
				result = op(result, bitArg(l, i))
			}
			return give(l, lua.LNumber(int32(result)))
		}
	}
	return functions{
		"tobit":   unary(func(a uint32) uint32 { return a }),
		"bnot":    unary(func(a uint32) uint32 { return ^a }),
		"bswap":   unary(bits.ReverseBytes32),
		"band":    fold(func(a, b uint32) uint32 { return a & b }),
		"bor":     fold(func(a, b uint32) uint32 { return a | b }),
		"bxor":    fold(func(a, b uint32) uint32 { return a ^ b }),
		"lshift":  shift(func(a uint32, n int) uint32 { return a << n }),
		"rshift":  shift(func(a uint32, n int) uint32 { return a >> n }),
		"arshift": shift(func(a uint32, n int) uint32 { return uint32(int32(a) >> n) }),
		"rol":     shift(bits.RotateLeft32),
		"ror":     shift(func(a uint32, n int) uint32 { return bits.RotateLeft32(a, -n) }),
		"tohex": func(l *lua.LState) int {
			digits, width := strconv.FormatUint(1<<32|uint64(bitArg(l, 1)), 16), intArgOr(l, 2, 8)
			if width < 0 {
				digits, width = strings.ToUpper(digits), -width
			}
			return give(l, lua.LString(digits[len(digits)-min(width, 8):]))
		},
	}
}
