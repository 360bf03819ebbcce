package script

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
)

func TestMemoryIsLimited(t *testing.T) {
	e := smallEngine()
	for _, source := range []string{
		"local s = 'x' while true do s = s .. s end",
		"local t = {} while true do t[#t + 1] = {} end",
		"local t, s = {}, ('x'):rep(1e5) while true do t[#t + 1] = s:rep(2) end",
		"local list while true do list = {next = list} end",
		"local t = {} while true do t[#t + 1] = coroutine.create(function() end) end",
		"return ('x'):rep(2^31)",
		"return pcall(string.rep, 'x', 1e9)",
		"while true do pcall(string.rep, 'x', 1e9) end",
		"return coroutine.resume(coroutine.create(function() return ('x'):rep(1e9) end))",
		"local s = ('x'):rep(1e4) return s:gsub('.', s)",
		"local s = ('x'):rep(1e6) return table.concat({s, s, s, s, s, s})",
		"local s = ('x'):rep(1e6) return ('%s'):rep(6):format(s, s, s, s, s, s)",
		"local s = ('x'):rep(1e6) return redis.call('del', s, s, s, s, s, s)",
		"local t = ('x'):rep(1e4) for i = 1, 15 do t = {t, t, t} end return cjson.encode(t)",
		"local t = ('x'):rep(1e4) for i = 1, 15 do t = {t, t, t} end return cmsgpack.pack(t)",
		"return cjson.decode('[' .. ('[],'):rep(3e5) .. '1]')",
		`return cmsgpack.unpack('\221\255\255\255\255' .. ('\144'):rep(1e6))`,
		"local s = ('x'):rep(1e6) return struct.pack('ssssss', s, s, s, s, s, s)",
	} {
		runtime.GC()
		expect(t, e, source, "ERR Script exceeded its memory limit of 4 MiB")
		expect(t, e, "return #('x'):rep(1e6)", ":1000000")
	}
}

func TestGarbageAndSparseKeysAreCheap(t *testing.T) {
	e := smallEngine()
	expect(t, e, "for i = 1, 100 do local s = ('x'):rep(1e6) end return 1", ":1")
	for _, source := range []string{
		"t[5e7] = 1", "t = {[5e7] = 1}", "rawset(t, 5e7, 1)", "table.insert(t, 5e7, 1)", "t[5e7], t[6e7] = 1, 2",
		"setmetatable({}, {__newindex = t})[5e7] = 1", "t = cmsgpack.unpack(cmsgpack.pack{[5e7] = 1})",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		expect(t, e, "local t = {} "+source+" return t[5e7]", ":1")
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 1<<20 {
			t.Errorf("%s allocates %d bytes", source, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

func TestDepthsAndSizesAreLimited(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(128 << 20))
	e := New()
	for source, want := range map[string]string{
		"local function f() return 1 + f() end f()":                                "stack overflow",
		"local function f(...) return 1 + f(1, ...) end f()":                       "stack overflow",
		"return setmetatable({}, {__index = function(t, k) return t[k] end})[1]":   "stack overflow",
		"local function f() ('x'):gsub('.', f) end f()":                            "stack overflow",
		"local function f() error(select(2, pcall(f)), 0) end f()":                 "C stack overflow",
		"local function f() coroutine.wrap(f)() end f()":                           "C stack overflow",
		"local function f() return 1 + f() end coroutine.wrap(f)()":                "stack overflow",
		"local t = {} setmetatable(t, {__index = t}) return t[1]":                  "loop in gettable",
		"local t = {} setmetatable(t, {__newindex = t}) t[1] = 1":                  "loop in settable",
		"local t = {} t[1] = t return t":                                           "reached lua stack limit",
		"local t = {} t[1] = t cjson.encode_max_depth(1e9) return cjson.encode(t)": "excessive nesting (1001)",
		"cjson.decode_max_depth(1e9) return cjson.decode(('['):rep(1e5))":          "too many nested",
		`return cmsgpack.unpack(('\145'):rep(1e5))`:                                "Too deep",
		"return ('a'):rep(2000):find(('a?'):rep(2000))":                            "pattern too complex",
		"return ('a'):find(('()'):rep(33))":                                        "too many captures",
		"return unpack({}, 1, 1e9)":                                                "too many results",
		"return ('a'):rep(9000):byte(1, -1)":                                       "too long",
		"return " + strings.Repeat("{", 5000) + strings.Repeat("}", 5000):          "too many syntax levels",
		strings.Repeat("do ", 5000) + strings.Repeat("end ", 5000):                 "too many syntax levels",
		"function a" + strings.Repeat(".a", 5000) + "() end":                       "too many syntax levels",
		strings.Repeat("local a ", 201):                                            "too many local variables",
		strings.Repeat(" ", maxSource+1):                                           "longer than",
		"local s = (' '):rep(1e6) return select(2, load(function() return s end))": "longer than",
	} {
		expect(t, e, source, want)
		expect(t, e, "return select(2, pcall(math.abs, -1))", ":1")
	}
	expect(t, smallEngine(), "local t = ('x'):rep(1e4) for i = 1, 40 do t = {t, t} end return t", "reply is longer")
}

func TestTheScriptUsedLongestAgoIsForgotten(t *testing.T) {
	e := New()
	load := func(source string) []byte {
		p, err := e.LoadScript([]byte(source))
		if err != nil {
			t.Fatal(err)
		}
		return []byte(p.Name)
	}
	used, unused := load("return 1"), load("return 2")
	for i := range maxScripts - 1 {
		e.Script(used)
		load(fmt.Sprint("--", i))
	}
	if e.Script(used) == nil || e.Script(unused) != nil {
		t.Error("the wrong script was forgotten")
	}
	e.FlushScripts()
	first := load("return 1")
	e.scriptBytes, e.recent.Front().Value.(*Program).size = maxScriptBytes, maxScriptBytes
	if second := load("return 2"); e.Script(first) != nil || e.Script(second) == nil {
		t.Error("the bytes are not limited")
	}
}

func TestLibrariesAreLimited(t *testing.T) {
	e := smallEngine()
	for body, want := range map[string]string{"while true do end": "timeout", "local s = ('x'):rep(1e9)": "memory limit"} {
		limit := LoadTime / 100
		if want != "timeout" {
			limit = 0
		}
		if _, err := e.LoadLibraries([]string{"#!lua name=l\n" + body}, Append, limit); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", body, err)
		}
		expect(t, e, "return 1", ":1")
	}
	half := &Library{Source: strings.Repeat(" ", maxLibraryBytes/2+1)}
	if e.publish(map[string]*Library{"a": half, "b": half}) == nil {
		t.Error("the bytes are not limited")
	}
}
