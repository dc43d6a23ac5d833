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

func TestSuggest(t *testing.T) {
	known := []string{"plugin_id", "id", "name"}
	assert.Equal(t, `; did you mean "plugin_id"?`, problem.Suggest("PluginID", known))
	assert.Equal(t, `; did you mean "name"?`, problem.Suggest("naem", known))
	assert.Equal(t, `; use "id", "name" or "plugin_id"`, problem.Suggest("x", known))
	assert.Empty(t, problem.Suggest("unrelated", strings.Fields("a b c d e f g h i j k l m")))
}
