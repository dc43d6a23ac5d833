package test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	quoted     = regexp.MustCompile("`([^`\n]+)`")
	identifier = regexp.MustCompile(`^\w+$`)
	pathLike   = regexp.MustCompile(`^[\w.]+(/[\w.]+)+$`)
)

// contents joins the files that match any of the patterns, which start at the top of the repository.
func contents(t *testing.T, patterns ...string) string {
	var all strings.Builder
	for _, pattern := range patterns {
		paths, err := filepath.Glob("../" + pattern)
		require.NoError(t, err)
		for _, path := range paths {
			text, _ := os.ReadFile(path) // A directory has none.
			all.Write(text)
		}
	}
	return all.String()
}

func quotedIn(text string, shape *regexp.Regexp) (words []string) {
	for _, match := range quoted.FindAllStringSubmatch(text, -1) {
		if shape.MatchString(match[1]) {
			words = append(words, match[1])
		}
	}
	return words
}

// stale lists the paths of a passage that do not exist, and the names that none of those paths holds.
func stale(t *testing.T, passage string) (words []string) {
	var cited []string
	for _, path := range quotedIn(passage, pathLike) {
		if _, err := os.Stat("../" + path); err != nil {
			words = append(words, path)
		}
		cited = append(cited, path, path+"/*.go")
	}
	code := contents(t, cited...)
	for _, name := range quotedIn(passage, identifier) {
		if cited != nil && !regexp.MustCompile(`\b`+name+`\b`).MatchString(code) {
			words = append(words, name)
		}
	}
	return words
}

func TestTheGuideForContributorsCitesWhatExists(t *testing.T) {
	passages := regexp.MustCompile(`\n(\n|\d\. |\| )`).Split(contents(t, "CONTRIBUTING.md"), -1)
	require.Greater(t, len(passages), 1)
	for _, passage := range passages {
		assert.Empty(t, stale(t, passage), passage)
	}

	assert.Equal(t, []string{"internal/gone", "Gone"}, stale(t, "`Driver` and `Gone` of `internal/driver`, and `internal/gone`"))
}

// section is the part of docs/architecture.md under the heading.
func section(t *testing.T, heading string) string {
	_, rest, found := strings.Cut(contents(t, "docs/architecture.md"), "\n## "+heading+"\n")
	require.True(t, found, heading)
	text, _, _ := strings.Cut(rest, "\n## ")
	return text
}

func TestTheArchitectureNamesEveryPackageInItsRow(t *testing.T) {
	layers, beneath, _ := strings.Cut(section(t, "Packages"), "| Beneath |")
	var trees []string
	lastRow := len(rows)
	for _, name := range quotedIn(layers, identifier) {
		row, _ := place("internal/" + name)
		assert.LessOrEqual(t, row, lastRow, name)
		trees, lastRow = append(trees, "internal/"+name), row
	}
	assert.ElementsMatch(t, slices.Concat(rows[:len(rows)-1]...), trees)

	var named, present []string
	for line := range strings.Lines(beneath) {
		for i, name := range quotedIn(line, identifier) {
			if i > 0 {
				named = append(named, filepath.Join("../internal", quotedIn(line, identifier)[0], name))
			}
		}
	}
	files, err := filepath.Glob("../internal/*/*/*.go")
	require.NoError(t, err)
	for _, file := range files {
		present = append(present, filepath.Dir(file))
	}
	assert.ElementsMatch(t, slices.Compact(present), named)
}

func TestTheArchitectureCitesWhatExists(t *testing.T) {
	for _, heading := range []string{"The path of a request", "The path of a volume", "Losing a node"} {
		for _, path := range quotedIn(section(t, heading), pathLike) {
			_, err := os.Stat("../internal/" + path)
			assert.NoError(t, err)
		}
	}
	records := regexp.MustCompile(`func \(\w* ?\*(\w+)\) Path\(\)`).FindAllStringSubmatch(contents(t, "internal/model/*.go"), -1)
	require.NotEmpty(t, records)
	for _, record := range records {
		assert.Contains(t, quotedIn(section(t, "Who writes what"), identifier), record[1])
	}
}
