package manual

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Top is the top of the repository, for a test that runs two directories beneath it.
const Top = "../.."

// Page is a Markdown file.
type Page struct {
	// Path starts at the top of the repository.
	Path    string
	Anchors []string
	// Prose is all that stands outside the blocks.
	Prose  string
	Blocks []Block
}

// Block is a fenced block.
type Block struct {
	// Name is a link to its section and its language, as in "docs/volumes.md#grow sh".
	// A section's further blocks in that language have " 2" and so on after that.
	Name           string
	Language, Text string
}

// Commands reports whether the block is for typing into a shell.
func (b Block) Commands() bool {
	return slices.Contains([]string{"sh", "console", "bash", "shell"}, b.Language)
}

// Pages reads every page of the repository.
func Pages(t *testing.T) (pages []Page) {
	t.Helper()
	eachFile(t, ".md", func(path, text string) { pages = append(pages, parse(path, text)) })
	require.NotEmpty(t, pages)
	return pages
}

// eachFile reads the repository's files whose names have the suffix, outside hidden directories.
func eachFile(t *testing.T, suffix string, visit func(path, text string)) {
	t.Helper()
	files := os.DirFS(Top)
	require.NoError(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !strings.HasSuffix(path, suffix):
			return nil
		}
		text, err := fs.ReadFile(files, path)
		visit(path, string(text))
		return err
	}))
}

var (
	heading     = regexp.MustCompile(`^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func parse(path, text string) Page {
	page := Page{Path: path}
	var anchor string
	var open *Block
	seen := map[string]int{}
	for line := range strings.Lines(text) {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			open = &Block{Name: path + "#" + anchor + " " + language, Language: language}
			if seen[open.Name]++; seen[open.Name] > 1 {
				open.Name += fmt.Sprint(" ", seen[open.Name])
			}
		case fence:
			page.Blocks, open = append(page.Blocks, *open), nil
		case open != nil:
			open.Text += line
		default:
			page.Prose += line
			if title := heading.FindStringSubmatch(line); title != nil {
				anchor = strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
				page.Anchors = append(page.Anchors, anchor)
			}
		}
	}
	return page
}
