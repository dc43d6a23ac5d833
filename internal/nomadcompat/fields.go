package nomadcompat

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/problem/userfile"
)

// Findings are the refusals and warnings that a submission drew. No message holds
// a secret or a mount flag.
type Findings []userfile.Finding

// Err returns nil, or a [problem.Invalid] with one line per refusal.
func (f Findings) Err() error {
	if refusals := f.lines(true); len(refusals) > 0 {
		return problem.New(problem.Invalid, "%s", strings.Join(refusals, "\n"))
	}
	return nil
}

// Warnings returns the findings that do not stop the submission.
func (f Findings) Warnings() []string { return f.lines(false) }

func (f Findings) lines(refusals bool) []string {
	var lines []string
	for _, finding := range f {
		if finding.Refusal == refusals {
			lines = append(lines, finding.String())
		}
	}
	return lines
}

// review collects the findings on one submission. A setting that several tasks or
// groups inherit is remarked on once.
type review struct {
	findings Findings
	seen     map[userfile.Finding]bool
	refused  bool
}

// mostFindings are kept. Past that, only a first refusal is.
const mostFindings = 1000

// field is a place in the submission under review. A message about it names it,
// since a reader may see its line in place of its path.
type field struct {
	review *review
	path   userfile.Path
	name   string
}

func newReview() field { return field{review: &review{seen: map[userfile.Finding]bool{}}} }

func (f field) child(name string) field { return field{f.review, f.path.Field(name), name} }
func (f field) index(i int) field       { return field{f.review, f.path.Index(i), f.name} }

// key cuts a name that is too long to be accepted, since each path beneath it repeats it.
func (f field) key(key string) field {
	return field{f.review, f.path.Key(key[:min(len(key), 2*maxNameBytes)]), f.name}
}

func (f field) refuse(format string, args ...any) { f.remark(true, fmt.Sprintf(format, args...)) }
func (f field) warn(format string, args ...any)   { f.remark(false, fmt.Sprintf(format, args...)) }

func (f field) remark(refusal bool, message string) {
	finding := userfile.Finding{Path: string(f.path), Message: message, Refusal: refusal}
	if len(f.review.findings) >= mostFindings && (f.review.refused || !refusal) {
		return
	}
	if !f.review.seen[finding] {
		f.review.seen[finding], f.review.refused = true, f.review.refused || refusal
		f.review.findings = append(f.review.findings, finding)
	}
}

// unsupported refuses, by name, each of the children that is in use.
func (f field) unsupported(inUse map[string]bool) {
	for _, name := range sortedKeys(inUse) {
		if inUse[name] {
			f.child(name).refuse("%s is not supported yet", name)
		}
	}
}

// idle warns, by name, of each of the children that is set in vain.
func (f field) idle(when string, set map[string]bool) {
	for _, name := range sortedKeys(set) {
		if set[name] {
			f.child(name).warn("%s has no effect %s", name, when)
		}
	}
}

// unheeded warns of a field in use that Berth never acts on, and says what happens instead.
func (f field) unheeded(inUse bool, instead string) {
	if inUse {
		f.warn("%s has no effect yet: %s", f.name, instead)
	}
}

// onlyDefault refuses any value but the one that Berth has so far.
func (f field) onlyDefault(value, only string) {
	if value != only {
		f.refuse("%s %q is not supported yet; use %q, or leave it out", f.name, value, only)
	}
}

func (f field) between(value, low, high int) int {
	if value < low || value > high {
		f.refuse("%s must be from %d to %d, not %d", f.name, low, high, value)
	}
	return value
}

func (f field) duration(value time.Duration) time.Duration {
	if value < 0 {
		f.refuse("%s must not be negative", f.name)
	}
	return value
}

// oneOf refuses a value that is not among the choices.
func oneOf[S ~string](f field, value S, choices ...S) S {
	switch {
	case slices.Contains(choices, value):
	case value == "":
		f.refuse("%s is required%s", f.name, problem.Suggest(value, choices))
	default:
		f.refuse("unknown %s %q%s", f.name, value, problem.Suggest(value, choices))
	}
	return value
}

// meaningOf is oneOf for choices that each stand for a value of the model.
func meaningOf[T any](f field, value string, meanings map[string]T) T {
	return meanings[oneOf(f, value, sortedKeys(meanings)...)]
}

// maxNameBytes is CSI's limit on a string (C33). It also leaves room for a suffix
// within a file name.
const maxNameBytes = 128

// identifier refuses a name that could not be shown, or be a step in a URL.
func (f field) identifier(what, name string) bool {
	switch {
	case strings.TrimSpace(name) == "":
		f.refuse("%s is required", what)
	case len(name) > maxNameBytes:
		f.refuse("%s is longer than %d bytes", what, maxNameBytes)
	case strings.ContainsFunc(name, unicode.IsControl):
		f.refuse("%s %q must not hold control characters", what, name)
	case name == "." || name == "..":
		f.refuse("%s must not be %q", what, name)
	default:
		return true
	}
	return false
}

// segment is identifier for a name that must also be a single step in a path.
func (f field) segment(what, name string) {
	switch {
	case !f.identifier(what, name):
	case strings.ContainsAny(name, `/\`):
		f.refuse("%s %q must not hold a slash", what, name)
	case strings.TrimSpace(name) != name:
		f.refuse("%s %q must not begin or end with a space", what, name)
	}
}

// argument refuses text that cannot be passed to a process.
func (f field) argument(text string) string {
	if strings.ContainsRune(text, 0) {
		f.refuse("%s must not hold a NUL character", f.name)
	}
	return text
}

// isReference reports whether text holds something for the node to resolve.
func isReference(text string) bool { return strings.Contains(text, "${") }

func sortedKeys[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
