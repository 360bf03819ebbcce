package rowmap

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Cond is a condition on rows. It never changes, so it may be used again. A value
// that fits its field's type is sent as that field would be, and any other as it is.
type Cond struct {
	kind     condKind
	column   string
	operator string // or the SQL of Raw
	value    any
	values   []any
	parts    []Cond
}

type condKind uint8

const (
	zeroCond condKind = iota
	comparison
	membership
	junction
	raw
)

func compare(column, operator string, value any) Cond {
	return Cond{kind: comparison, column: column, operator: operator, value: value}
}

// Eq is column = value, or IS NULL for a value that is stored as NULL.
func Eq(column string, value any) Cond { return compare(column, " = ?", value) }

// Ne is column <> value, or IS NOT NULL for a value that is stored as NULL.
func Ne(column string, value any) Cond { return compare(column, " <> ?", value) }

// Lt is column < value.
func Lt(column string, value any) Cond { return compare(column, " < ?", value) }

// Le is column <= value.
func Le(column string, value any) Cond { return compare(column, " <= ?", value) }

// Gt is column > value.
func Gt(column string, value any) Cond { return compare(column, " > ?", value) }

// Ge is column >= value.
func Ge(column string, value any) Cond { return compare(column, " >= ?", value) }

// IsNull is column IS NULL.
func IsNull(column string) Cond { return Eq(column, nil) }

// NotNull is column IS NOT NULL.
func NotNull(column string) Cond { return Ne(column, nil) }

// In holds where Eq would for any of the values, so for no row if there are none.
func In[V any](column string, values []V) Cond {
	c := Cond{kind: membership, column: column, values: make([]any, len(values))}
	for i, v := range values {
		c.values[i] = v
	}
	return c
}

// And holds where all of its conditions do.
func And(all ...Cond) Cond { return Cond{kind: junction, operator: " AND ", parts: slices.Clone(all)} }

// Or holds where any of its conditions does, so for no row if there are none.
func Or(any ...Cond) Cond { return Cond{kind: junction, operator: " OR ", parts: slices.Clone(any)} }

// Raw is a condition in SQL, with a ? for each argument. Never build its text from input.
func Raw(sql string, args ...any) Cond {
	return Cond{kind: raw, operator: sql, values: slices.Clone(args)}
}

// vacuous reports whether c holds for every row only because it is empty.
func (c Cond) vacuous() bool {
	if c.kind == junction && c.operator == " OR " {
		return slices.ContainsFunc(c.parts, Cond.vacuous)
	}
	return c.kind == junction && !slices.ContainsFunc(c.parts, func(part Cond) bool { return !part.vacuous() })
}

// A statement is SQL that is being built, with its arguments. It keeps its first error.
type statement struct {
	fields   fields
	sql      []byte
	args     []any
	hasWhere bool
	err      error
}

func (s *statement) write(parts ...string) {
	for _, part := range parts {
		s.sql = append(s.sql, part...)
	}
}

func (s *statement) fail(err error) { s.err = cmp.Or(s.err, err) }

// and begins another condition.
func (s *statement) and() {
	if s.hasWhere {
		s.write(" AND ")
	} else {
		s.write(" WHERE ")
	}
	s.hasWhere = true
}

func (s *statement) cond(c Cond) {
	switch c.kind {
	case zeroCond:
		s.fail(errors.New("a Cond is empty"))
	case raw:
		if err := checkRaw(c.operator); err != nil {
			s.fail(fmt.Errorf("the condition %.80q %w", c.operator, err))
		}
		s.write("(", c.operator, ")")
		s.args = append(s.args, c.values...)
	case junction:
		s.junction(c)
	default:
		if f, err := s.fields.find(c.column); err != nil {
			s.fail(err)
		} else if c.kind == membership {
			s.membership(f, c.values)
		} else {
			s.compare(f, c.operator, c.value)
		}
	}
}

func (s *statement) junction(c Cond) {
	s.write("(")
	for i, part := range c.parts {
		if i > 0 {
			s.write(c.operator)
		}
		s.cond(part)
	}
	if len(c.parts) == 0 && c.vacuous() {
		s.write("TRUE")
	} else if len(c.parts) == 0 {
		s.write("FALSE")
	}
	s.write(")")
}

// bind adds an argument and reports true, unless the value is NULL.
func (s *statement) bind(f *field, value any) (bound bool) {
	v, err := f.argument(value)
	if err == nil && v != nil && (f.format == "json" || f.typ == rawJSONType) {
		err = errors.New("servers compare JSON differently; use Raw")
	}
	s.fail(f.wrap(err))
	if v != nil {
		s.args = append(s.args, v)
	}
	return v != nil
}

func (s *statement) compare(f *field, operator string, value any) {
	if f.explicit != nil && operator != " = ?" && operator != " <> ?" {
		f = f.explicit
	}
	switch {
	case s.bind(f, value):
		s.write(f.quoted, operator)
	case operator == " = ?":
		s.write(f.quoted, " IS NULL")
	case operator == " <> ?":
		s.write(f.quoted, " IS NOT NULL")
	default:
		s.fail(f.wrap(errors.New("no value is less or more than NULL")))
	}
}

func (s *statement) membership(f *field, values []any) {
	count := 0
	for _, v := range values {
		if s.bind(f, v) {
			count++
		}
	}
	s.write("(")
	switch {
	case count == 0:
		s.write("FALSE")
	case slices.ContainsFunc(s.args[len(s.args)-count:], isLongNumber):
		s.write(f.quoted, " = ?", strings.Repeat(" OR "+f.quoted+" = ?", count-1))
	default:
		s.write(f.quoted, " IN (?", strings.Repeat(", ?", count-1), ")")
	}
	if count < len(values) {
		s.write(" OR ", f.quoted, " IS NULL")
	}
	s.write(")")
}

// isLongNumber reports whether arg is a number in a string that IN would round to a DOUBLE, whereas = compares it exactly.
func isLongNumber(arg any) bool {
	const exactDigits = 15
	text, _ := arg.(string)
	return len(text) > exactDigits && strings.Trim(text, "-.0123456789") == ""
}

// checkRaw makes sure that a condition cannot escape its parentheses, and so cannot cancel a scope.
func checkRaw(sql string) error {
	depth := 0
	open := byte(0)
	for i := 0; i < len(sql) && depth >= 0; i++ {
		switch c := sql[i]; {
		case open != 0 && c == '\\' && open != '`':
			i++
		case c == open:
			open = 0
		case open != 0:
		case c == '\'' || c == '"' || c == '`':
			open = c
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == '#' || c == ';' || strings.HasPrefix(sql[i:], "/*") || strings.HasPrefix(sql[i:], "--") && (i+2 == len(sql) || sql[i+2] <= ' '):
			return errors.New("has a comment or a semicolon")
		}
	}
	if depth != 0 || open != 0 || strings.TrimSpace(sql) == "" {
		return errors.New("is empty, or its quotes or parentheses do not match")
	}
	return nil
}
