package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/textfile"
)

const maxBody = 1 << 20

// A kind is a type of JSON value, as an error names it.
type kind string

const (
	text     kind = "" // a string, which is the default
	number   kind = "a number"
	boolean  kind = "true or false"
	list     kind = "a list of one or more strings" // read joins them with commas
	anyValue kind = "a string, a number, true or false"
)

// A field is one member of the JSON object that a route takes.
type field struct {
	name     string
	kind     kind
	optional bool
}

// readBody takes a JSON object with exactly the given fields.
func readBody(body io.Reader, fields []field) (values, error) {
	data, err := io.ReadAll(textfile.NewReader(http.MaxBytesReader(nil, io.NopCloser(body), maxBody)))
	if err != nil {
		return nil, badField("body", "it did not arrive whole, or is larger than %d bytes", maxBody)
	}
	var object map[string]json.RawMessage
	if len(bytes.TrimSpace(data)) > 0 {
		if err := json.Unmarshal(data, &object); err != nil {
			return nil, notAnObject(err, fields)
		}
	}
	v := values{}
	for _, f := range fields {
		raw, given := object[f.name]
		delete(object, f.name)
		switch value, ok := f.kind.read(raw); {
		case ok:
			v[f.name] = value
		case given && string(raw) != "null":
			return nil, badField(f.name, "it must be %s", cmp.Or(f.kind, "a string"))
		case !f.optional:
			return nil, badField(f.name, "it is required")
		}
	}
	if len(object) > 0 {
		name := slices.Min(slices.Collect(maps.Keys(object)))
		return nil, badField(strings.ToValidUTF8(name[:min(len(name), 80)], ""), "there is no such field")
	}
	return v, nil
}

func notAnObject(err error, fields []field) error {
	names := config.Map(fields, func(f field) string { return f.name })
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return badField("body", "invalid JSON at byte %d; send an object with the fields %q", syntax.Offset, names)
	}
	return badField("body", "it must be a JSON object with the fields %q", names)
}

// read returns a JSON value as text, and reports whether it is of this kind.
func (k kind) read(raw json.RawMessage) (string, bool) {
	var value any
	_ = json.Unmarshal(raw, &value) // a missing value stays nil
	switch value := value.(type) {
	case string:
		return value, k == text || k == anyValue
	case float64:
		return string(raw), k == number || k == anyValue
	case bool:
		return string(raw), k == boolean || k == anyValue
	case []any:
		var items []string
		err := json.Unmarshal(raw, &items)
		return strings.Join(items, ","), k == list && err == nil && len(items) > 0
	}
	return "", false
}
