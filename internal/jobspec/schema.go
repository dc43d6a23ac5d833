package jobspec

import (
	"reflect"
	"strings"
	"sync"
)

// field is a field of an API struct, as its hcl tag describes it.
type field struct {
	index    int
	name     string
	block    bool
	required bool
}

// schema is what a job file may say about one API struct.
type schema struct {
	byName  map[string]field
	byIndex map[int]field
	// label is the index of the field that takes the block's label, or -1.
	label int
}

var schemas sync.Map // reflect.Type to *schema

func schemaOf(t reflect.Type) *schema {
	if known, ok := schemas.Load(t); ok {
		return known.(*schema)
	}
	s := &schema{byName: map[string]field{}, byIndex: map[int]field{}, label: -1}
	for i := range t.NumField() {
		name, kind, _ := strings.Cut(t.Field(i).Tag.Get("hcl"), ",")
		switch {
		case kind == "label":
			s.label = i
		case name != "":
			f := field{index: i, name: name, block: kind == "block", required: kind == "" && t.Field(i).Type.Kind() != reflect.Pointer}
			s.byName[name], s.byIndex[i] = f, f
		}
	}
	schemas.Store(t, s)
	return s
}

// structOf returns the struct that a field holds one or many of, or nil.
func structOf(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	return t
}

// allocate follows a pointer, making its target if need be.
func allocate(v reflect.Value) reflect.Value {
	if v.Kind() != reflect.Pointer {
		return v
	}
	if v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return v.Elem()
}
