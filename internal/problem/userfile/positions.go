package userfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/problem"
)

// Place is a point in a file. Lines and columns count from 1. A place without a
// line is the file as a whole, or an input that is no file, such as a flag.
type Place struct {
	File         string
	Line, Column int
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Positions says where in a file each field was written.
type Positions map[Path]Place

// Locate returns the finding as "file:line:col: message". A field that was not
// written is placed at the nearest block around it that was.
func (p Positions) Locate(f Finding) string {
	for end := len(f.Path); ; end = max(strings.LastIndexAny(f.Path[:end], ".["), 0) {
		if place, ok := p[Path(f.Path[:end])]; ok {
			return Mistake{place, f.Message}.String()
		}
		if end == 0 {
			return f.String()
		}
	}
}

// Mistake is a reason why a file cannot be read.
type Mistake struct {
	Place   Place
	Message string
}

func (m Mistake) String() string { return m.Place.String() + ": " + m.Message }

// Mistakes collects all that is wrong with a file, so that one reading shows it all.
type Mistakes []Mistake

// Add records a mistake.
func (m *Mistakes) Add(at Place, format string, args ...any) {
	*m = append(*m, Mistake{at, fmt.Sprintf(format, args...)})
}

// Err returns nil, or an [problem.Invalid] problem with one line per mistake, in the order of the file.
func (m Mistakes) Err() error {
	if len(m) == 0 {
		return nil
	}
	sorted := slices.SortedFunc(slices.Values(m), func(a, b Mistake) int {
		return cmp.Or(
			cmp.Compare(a.Place.File, b.Place.File),
			cmp.Compare(a.Place.Line, b.Place.Line),
			cmp.Compare(a.Place.Column, b.Place.Column),
			cmp.Compare(a.Message, b.Message),
		)
	})
	var lines []string
	for _, mistake := range slices.Compact(sorted) {
		lines = append(lines, mistake.String())
	}
	return problem.New(problem.Invalid, "%s", strings.Join(lines, "\n"))
}
