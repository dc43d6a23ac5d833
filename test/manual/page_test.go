package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var link = regexp.MustCompile(`\]\(([^):]+)\)`)

// brokenLinks lists the page's relative links that lead to no file, or to no heading.
func brokenLinks(page Page, pages []Page) (broken []string) {
	for _, match := range link.FindAllStringSubmatch(page.Prose, -1) {
		file, anchor, anchored := strings.Cut(match[1], "#")
		target := page.Path
		if file != "" {
			target = path.Join(path.Dir(page.Path), file)
		}
		_, err := fs.Stat(os.DirFS(Top), target)
		if err != nil || anchored && !slices.ContainsFunc(pages, func(p Page) bool { return p.Path == target && slices.Contains(p.Anchors, anchor) }) {
			broken = append(broken, match[1])
		}
	}
	return broken
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := Pages(t)
	for _, page := range pages {
		assert.Empty(t, brokenLinks(page, pages), page.Path)
	}

	control := parse("docs/cli.md", "[a](../examples) [b](guarantees.md#g9-usable) [c](#exit-codes) [d](https://go.dev) [e](gone.md) [f](acl.md#gone) [g](#gone)")
	assert.Equal(t, []string{"gone.md", "acl.md#gone", "#gone"}, brokenLinks(control, pages))
}

func TestTheREADMELinksToEveryPageOfTheDocs(t *testing.T) {
	readme, err := os.ReadFile(path.Join(Top, "README.md"))
	require.NoError(t, err)
	for _, page := range Pages(t) {
		if path.Dir(page.Path) == "docs" {
			assert.True(t, strings.Contains(string(readme), "]("+page.Path+")"), page.Path)
		}
	}
}

func TestEveryTestThatTheDocsNameExists(t *testing.T) {
	name := regexp.MustCompile("`(Test[A-Z]\\w+)`")
	var declared strings.Builder
	eachFile(t, "_test.go", func(_, source string) { declared.WriteString(source) })
	named := 0
	for _, page := range Pages(t) {
		for _, match := range name.FindAllStringSubmatch(page.Prose, -1) {
			named++
			assert.True(t, strings.Contains(declared.String(), "\nfunc "+match[1]), "%s names %s", page.Path, match[1])
		}
	}
	require.NotZero(t, named)
}

func TestBlocksAreNamedForTheirSections(t *testing.T) {
	page := parse("p.md", "# One\n```sh\n# no heading\n```\n## 2. Don't `stop`\n```sh\na\n```\n```hcl\nb\n```\n  ```sh\nc\n  ```\n")
	assert.Equal(t, []string{"one", "2-dont-stop"}, page.Anchors)
	assert.Equal(t, []Block{
		{"p.md#one sh", "sh", "# no heading\n"}, {"p.md#2-dont-stop sh", "sh", "a\n"},
		{"p.md#2-dont-stop hcl", "hcl", "b\n"}, {"p.md#2-dont-stop sh 2", "sh", "c\n"},
	}, page.Blocks)
}
