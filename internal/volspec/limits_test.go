package volspec_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/volspec"
	"github.com/berth-project/berth/test/capped"
)

func TestNestingIsLimited(t *testing.T) {
	capped.Run(t, func() {
		for name, file := range map[string]func(n int) string{
			"blocks": func(n int) string { return strings.Repeat("a{", n) + strings.Repeat("}", n) },
			"labels": func(n int) string { return strings.Repeat("a ", n) + "{}" },
			"JSON":   func(n int) string { return `{"a":` + strings.Repeat("[", n-1) + strings.Repeat("]", n-1) + "}" },
		} {
			const tooDeep = "nested too deeply; the limit is 100 levels"
			for n, want := range map[int]string{100: `unknown key "a"`, 101: tooDeep, 300_000: tooDeep} {
				_, err := volspec.Parse("v", []byte(file(n)))
				assert.ErrorContains(t, err, want, "%d %s", n, name)
			}
		}
	})
}

func TestTheFilesSizeIsLimited(t *testing.T) {
	capped.Run(t, func() {
		parse := func(size int) error {
			_, err := volspec.Parse("v", []byte(smallVolume+strings.Repeat(" ", size-len(smallVolume))))
			return err
		}
		assert.NoError(t, parse(1<<20))
		assert.ErrorContains(t, parse(1<<20+1), "larger than 1 MiB")
	})
}

func TestReadingGrowsLinearly(t *testing.T) {
	capped.Linear(t, 50, func(n int) func() {
		source := []byte(smallVolume + strings.Repeat("topology_request required topology segments { zone = \"a\" }\n", n))
		return func() {
			file, err := volspec.Parse("v", source)
			require.NoError(t, err)
			_, spec, _ := nomadcompat.ToVolume(file.Volume, false)
			require.Len(t, spec.Topology.Required, n)
		}
	})
}
