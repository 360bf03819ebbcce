package script

import (
	"math"
	"math/bits"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// bitArg converts an argument to 32 bits, rounding and wrapping around. Adding 3<<51 gives a float whose lowest mantissa bit is
// worth 1, so the low bits of the mantissa are the result.
func bitArg(l *lua.LState, n int) uint32 { return uint32(math.Float64bits(numberArg(l, n) + 3<<51)) }

func bitFunctions() functions {
	unary := func(op func(uint32) uint32) lua.LGFunction {
		return func(l *lua.LState) int { return push(l, lua.LNumber(int32(op(bitArg(l, 1))))) }
	}
	shift := func(op func(uint32, int) uint32) lua.LGFunction {
		return func(l *lua.LState) int { return push(l, lua.LNumber(int32(op(bitArg(l, 1), int(bitArg(l, 2)&31))))) }
	}
	fold := func(op func(a, b uint32) uint32) lua.LGFunction {
		return func(l *lua.LState) int {
			result := bitArg(l, 1)
			for i := 2; i <= l.GetTop(); i++ {
				result = op(result, bitArg(l, i))
			}
			return push(l, lua.LNumber(int32(result)))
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
			digits := strconv.FormatUint(1<<32|uint64(bitArg(l, 1)), 16)
			width := intArgOr(l, 2, 8)
			if width < 0 {
				digits, width = strings.ToUpper(digits), -width
			}
			return push(l, lua.LString(digits[len(digits)-min(width, 8):]))
		},
	}
}
