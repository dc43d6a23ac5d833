package model

import (
	"iter"
	"strings"
	"time"
)

// VariableKey identifies a variable.
type VariableKey struct{ Namespace, Path string }

// Variable is a set of named values, for templates to read.
type Variable struct {
	Revision
	Key               VariableKey
	Items             Secrets
	Created, Modified time.Time
}

// Path implements [Record]. The variable's own path is not escaped, so that its prefixes are the key's.
func (v *Variable) Path() string { return "variable/" + join(v.Key.Namespace) + "/" + v.Key.Path }

// Variable returns a variable.
func (s State) Variable(key VariableKey) *Variable {
	return get[*Variable](s, (&Variable{Key: key}).Path())
}

// Variables lists the variables of all namespaces.
func (s State) Variables() iter.Seq[*Variable] { return list[*Variable](s, "variable") }

// VariablesUnder lists a namespace's variables whose paths begin with the prefix.
func (s State) VariablesUnder(namespace, prefix string) iter.Seq[*Variable] {
	whole := (&Variable{Key: VariableKey{Namespace: namespace, Path: prefix}}).Path()
	return func(yield func(*Variable) bool) {
		for v := range list[*Variable](s, whole[:strings.LastIndex(whole, "/")]) {
			if strings.HasPrefix(v.Key.Path, prefix) && !yield(v) {
				return
			}
		}
	}
}
