package templates

import (
	"maps"
	"slices"
)

// library answers a template's functions from the facts that the child was given, and
// notes what they ask for. The child itself reaches neither the servers nor Consul.
type library struct {
	order
	known map[need]*answer
	// needs are in the order of their first use. lacks is the first that was not enough.
	needs []need
	lacks *need
	// envRead are the task's variables that the template has asked for.
	envRead map[string]string
}

func newLibrary(o order) *library {
	l := &library{order: o, known: map[need]*answer{}, envRead: map[string]string{}}
	for _, f := range o.Facts {
		l.known[f.Need] = f.Answer
	}
	return l
}

// read gives an empty answer for what is not known yet, so that one run finds out as many needs as it can.
func (l *library) read(n need) *answer {
	if !slices.Contains(l.needs, n) {
		l.needs = append(l.needs, n)
	}
	if found := l.known[n]; found != nil {
		return found
	}
	l.require(n, false)
	return &answer{}
}

func (l *library) require(n need, enough bool) {
	if !enough && l.lacks == nil {
		l.lacks = &n
	}
}

// input is a digest of all that the template has read.
func (l *library) input() string {
	parts := []string{l.Template.Text}
	for _, name := range slices.Sorted(maps.Keys(l.envRead)) {
		parts = append(parts, name, l.envRead[name])
	}
	for _, n := range l.needs {
		parts = append(parts, l.read(n).Version)
	}
	return digest(parts...)
}

// harmlessError is a function's failure whose text holds no value.
type harmlessError string

func (e harmlessError) Error() string { return string(e) }

const (
	unsetVariable  harmlessError = "the variable is unset or empty"
	otherNamespace harmlessError = "a template reads only its own job's namespace and region"
	badNotation    harmlessError = "the argument is not of a form that this function takes"
)

// functions replace the library's, which fall back on the agent's own environment and
// expect clients of their own.
func (l *library) functions() map[string]any {
	return map[string]any{
		"env":          func(name string) string { return l.env(name, "") },
		"envOrDefault": l.env,
		"mustEnv": func(name string) (string, error) {
			if l.env(name, "") == "" {
				return "", unsetVariable
			}
			return l.Env[name], nil
		},

		"nomadVar": l.nomadVar, "nomadVarExists": l.nomadVarExists,
		"nomadVarList": l.nomadVarList(false), "nomadVarListSafe": l.nomadVarList(true),
		"nomadService": l.nomadService, "nomadServices": l.nomadServices,
		"service": l.service, "services": l.services,
		"key": l.key, "keyExists": l.keyExists, "keyOrDefault": l.keyOrDefault,
		"ls": l.pairs(isChild, false), "safeLs": l.pairs(isChild, true),
		"tree": l.pairs(isLeaf, false), "safeTree": l.pairs(isLeaf, true),
	}
}

func (l *library) env(name, fallback string) string {
	value, ok := l.Env[name]
	if !ok {
		return fallback
	}
	l.envRead[name] = value
	return value
}
