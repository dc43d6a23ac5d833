package userfile_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/problem/userfile"
)

func TestLocateFallsBackToTheEnclosingBlock(t *testing.T) {
	group := userfile.Path("").Field("group").Key("a.b[0]")
	positions := userfile.Positions{
		"":                                 {File: "j", Line: 1, Column: 1},
		group:                              {File: "j", Line: 2, Column: 3},
		group.Field("constraint").Index(1): {File: "j", Line: 5, Column: 5},
	}
	for path, want := range map[userfile.Path]string{
		group: "j:2:3: wrong",
		group.Field("constraint").Index(1).Field("value"): "j:5:5: wrong",
		group.Field("constraint").Index(10):               "j:2:3: wrong",
		"priority":                                        "j:1:1: wrong",
	} {
		assert.Equal(t, want, positions.Locate(userfile.Finding{Path: string(path), Message: "wrong"}), path)
	}
	assert.Equal(t, "a.b: wrong", userfile.Positions(nil).Locate(userfile.Finding{Path: "a.b", Message: "wrong"}))
}

func TestMistakesReadInFileOrderWithoutRepeats(t *testing.T) {
	var mistakes userfile.Mistakes
	require.NoError(t, mistakes.Err())
	for _, line := range []int{10, 9, 10} {
		mistakes.Add(userfile.Place{File: "j", Line: line, Column: 1}, "wrong")
	}
	assert.EqualError(t, mistakes.Err(), "j:9:1: wrong\nj:10:1: wrong")
	assert.True(t, problem.Is(mistakes.Err(), problem.Invalid))
}

func TestSourceEvensOutEditors(t *testing.T) {
	source, err := userfile.NewSource("f", []byte("\uFEFFa\r\nbc"))
	require.NoError(t, err)
	assert.Equal(t, "a\nbc\n", string(source.Text))
	assert.Equal(t, "f:2:2", source.Place(3).String())
	assert.False(t, source.LooksLikeJSON())

	source, err = userfile.NewSource("f.json", []byte("// a\rb"))
	require.NoError(t, err)
	assert.Equal(t, "// a\nb\n", string(source.Text))
	assert.True(t, source.LooksLikeJSON())

	_, err = userfile.NewSource("f", []byte("a\nb\xff"))
	assert.EqualError(t, err, "f:2:2: this is not UTF-8 text; save the file as UTF-8")
	_, err = userfile.NewSource("f", []byte(strings.Repeat("a", 2<<20)))
	assert.ErrorContains(t, err, "larger than 1 MiB")
}
