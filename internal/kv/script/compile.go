package script

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

const maxSource = 4 << 20

func (v *vm) compile(source, name string) (*lua.LFunction, error) {
	if len(source) > maxSource {
		return nil, fmt.Errorf("%s: it is longer than %d bytes", name, maxSource)
	}
	chunk, err := parse.Parse(strings.NewReader(source), name)
	if syntax, ok := errors.AsType[*parse.Error](err); ok {
		line, token := syntax.Pos.Line, syntax.Token
		if line == parse.EOF {
			line, token = strings.Count(source, "\n")+1, "<eof>"
		}
		return nil, fmt.Errorf("%s:%d: %s near '%.80s'", name, line, syntax.Message, token)
	} else if err != nil {
		return nil, err
	}
	m := mender{marker: rand.Text()}
	if m.block(chunk); m.err != nil {
		return nil, fmt.Errorf("%s:%w", name, m.err)
	}
	proto, err := lua.Compile(chunk, name)
	if refusal, ok := errors.AsType[*lua.CompileError](err); ok {
		return nil, fmt.Errorf("%s:%d: %s", name, refusal.Line, refusal.Message)
	} else if err != nil {
		return nil, err
	}
	proto.IsVarArg &^= lua.VarArgNeedsArg // a chunk cannot see that table
	v.link(proto, m.marker)
	return v.main.NewFunctionFromProto(proto), nil
}

// link puts the operators in place of their marked names.
func (v *vm) link(proto *lua.FunctionProto, marker string) {
	for i, constant := range proto.Constants {
		if name, ok := strings.CutPrefix(lua.LVAsString(constant), marker); ok {
			proto.Constants[i] = v.operators.RawGetString(name)
		}
	}
	// A table with no size hint would get room for 32 fields along with its first.
	const opcodeShift, hintShift, hintMask = 26, 9, 0x1ff
	for i, instruction := range proto.Code {
		if int(instruction>>opcodeShift) == lua.OP_NEWTABLE && instruction>>hintShift&hintMask == 0 {
			proto.Code[i] |= 1 << hintShift
		}
	}
	for _, inner := range proto.FunctionPrototypes {
		v.link(inner, marker)
	}
}
