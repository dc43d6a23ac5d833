package manual

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASampleAllowsOnlyWhatVaries(t *testing.T) {
	const sample = "Key 5d0c41f7  active  0.2.0  2026-03-02T09:14:07Z (4m12s)\n\n10.0.0.1:4647 {…}\n"
	for output, want := range map[string]bool{
		"Key 11467a43 active 1.0.3 2027-01-01T00:00:00Z (3.5ms)\n10.0.0.1:4647 {a b}":      true,
		"Key 11467a43 inactive 1.0.3 2027-01-01T00:00:00Z (3s)\n10.0.0.1:4647 {}":          false,
		"Key 11467a43 active 1.0.3 2027-01-01T00:00:00Z (3s)\n10.0.0.2:4647 {}":            false,
		"Key 11467a43 active 1.0.3 2027-01-01T00:00:00Z (3s)\n10.0.0.1:4647 {}\nAnd more.": false,
		"Key 11467a43 active 1.0.3 2027-01-01T00:00:00Z (3s)\n":                            false,
	} {
		assert.Equal(t, want, resembles(output, sample), output)
	}
}
