package script

import lua "github.com/yuin/gopher-lua"

// jsonSettings are the settings of one cjson instance. Those of the global instance are reset after each run, so that no script
// affects another.
type jsonSettings struct {
	encodeDepth, decodeDepth, precision int
	// An array is too sparse if its last index exceeds both sparseSafe and sparseRatio times its count of elements.
	sparseRatio, sparseSafe int
	// These are "on" or "off", and encodeInvalid may be "null".
	sparseToObject, encodeInvalid, decodeInvalid, keepBuffer string
}

var defaultJSON = jsonSettings{
	encodeDepth: maxNesting, decodeDepth: maxNesting, precision: 14, sparseRatio: 2, sparseSafe: 10,
	sparseToObject: "off", encodeInvalid: "off", decodeInvalid: "on", keepBuffer: "on",
}

// A setting takes its new value from an argument, unless that is nil, and returns its current value.
type setting func(l *lua.LState, arg int) lua.LValue

func integerSetting(to *int, least, most int) setting {
	return func(l *lua.LState, arg int) lua.LValue {
		n := intArgOr(l, arg, *to)
		if n < least || n > most {
			l.ArgError(arg, "expected integer between "+formatNumber(float64(least))+" and "+formatNumber(float64(most)))
		}
		*to = n
		return lua.LNumber(n)
	}
}

func switchSetting(to *string, others ...string) setting {
	options := append([]string{"off", "on"}, others...)
	return func(l *lua.LState, arg int) lua.LValue {
		switch l.Get(arg) {
		case lua.LNil:
		case lua.LTrue:
			*to = "on"
		case lua.LFalse:
			*to = "off"
		default:
			*to = options[l.CheckOption(arg, options)]
		}
		if *to == "on" || *to == "off" {
			return lua.LBool(*to == "on")
		}
		return lua.LString(*to)
	}
}

func configure(settings ...setting) lua.LGFunction {
	return func(l *lua.LState) int {
		argCheck(l, l.GetTop() <= len(settings), len(settings)+1, "found too many arguments")
		l.SetTop(len(settings))
		for i, s := range settings {
			l.Push(s(l, i+1))
		}
		return len(settings)
	}
}

func (v *vm) jsonLibrary(s *jsonSettings) *lua.LTable {
	const unlimited = 1<<31 - 1
	t := v.main.SetFuncs(v.main.NewTable(), functions{
		"encode": s.encode,
		"decode": func(l *lua.LState) int { return s.decode(l, v.null) },
		"new": func(l *lua.LState) int {
			reserve(l, 4*valueCost)
			return push(l, v.jsonLibrary(new(defaultJSON)))
		},
		"encode_max_depth":        configure(integerSetting(&s.encodeDepth, 1, unlimited)),
		"decode_max_depth":        configure(integerSetting(&s.decodeDepth, 1, unlimited)),
		"encode_number_precision": configure(integerSetting(&s.precision, 1, 14)),
		"encode_invalid_numbers":  configure(switchSetting(&s.encodeInvalid, "null")),
		"decode_invalid_numbers":  configure(switchSetting(&s.decodeInvalid)),
		"encode_keep_buffer":      configure(switchSetting(&s.keepBuffer)),
		"encode_sparse_array": configure(switchSetting(&s.sparseToObject),
			integerSetting(&s.sparseRatio, 0, unlimited), integerSetting(&s.sparseSafe, 0, unlimited)),
	})
	t.RawSetString("null", v.null)
	t.RawSetString("_NAME", lua.LString("cjson"))
	t.RawSetString("_VERSION", lua.LString("2.1.0"))
	return t
}
