package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func (v *vm) loadstring(l *lua.LState) int {
	source := textArg(l, 1)
	return v.loadChunk(l, source, l.OptString(2, source))
}

func (v *vm) load(l *lua.LState) int {
	reader, name := l.CheckFunction(1), l.OptString(2, "=(load)")
	var source strings.Builder
	for source.Len() <= maxSource {
		piece := apply(l, reader)
		text, ok := toText(piece)
		if !ok && piece != lua.LNil {
			return give(l, lua.LNil, lua.LString("reader function must return a string"))
		} else if text == "" {
			break
		}
		source.WriteString(text)
	}
	return v.loadChunk(l, source.String(), name)
}

func (v *vm) loadChunk(l *lua.LState, source, name string) int {
	reserve(l, sourceCost*min(len(source), maxSource))
	body, err := v.compile(source, chunkName(name))
	if err != nil {
		return give(l, lua.LNil, lua.LString(err.Error()))
	}
	return give(l, body)
}

// chunkName is how errors refer to a chunk: by what follows = or @, or else by how it begins.
func chunkName(name string) string {
	const longest = 43
	if strings.HasPrefix(name, "=") || strings.HasPrefix(name, "@") {
		return name[1:]
	}
	if line, _, _ := strings.Cut(name[:min(len(name), longest)], "\n"); line != name {
		name = line + "..."
	}
	return `[string "` + name + `"]`
}
