package nomadcompat

import (
	"path"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat/templating"
	"github.com/berth-project/berth/internal/problem"
)

const (
	longestVariablePath = 128
	mostVariableBytes   = 64 << 10
)

// ErrVariableLock refuses every use of a variable as a lock.
func ErrVariableLock() error {
	return problem.New(problem.Invalid, "variable locks are not supported yet").Fix("A write with a check index succeeds for one writer only.")
}

// CheckVariable says why the variable cannot be stored at the path. It quotes no value.
func CheckVariable(at string, written *api.Variable) error {
	if err := checkVariablePath(at); err != nil {
		return err
	}
	size := 0
	for name, value := range written.Items {
		size += len(name) + len(value)
	}
	switch _, unnamed := written.Items[""]; {
	case written.Lock != nil:
		return ErrVariableLock()
	case len(written.Items) == 0:
		return problem.New(problem.Invalid, "a variable needs at least one item").Fix("`berth var purge` removes one.")
	case unnamed:
		return problem.New(problem.Invalid, "an item of the variable has no name")
	case size > mostVariableBytes:
		return problem.New(problem.Invalid, "the variable's items take %d bytes, and the limit is %d KiB", size, mostVariableBytes>>10).
			Fix("Spread them over several variables.")
	}
	return nil
}

func checkVariablePath(at string) error {
	foreign := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("-_~/", r)
	}
	if len(at) > longestVariablePath || strings.ContainsFunc(at, foreign) || path.Clean(at) != at {
		return problem.New(problem.Invalid, "invalid path %q: a variable's path is 1 to %d letters, digits and the characters - _ ~ /", at, longestVariablePath)
	}
	parts := strings.Split(at, "/")
	if parts[0] == "nomad" && (len(parts) < 2 || parts[1] != "jobs") && (len(parts) != 3 || parts[1] != "job-templates") {
		return problem.New(problem.Invalid, "invalid path %q: under nomad, only nomad/jobs, what lies beneath it, and nomad/job-templates/NAME may be used", at)
	}
	return nil
}

// ViewVariable is the variable with its values.
func ViewVariable(v *model.Variable) *api.Variable { return templating.Variable(v) }
