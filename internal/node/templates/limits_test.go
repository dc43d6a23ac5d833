package templates_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The caps here are the product's own, on the process that renders.
func TestRenderingIsLimited(t *testing.T) {
	s := newSite(t)
	repeated := func(n int) string { return fmt.Sprintf(`{{ sprig_repeat %d "x" }}`, n) }
	assert.NoError(t, s.write("x", repeated(16<<20)))
	for text, refusal := range map[string]string{
		repeated(16<<20 + 1): "larger than 16 MiB",
		repeated(2 << 30):    "more than 1024 MiB or 1m0s",
		`{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`: "exceeded maximum template depth",
	} {
		assert.ErrorContains(t, s.write("x", text), refusal)
	}
}
