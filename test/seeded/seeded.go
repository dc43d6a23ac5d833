// Package seeded makes property tests repeatable. Other cases come with -rapid.seed=N or -rapid.checks=N.
package seeded

import (
	"flag"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var defaults = map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.nofailfile": "true"}

// Check is [rapid.Check] with a fixed seed, unless the command line gives one.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range defaults {
		if !given[name] {
			require.NoError(t, flag.Set(name, value))
		}
	}
	rapid.Check(t, property)
}

// Name makes names that are apt to be mistaken for each other, or for paths. It gives the same one often.
func Name() *rapid.Generator[string] {
	piece := rapid.SampledFrom([]string{"a", "A", "/", ".", "..", "%2F", "%", `\`, " ", "-", "\x00", "é", "e\u0301", "[0]", "alloc", "csi", ".netns", strings.Repeat("x", 127)})
	return rapid.OneOf(piece, rapid.Map(rapid.SliceOfN(piece, 1, 4), func(pieces []string) string { return strings.Join(pieces, "") }), rapid.StringN(1, 20, -1))
}
