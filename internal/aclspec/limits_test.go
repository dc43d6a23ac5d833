package aclspec_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/internal/aclspec"
	"github.com/berth-project/berth/test/capped"
)

func TestAPolicyIsLimited(t *testing.T) {
	capped.Run(t, func() {
		const rule = "node { policy = \"read\" }\n"
		parse := func(text string) error {
			_, err := aclspec.Parse("p", []byte(text))
			return err
		}
		padded := func(n int) string { return rule + strings.Repeat(" ", n-len(rule)) }
		nested := func(n int) string { return strings.Repeat("a{", n) + strings.Repeat("}", n) }

		assert.NoError(t, parse(padded(64<<10)))
		assert.ErrorContains(t, parse(padded(64<<10+1)), "larger than 64 KiB")
		assert.NoError(t, parse(strings.Repeat(rule, 512)))
		assert.ErrorContains(t, parse(strings.Repeat(rule, 513)), "more than 512 rules")
		assert.ErrorContains(t, parse(nested(100)), "unknown")
		for _, n := range []int{101, 20_000} {
			assert.ErrorContains(t, parse(nested(n)), "the limit is 100 levels")
		}
	})
}
