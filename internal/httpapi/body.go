package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/berth-project/berth/internal/problem"
)

// maxBody leaves room for a job that fills the store's largest request, and its source.
const maxBody = 4 << 20

// longestShownName cuts a name in a warning, since the path of each field beneath it repeats it.
const longestShownName = 128

// decode reads the request's JSON body. It warns of each field that T does not have.
func decode[T any](r *http.Request) (body *T, warnings []string, err error) {
	data, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, nil, problem.New(problem.Invalid, "the request body is larger than %d MiB", maxBody>>20)
	} else if err != nil {
		return nil, nil, problem.New(problem.Invalid, "the request body could not be read: %v", err)
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil, problem.New(problem.Invalid, "the request needs a JSON body")
	}
	if err := checkShape(data); err != nil {
		return nil, nil, err
	}
	if body = new(T); decodesWhole(data, body) {
		return body, nil, nil
	}
	body = new(T)
	if err := json.Unmarshal(data, body); err != nil {
		return nil, nil, malformed(err)
	}
	for _, field := range unknownFields(data, reflect.TypeFor[T](), "") {
		warnings = append(warnings, field+": unknown field, which has no effect")
	}
	return body, warnings, nil
}

// decodesWhole is the quick way for the usual body, which is valid and has no unknown field.
func decodesWhole[T any](data []byte, body *T) bool {
	// A type that decodes itself hides its unknown fields from the decoder.
	if reflect.TypeFor[*T]().Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(body) == nil && len(bytes.Trim(data[decoder.InputOffset():], " \t\r\n")) == 0
}

// malformed describes a decoding error without quoting the body, which may hold secrets.
func malformed(err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return problem.New(problem.Invalid, "the request body is not valid JSON, at byte %d", syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		found, _, _ := strings.Cut(mismatch.Value, " ")
		return problem.New(problem.Invalid, "the field %s takes %s, and not this JSON %s", mismatch.Field, mismatch.Type, found)
	}
	return problem.New(problem.Invalid, "the request body is not a JSON object of the expected form")
}

// unknownFields lists the paths in data that decoding into t drops. A null or an empty
// string asks for nothing; that is how older clients send the fields Nomad has retired.
func unknownFields(data json.RawMessage, t reflect.Type, path string) []string {
	var unknown []string
	switch t.Kind() {
	case reflect.Pointer:
		return unknownFields(data, t.Elem(), path)
	case reflect.Slice:
		var elements []json.RawMessage
		_ = json.Unmarshal(data, &elements) // Bytes come as a string, which has no fields.
		for i, element := range elements {
			unknown = append(unknown, unknownFields(element, t.Elem(), fmt.Sprintf("%s[%d]", path, i))...)
		}
	case reflect.Map, reflect.Struct:
		var members map[string]json.RawMessage
		_ = json.Unmarshal(data, &members) // So does a time.
		for _, name := range slices.Sorted(maps.Keys(members)) {
			value, inner := members[name], strings.TrimPrefix(fmt.Sprintf("%s.%.*s", path, longestShownName, name), ".")
			if member := memberType(t, name); member != nil {
				unknown = append(unknown, unknownFields(value, member, inner)...)
			} else if string(value) != "null" && string(value) != `""` {
				unknown = append(unknown, inner)
			}
		}
	default:
	}
	return unknown
}

// memberType is the type into which a map or struct decodes the name, or nil.
func memberType(t reflect.Type, name string) reflect.Type {
	if t.Kind() == reflect.Map {
		return t.Elem()
	}
	for _, field := range fieldsOf(t) {
		spelt, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if spelt == "" {
			spelt = field.Name
		}
		if field.IsExported() && !field.Anonymous && strings.EqualFold(spelt, name) {
			return field.Type
		}
	}
	return nil
}

var visibleFields sync.Map // reflect.Type to []reflect.StructField

func fieldsOf(t reflect.Type) []reflect.StructField {
	fields, known := visibleFields.Load(t)
	if !known {
		fields = reflect.VisibleFields(t)
		visibleFields.Store(t, fields)
	}
	return fields.([]reflect.StructField)
}

// lines joins lists of warnings for a reply's Warnings field.
func lines(lists ...[]string) string { return strings.Join(slices.Concat(lists...), "\n") }

// decodeExactly refuses an unknown field, which may be a misspelt restriction.
func decodeExactly[T any](r *http.Request) (*T, error) {
	body, unknown, err := decode[T](r)
	if len(unknown) > 0 {
		return nil, problem.New(problem.Invalid, "%s", unknown[0])
	}
	return body, err
}

// decodeOptional takes a request without a body for one with an empty object.
func decodeOptional[T any](r *http.Request) (*T, error) {
	if r.ContentLength == 0 {
		return new(T), nil
	}
	body, _, err := decode[T](r)
	return body, err
}
