// Package manual keeps the docs in step with the code: it generates their tables, checks
// their links, and lets tests type their commands.
package manual

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the generated parts of the docs")

// Status is what becomes of a field.
type Status int

// The statuses, in the order of their columns.
const (
	Supported Status = iota
	Noticed
	Refused
)

// Table lists the fields of blocks by their status. Blocks keep the order in which they came.
type Table struct {
	blocks []string
	fields map[string]*[Refused + 1][]string
}

// Add lists a field, unless its block has it already.
func (t *Table) Add(block, field string, status Status) {
	if t.fields == nil {
		t.fields = map[string]*[Refused + 1][]string{}
	}
	if t.fields[block] == nil {
		t.blocks, t.fields[block] = append(t.blocks, block), new([Refused + 1][]string)
	}
	if row := t.fields[block]; !slices.Contains(slices.Concat(row[:]...), field) {
		row[status] = append(row[status], field)
	}
}

func (t *Table) String() string {
	var text strings.Builder
	text.WriteString("| In | Supported | Noticed | Refused |\n|---|---|---|---|\n")
	for _, block := range t.blocks {
		text.WriteString("| " + block + " |")
		for _, fields := range t.fields[block] {
			if len(fields) > 0 {
				text.WriteString(" `" + strings.Join(slices.Sorted(slices.Values(fields)), "`, `") + "`")
			}
			text.WriteString(" |")
		}
		text.WriteString("\n")
	}
	return text.String()
}

// Check demands that the table stands between the named marks of docs/compatibility.md.
// With -update, it puts it there.
func (t *Table) Check(test *testing.T, mark string) {
	test.Helper()
	const path = Top + "/docs/compatibility.md"
	page, err := os.ReadFile(path)
	require.NoError(test, err)
	opening, closing := "<!-- "+mark+" -->\n", "\n<!-- end -->\n"
	before, rest, _ := strings.Cut(string(page), opening)
	current, after, found := strings.Cut(rest, closing)
	require.True(test, found, "the page has no marks for %s", mark)
	if *update {
		require.NoError(test, os.WriteFile(path, []byte(before+opening+t.String()+closing+after), 0o644))
		return
	}
	require.Equal(test, t.String(), current, "docs/compatibility.md is out of date; run `make compatibility`")
}
