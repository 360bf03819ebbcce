package script

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/yuin/gopher-lua/ast"
)

// A mender rewrites a syntax tree wherever the interpreter would differ from Lua 5.1.
type mender struct {
	// marker begins the names of operators and temporaries, so that no script can spell them.
	marker                       string
	depth, temporaries, closures int
	err                          error
}

func (m *mender) refuse(where ast.PositionHolder, why string) {
	if m.err == nil {
		m.err = fmt.Errorf("%d: %s", where.Line(), why)
	}
}

// descend reports false in a tree so deep that the compiler's recursion could end the process.
func (m *mender) descend(node ast.PositionHolder) bool {
	if m.depth == maxNesting {
		m.refuse(node, "chunk has too many syntax levels")
		return false
	}
	m.depth++
	return true
}

func placed[T ast.PositionHolder](node T, like ast.PositionHolder) T {
	node.SetLine(like.Line())
	node.SetLastLine(like.Line())
	return node
}

func (m *mender) block(statements []ast.Stmt) {
	for i, s := range statements {
		if m.descend(s) {
			statements[i] = m.statement(s)
			m.depth--
		}
	}
}

func (m *mender) statement(s ast.Stmt) ast.Stmt {
	switch s := s.(type) {
	case *ast.AssignStmt:
		return m.assignment(s)
	case *ast.LocalAssignStmt:
		m.list(s.Exprs)
		// The compiler takes "local f = function" for "local function f", which alone has a last line.
		if len(s.Exprs) == 1 && s.LastLine() == 0 && is[*ast.FunctionExpr](s.Exprs[0]) {
			s.Exprs = append(s.Exprs, placed(&ast.NilExpr{}, s))
		}
	case *ast.FuncCallStmt:
		s.Expr = m.expr(s.Expr)
	case *ast.FuncDefStmt:
		m.expr(s.Func)
		m.expr(s.Name.Func)
		m.expr(s.Name.Receiver)
	case *ast.ReturnStmt:
		m.list(s.Exprs)
	case *ast.DoBlockStmt:
		m.block(s.Stmts)
	case *ast.IfStmt:
		s.Condition = m.expr(s.Condition)
		m.block(s.Then)
		m.block(s.Else)
	case *ast.WhileStmt:
		if s.Stmts = m.loop(s, s.Stmts); !is[*ast.TrueExpr](s.Condition) {
			s.Condition = m.tested(s.Condition)
		}
	case *ast.RepeatStmt:
		s.Condition, s.Stmts = m.expr(s.Condition), m.loop(s, s.Stmts)
	case *ast.NumberForStmt:
		s.Init, s.Limit, s.Step = m.bound(s.Init, "initial value"), m.bound(s.Limit, "limit"), m.bound(s.Step, "step")
		s.Stmts = m.loop(s, s.Stmts)
	case *ast.GenericForStmt:
		// Only after a call does the compiler fill all three of the loop's registers.
		if m.list(s.Exprs); len(s.Exprs) > 1 || !spreads(s.Exprs[0]) {
			s.Exprs = []ast.Expr{m.spread(s, "values", s.Exprs...)}
		}
		s.Stmts = m.loop(s, s.Stmts)
	case *ast.GotoStmt, *ast.LabelStmt:
		m.refuse(s, "Lua 5.1 has no goto")
	}
	return s
}

// bound lets a loop count to a string, such as ARGV[1].
func (m *mender) bound(e ast.Expr, role string) ast.Expr {
	if e = m.expr(e); e == nil || is[*ast.NumberExpr](e) {
		return e
	}
	return m.call(e, "bound", e, placed(&ast.StringExpr{Value: role}, e))
}

// loop mends a body. It begins with a declaration, because the compiler misdirects a jump back to another jump.
// A break closes upvalues only if the body's outermost block has one, so code that never runs adds one.
func (m *mender) loop(s ast.Stmt, body []ast.Stmt) []ast.Stmt {
	before := m.closures
	declaration, names := m.declare(s, 1, nil)
	if m.block(body); m.closures == before {
		return append([]ast.Stmt{declaration}, body...)
	}
	closure := placed(&ast.FunctionExpr{ParList: &ast.ParList{}, Stmts: []ast.Stmt{placed(&ast.ReturnStmt{Exprs: names}, s)}}, s)
	capture, _ := m.declare(s, 1, []ast.Expr{closure})
	never := placed(&ast.IfStmt{Condition: placed(&ast.FalseExpr{}, s), Then: []ast.Stmt{capture}}, s)
	return append([]ast.Stmt{declaration, never}, body...)
}

func (m *mender) declare(s ast.Stmt, count int, values []ast.Expr) (declaration ast.Stmt, names []ast.Expr) {
	local := placed(&ast.LocalAssignStmt{Exprs: values}, s)
	for range count {
		m.temporaries++
		name := m.marker + strconv.Itoa(m.temporaries)
		local.Names, names = append(local.Names, name), append(names, placed(&ast.IdentExpr{Value: name}, s))
	}
	return local, names
}

// assignment goes through temporaries, because the compiler writes to a variable while its old value is still needed.
func (m *mender) assignment(s *ast.AssignStmt) ast.Stmt {
	m.list(s.Rhs)
	for _, target := range s.Lhs {
		if slot, ok := target.(*ast.AttrGetExpr); ok {
			slot.Object, slot.Key = m.expr(slot.Object), m.expr(slot.Key)
		}
	}
	if len(s.Lhs) == 1 && len(s.Rhs) == 1 && (is[*ast.AttrGetExpr](s.Lhs[0]) || is[*ast.ArithmeticOpExpr](s.Rhs[0])) {
		return m.store(s, s.Lhs[0], s.Rhs[0])
	}
	var steps []ast.Stmt
	for _, target := range s.Lhs {
		if slot, ok := target.(*ast.AttrGetExpr); ok {
			declaration, names := m.declare(s, 2, []ast.Expr{slot.Object, single(slot.Key)})
			steps, slot.Object, slot.Key = append(steps, declaration), names[0], names[1]
		}
	}
	declaration, values := m.declare(s, len(s.Lhs), s.Rhs)
	steps = append(steps, declaration)
	for i, target := range slices.Backward(s.Lhs) {
		steps = append(steps, m.store(s, target, values[i]))
	}
	return placed(&ast.DoBlockStmt{Stmts: steps}, s)
}

func (m *mender) store(s ast.Stmt, target, value ast.Expr) ast.Stmt {
	if slot, ok := target.(*ast.AttrGetExpr); ok && !is[*ast.StringExpr](slot.Key) {
		return placed(&ast.FuncCallStmt{Expr: m.call(s, "set", slot.Object, slot.Key, value)}, s)
	}
	return placed(&ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{value}}, s)
}
