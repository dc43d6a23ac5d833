package problem_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/problem"
)

func TestLocateFallsBackToTheEnclosingBlock(t *testing.T) {
	group := problem.Path("").Field("group").Key("a.b[0]")
	positions := problem.Positions{
		"":                                 {File: "j", Line: 1, Column: 1},
		group:                              {File: "j", Line: 2, Column: 3},
		group.Field("constraint").Index(1): {File: "j", Line: 5, Column: 5},
	}
	for path, want := range map[problem.Path]string{
		group: "j:2:3: wrong",
		group.Field("constraint").Index(1).Field("value"): "j:5:5: wrong",
		group.Field("constraint").Index(10):               "j:2:3: wrong",
		"priority":                                        "j:1:1: wrong",
	} {
		assert.Equal(t, want, positions.Locate(problem.Finding{Path: string(path), Message: "wrong"}), path)
	}
	assert.Equal(t, "a.b: wrong", problem.Positions(nil).Locate(problem.Finding{Path: "a.b", Message: "wrong"}))
}

func TestMistakesReadInFileOrderWithoutRepeats(t *testing.T) {
	var mistakes problem.Mistakes
	require.NoError(t, mistakes.Err())
	for _, line := range []int{10, 9, 10} {
		mistakes.Add(problem.Place{File: "j", Line: line, Column: 1}, "wrong")
	}
	assert.EqualError(t, mistakes.Err(), "j:9:1: wrong\nj:10:1: wrong")
	assert.True(t, problem.Is(mistakes.Err(), problem.Invalid))
}

func TestSuggest(t *testing.T) {
	known := []string{"plugin_id", "id", "name"}
	assert.Equal(t, `; did you mean "plugin_id"?`, problem.Suggest("PluginID", known))
	assert.Equal(t, `; did you mean "name"?`, problem.Suggest("naem", known))
	assert.Equal(t, `; use "id", "name" or "plugin_id"`, problem.Suggest("x", known))
	assert.Empty(t, problem.Suggest("unrelated", strings.Fields("a b c d e f g h i j k l m")))
}

func TestSourceEvensOutEditors(t *testing.T) {
	source, err := problem.NewSource("f", []byte("\uFEFFa\r\nbc"))
	require.NoError(t, err)
	assert.Equal(t, "a\nbc\n", string(source.Text))
	assert.Equal(t, "f:2:2", source.Place(3).String())
	assert.False(t, source.LooksLikeJSON())

	source, err = problem.NewSource("f.json", []byte("// a\rb"))
	require.NoError(t, err)
	assert.Equal(t, "// a\nb\n", string(source.Text))
	assert.True(t, source.LooksLikeJSON())

	_, err = problem.NewSource("f", []byte("a\nb\xff"))
	assert.EqualError(t, err, "f:2:2: this is not UTF-8 text; save the file as UTF-8")
	_, err = problem.NewSource("f", []byte(strings.Repeat("a", 2<<20)))
	assert.ErrorContains(t, err, "larger than 1 MiB")
}
