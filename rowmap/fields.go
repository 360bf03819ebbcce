package rowmap

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unsafe"
)

// A field is one column's place in a struct.
type field struct {
	name, quoted string
	offset       uintptr
	*codec
	options
	// explicit is the same field without implicitnull. Ordering comparisons use it, since for them zero is a number and not NULL.
	explicit *field
}

type options struct {
	primary, auto, readOnly, implicitNull bool
	format                                string // json, string, binary or empty
}

func (f *field) in(row unsafe.Pointer) unsafe.Pointer { return unsafe.Add(row, f.offset) }

type fields []*field

// find returns a column's field, ignoring case as MySQL does.
func (all fields) find(column string) (*field, error) {
	for _, f := range all {
		if f.name == column || strings.EqualFold(f.name, column) {
			return f, nil
		}
	}
	return nil, fmt.Errorf("unknown column %q; there are %s", column, all.list("", ", "))
}

func (all fields) where(wanted func(*field) bool) fields {
	return slices.DeleteFunc(slices.Clone(all), func(f *field) bool { return !wanted(f) })
}

// list joins the quoted names, each followed by suffix.
func (all fields) list(suffix, separator string) string {
	names := make([]string, len(all))
	for i, f := range all {
		names[i] = f.quoted + suffix
	}
	return strings.Join(names, separator)
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// add appends the columns of a struct type that lies at offset within the row.
func (all *fields) add(t reflect.Type, offset uintptr) error {
	for sf := range t.Fields() {
		tag, tagged := sf.Tag.Lookup("sql")
		var err error
		switch embeds := sf.Anonymous && tag == ""; {
		case tag == "-":
		case embeds && isRow(sf.Type):
			err = all.add(sf.Type, offset+sf.Offset)
		case embeds && sf.Type.Kind() == reflect.Pointer && isRow(sf.Type.Elem()):
			err = errors.New("embed the struct itself, not a pointer to it")
		case sf.IsExported():
			err = all.addColumn(sf, tag, offset+sf.Offset)
		case tagged:
			err = errors.New("it has a tag, and is not exported")
		}
		if err != nil {
			return fmt.Errorf("field %s: %w", sf.Name, err)
		}
	}
	return nil
}

// isRow reports whether t is a struct of columns, as opposed to a single value such as a time.
func isRow(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || t.ConvertibleTo(timeType) || implements(t, scannerType) || implements(t, valuerType) {
		return false
	}
	return slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported) || !implements(t, reflect.TypeFor[encoding.TextMarshaler]())
}

func (all *fields) addColumn(sf reflect.StructField, tag string, offset uintptr) (err error) {
	name, rest, _ := strings.Cut(tag, ",")
	name = cmp.Or(strings.TrimSpace(name), snakeCase(sf.Name))
	f := &field{name: name, quoted: quote(name), offset: offset}
	if slices.ContainsFunc(*all, func(other *field) bool { return strings.EqualFold(other.name, name) }) {
		return fmt.Errorf("another field has the column %s", name)
	} else if strings.ContainsAny(name, "?\x00") {
		return fmt.Errorf("the driver cannot take the column name %q", name)
	}
	f.options, err = parseOptions(rest)
	if err == nil {
		f.codec, err = newCodec(sf.Type, f.options)
	}
	*all = append(*all, f)
	if err == nil && f.implicitNull {
		f.explicit = new(*f)
		f.explicit.implicitNull = false
		f.explicit.codec, err = newCodec(sf.Type, f.explicit.options)
	}
	return err
}

func parseOptions(list string) (o options, _ error) {
	for option := range strings.SplitSeq(list, ",") {
		option = strings.TrimSpace(option)
		switch option {
		case "":
		case "primary":
			o.primary = true
		case "auto":
			o.auto = true
		case "readonly":
			o.readOnly = true
		case "implicitnull":
			o.implicitNull = true
		case "json", "string", "binary":
			if o.format != "" {
				return o, fmt.Errorf("it cannot be both %s and %s", o.format, option)
			}
			o.format = option
		default:
			return o, fmt.Errorf("unknown option %q; there are primary, auto, readonly, json, string, binary and implicitnull", option)
		}
	}
	if o.primary && (o.implicitNull || o.format == "json") {
		return o, errors.New("a primary key can be neither NULL nor JSON")
	}
	return o, nil
}

// snakeCase keeps an initialism and its plural whole: HTTPServerIDs is http_server_ids.
func snakeCase(name string) string {
	var out []rune
	letters := []rune(name)
	lowerAt := func(i int) bool { return i < len(letters) && unicode.IsLower(letters[i]) }
	for i, r := range letters {
		if i > 0 && unicode.IsUpper(r) && letters[i-1] != '_' {
			plural := lowerAt(i+1) && letters[i+1] == 's' && !lowerAt(i+2)
			if !unicode.IsUpper(letters[i-1]) || lowerAt(i+1) && !plural {
				out = append(out, '_')
			}
		}
		out = append(out, unicode.ToLower(r))
	}
	return string(out)
}
