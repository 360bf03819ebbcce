package script

import (
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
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
	if !m.mend(reflect.ValueOf(chunk), 0) {
		return nil, fmt.Errorf("%s: chunk has too many syntax levels", name)
	}
	proto, err := lua.Compile(chunk, name)
	if err != nil {
		return nil, err
	}
	m.link(proto, v.concat)
	return v.main.NewFunctionFromProto(proto), nil
}

// A mender changes a syntax tree where the interpreter would differ from Lua 5.1. That reads 010 as octal, and its
// .. spells numbers as Go does. So each chain of .. becomes a call of a marker, a constant that link then replaces.
type mender struct{ marker string }

// mend reports false for a tree so deep that the compiler's recursion could end the process.
func (m mender) mend(node reflect.Value, depth int) bool {
	switch node.Kind() {
	case reflect.Interface:
		switch expr := node.Interface().(type) {
		case *ast.StringConcatOpExpr:
			node.Set(reflect.ValueOf(m.call(expr)))
		case *ast.NumberExpr:
			if n, ok := parseNumber(expr.Value); ok {
				expr.Value = strconv.FormatFloat(n, 'e', -1, 64)
			}
		}
		return depth < maxNesting && m.mend(node.Elem(), depth+1)
	case reflect.Pointer:
		return m.mend(node.Elem(), depth)
	case reflect.Slice:
		for i := range node.Len() {
			if !m.mend(node.Index(i), depth) {
				return false
			}
		}
	case reflect.Struct:
		for i := range node.NumField() {
			if !m.mend(node.Field(i), depth) {
				return false
			}
		}
	}
	return true
}

func (m mender) call(chain *ast.StringConcatOpExpr) ast.Expr {
	call := &ast.FuncCallExpr{ExprBase: chain.ExprBase, Func: &ast.StringExpr{Value: m.marker}, AdjustRet: true}
	call.Func.SetLine(chain.Line())
	var last ast.Expr
	for more := true; more; chain, more = last.(*ast.StringConcatOpExpr) {
		call.Args, last = append(call.Args, chain.Lhs), chain.Rhs
	}
	// As the last argument it would give all its values.
	switch last := last.(type) {
	case *ast.FuncCallExpr:
		last.AdjustRet = true
	case *ast.Comma3Expr:
		last.AdjustRet = true
	}
	call.Args = append(call.Args, last)
	return call
}

func (m mender) link(proto *lua.FunctionProto, concat *lua.LFunction) {
	for i, constant := range proto.Constants {
		if constant == lua.LString(m.marker) {
			proto.Constants[i] = concat
		}
	}
	for _, inner := range proto.FunctionPrototypes {
		m.link(inner, concat)
	}
}

// concat works from the right, as Lua does, and joins each run of strings and numbers at once.
func concat(l *lua.LState) int {
	for top := l.GetTop(); top > 1; top = l.GetTop() {
		first := top + 1
		for first > 1 && lua.LVCanConvToString(l.Get(first-1)) {
			first--
		}
		if first >= top {
			concatByMethod(l, l.Get(top-1), l.Get(top))
			continue
		}
		var room [8]string
		parts, length := room[:0], 0
		for i := first; i <= top; i++ {
			part, _ := toText(l.Get(i))
			parts, length = append(parts, part), length+len(part)
		}
		checkLength(l, length)
		l.SetTop(first - 1)
		l.Push(lua.LString(strings.Join(parts, "")))
	}
	return 1
}

func concatByMethod(l *lua.LState, left, right lua.LValue) {
	method := l.GetMetaField(left, "__concat")
	if method == lua.LNil {
		method = l.GetMetaField(right, "__concat")
	}
	if method == lua.LNil {
		if lua.LVCanConvToString(left) {
			left = right
		}
		fail(l, "attempt to concatenate a %s value", left.Type())
	}
	l.Pop(2)
	l.Call(give(l, method, left, right)-1, 1)
}
