package script

import (
	"strconv"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

func is[T ast.Expr](e ast.Expr) bool {
	_, ok := e.(T)
	return ok
}

// spreads reports whether an expression gives all its values at the end of a list.
func spreads(e ast.Expr) bool {
	switch e := e.(type) {
	case *ast.FuncCallExpr:
		return !e.AdjustRet
	case *ast.Comma3Expr:
		return !e.AdjustRet
	}
	return false
}

// single puts an expression in parentheses.
func single(e ast.Expr) ast.Expr {
	switch e := e.(type) {
	case *ast.FuncCallExpr:
		e.AdjustRet = true
	case *ast.Comma3Expr:
		e.AdjustRet = true
	}
	return e
}

// spread calls an operator with all the values of its arguments, for all its results.
func (m *mender) spread(where ast.PositionHolder, operator string, args ...ast.Expr) ast.Expr {
	return placed(&ast.FuncCallExpr{Func: placed(&ast.StringExpr{Value: m.marker + operator}, where), Args: args}, where)
}

func (m *mender) call(where ast.PositionHolder, operator string, args ...ast.Expr) ast.Expr {
	single(args[len(args)-1])
	return single(m.spread(where, operator, args...))
}

func (m *mender) list(all []ast.Expr) {
	for i, e := range all {
		all[i] = m.expr(e)
	}
}

func (m *mender) expr(e ast.Expr) ast.Expr {
	if e == nil || !m.descend(e) {
		return e
	}
	defer func() { m.depth-- }()
	switch e := e.(type) {
	case *ast.NumberExpr: // the compiler reads 010 as octal
		n, ok := parseNumber(e.Value)
		if !ok {
			m.refuse(e, "malformed number near '"+e.Value+"'")
		}
		e.Value = strconv.FormatFloat(n, 'e', -1, 64)
	case *ast.AttrGetExpr:
		if e.Object, e.Key = m.expr(e.Object), m.expr(e.Key); !is[*ast.StringExpr](e.Key) {
			return m.call(e, "get", e.Object, e.Key)
		}
	case *ast.ArithmeticOpExpr:
		if e.Lhs, e.Rhs = m.expr(e.Lhs), m.expr(e.Rhs); e.Operator == "%" {
			return m.call(e, "%", e.Lhs, e.Rhs)
		}
	case *ast.StringConcatOpExpr:
		return m.concatenation(e)
	case *ast.TableExpr:
		return m.constructor(e)
	case *ast.FuncCallExpr:
		e.Func, e.Receiver = m.expr(e.Func), m.expr(e.Receiver)
		m.list(e.Args)
	case *ast.FunctionExpr:
		m.closures++
		m.block(e.Stmts)
	case *ast.LogicalOpExpr:
		e.Lhs, e.Rhs = m.tested(e.Lhs), m.expr(e.Rhs)
	case *ast.RelationalOpExpr:
		e.Lhs, e.Rhs = m.expr(e.Lhs), m.expr(e.Rhs)
	case *ast.UnaryMinusOpExpr:
		e.Expr = m.expr(e.Expr)
	case *ast.UnaryNotOpExpr:
		e.Expr = m.expr(e.Expr)
	case *ast.UnaryLenOpExpr:
		return m.call(e, "#", m.expr(e.Expr))
	}
	return e
}

// tested hides a constant condition, which would compile to a bare jump that a loop might jump back to.
func (m *mender) tested(e ast.Expr) ast.Expr {
	e = m.expr(e)
	inner := e
	for is[*ast.UnaryNotOpExpr](inner) {
		inner = inner.(*ast.UnaryNotOpExpr).Expr
	}
	if is[ast.ConstExpr](inner) {
		return m.call(e, "values", e)
	}
	return e
}

// concatenation makes one call of a chain of .., since the interpreter's own spells numbers as Go does.
func (m *mender) concatenation(e *ast.StringConcatOpExpr) ast.Expr {
	var parts []ast.Expr
	var last ast.Expr
	for link, more := e, true; more; link, more = last.(*ast.StringConcatOpExpr) {
		parts, last = append(parts, link.Lhs), link.Rhs
	}
	parts = append(parts, last)
	m.list(parts)
	return m.call(e, "..", parts...)
}

// constructor numbers the items itself where the compiler would lose count of its batches:
// past 511 of them, or when a full one is followed by a key or a call.
func (m *mender) constructor(e *ast.TableExpr) ast.Expr {
	items, plain := 0, len(e.Fields) <= 511*lua.FieldsPerFlush
	for i, f := range e.Fields {
		if f.Key, f.Value = m.expr(f.Key), m.expr(f.Value); f.Key != nil || i < len(e.Fields)-1 {
			single(f.Value)
		}
		plain = plain && f.Key == nil && !spreads(f.Value)
	}
	args, keyed := []ast.Expr{e}, false
	number := func(n int) ast.Expr { return placed(&ast.NumberExpr{Value: strconv.Itoa(n)}, e) }
	for i, f := range e.Fields {
		if f.Key != nil {
			if !is[*ast.StringExpr](f.Key) {
				f.Key, keyed = m.call(f.Key, "key", f.Key), true
			}
			continue
		}
		if items++; plain || items < lua.FieldsPerFlush {
			continue
		}
		if keyed = true; spreads(f.Value) {
			args, e.Fields = append(args, number(items), f.Value), e.Fields[:i]
		} else {
			// The index is a sum of two constants that recur, since the compiler searches those one by one.
			f.Key = m.call(e, "item", number(items&^0xff), number(items&0xff))
		}
	}
	if !keyed {
		return e
	}
	return single(m.spread(e, "table", args...))
}
