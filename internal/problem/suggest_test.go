package problem_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/internal/problem"
)

func TestLongWordsAreNotCompared(t *testing.T) {
	for length, compared := range map[int]bool{128: true, 129: false, 1 << 20: false} {
		stem := strings.Repeat("a", length-1)
		_, found := problem.Closest(stem+"b", []string{stem + "c"})
		assert.Equal(t, compared, found, length)
	}
}
