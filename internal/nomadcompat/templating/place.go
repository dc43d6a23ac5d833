package templating

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Place is where a template is written.
type Place struct {
	// Shared chooses the allocation's shared directory over the task's own.
	Shared bool
	// Path is clean, and lies beneath that directory.
	Path string
}

// fixedDirs are the directories that every task has, which no file can replace.
var fixedDirs = []string{".", "alloc", "../alloc", "local", "secrets", "tmp"}

// Locate reads a destination that is relative to the task's directory, or is a path
// as an isolated task sees it. It fails for one that names no file in the task's directories.
func Locate(destination string) (place Place, ok bool) {
	clean := path.Clean(destination)
	if rest, absolute := strings.CutPrefix(clean, "/"); absolute {
		if top, _, _ := strings.Cut(rest, "/"); top != "alloc" && top != "local" && top != "secrets" {
			return Place{}, false
		}
		clean = rest
	}
	if slices.Contains(fixedDirs, clean) || strings.HasSuffix(destination, "/") {
		return Place{}, false
	}
	if rest, shared := strings.CutPrefix(strings.TrimPrefix(clean, "../"), "alloc/"); shared {
		return Place{Shared: true, Path: rest}, true
	}
	return Place{Path: clean}, filepath.IsLocal(clean)
}
