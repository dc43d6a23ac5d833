package httpapi

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hashicorp/go-bexpr"

	"github.com/berth-project/berth/internal/problem"
)

const (
	// longestFilter bounds the parser's stack.
	longestFilter = 16 << 10
	// mostFilterSteps bounds its work, which doubles with each nested parenthesis.
	mostFilterSteps = 2_000_000
)

// filter is an expression over the fields of an entry's JSON. A nil one matches all.
type filter struct{ *bexpr.Evaluator }

func newFilter(expression string) (f *filter, err error) {
	if expression == "" {
		return f, nil
	}
	if len(expression) > longestFilter {
		return nil, problem.New(problem.Invalid, `the parameter "filter" is longer than the limit of %d KiB`, longestFilter>>10)
	}
	evaluator, err := bexpr.CreateEvaluator(expression, bexpr.WithMaxExpressions(mostFilterSteps))
	if err != nil && strings.Contains(err.Error(), "max number of expres") { // The library does not export this error.
		return nil, problem.New(problem.Invalid, `the parameter "filter" takes more than the limit of %d steps to read; nest fewer parentheses`, mostFilterSteps)
	} else if err != nil {
		return nil, problem.New(problem.Invalid, `the parameter "filter" must be an expression such as Status == "running": %v`, err)
	}
	return &filter{evaluator}, nil
}

// matches sees the entry's fields, and those of the whole thing that the entry lacks.
// Two blocks of a job, which its entry sums up as true or false, are seen as blocks.
func (f *filter) matches(entry, whole json.RawMessage) (bool, error) {
	if f == nil {
		return true, nil
	}
	var fields, more map[string]any
	if err := json.Unmarshal(entry, &fields); err != nil {
		return false, fmt.Errorf("decode an entry: %w", err)
	}
	if whole != nil {
		if err := json.Unmarshal(whole, &more); err != nil {
			return false, fmt.Errorf("decode an entry: %w", err)
		}
	}
	for name, value := range more {
		if fields[name] == nil || name == "Periodic" || name == "ParameterizedJob" {
			fields[name] = value
		}
	}
	match, err := f.Evaluate(withoutNulls(fields))
	if err != nil {
		return false, problem.New(problem.Invalid, `the parameter "filter" does not suit this listing: %v`, err)
	}
	return match, nil
}

// withoutNulls turns each null into a nil map, which is nil, is empty and lacks every field.
func withoutNulls(value any) any {
	switch value := value.(type) {
	case nil:
		return map[string]any(nil)
	case map[string]any:
		for name, member := range value {
			value[name] = withoutNulls(member)
		}
	case []any:
		for i, element := range value {
			value[i] = withoutNulls(element)
		}
	}
	return value
}
