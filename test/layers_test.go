// Package test checks the shape of the repository. The packages beneath it hold the
// end-to-end tests and what they need.
package test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/berth-project/berth/"

// rows are the layers, lowest first. A package may import from lower rows, and from
// within the tree of packages that it belongs to.
var rows = [][]string{
	{"internal/problem", "internal/jsonshape"},
	{"internal/model"},
	{"internal/plan"},
	{"internal/durable"},
	{"internal/seal"},
	{"internal/store", "internal/journal", "internal/wire", "internal/csiclient", "internal/driver", "internal/mount", "internal/syntax", "internal/apart", "internal/plugin"},
	{"internal/jobspec", "internal/volspec", "internal/aclspec", "internal/nomadcompat", "internal/plugincheck"},
	{"internal/server", "internal/node"},
	{"internal/httpapi", "internal/ui"},
	{"internal/daemon"},
	{"internal/doctor"},
	{"internal/cli", "internal/sim"},
	{"cmd/berth"},
}

// pureRows is how many of the lowest rows only decide, and so must do no I/O.
const pureRows = 3

var impure = []string{"os", "os/exec", "net", "syscall", "math/rand", "math/rand/v2", "crypto/rand", "context", "golang.org/x/sys/unix"}

func place(pkg string) (row int, tree string) {
	for row, trees := range rows {
		for _, tree := range trees {
			if pkg == tree || strings.HasPrefix(pkg, tree+"/") {
				return row, tree
			}
		}
	}
	return -1, ""
}

// objection says why the package may not have the import, or returns "".
func objection(pkg, imported string) string {
	row, tree := place(pkg)
	ours, isOurs := strings.CutPrefix(imported, module)
	otherRow, otherTree := place(ours)
	switch {
	case row < 0:
		return "the package has no row"
	case strings.HasPrefix(imported, "github.com/hashicorp/nomad") && !strings.HasPrefix(imported, "github.com/hashicorp/nomad/api"):
		return "only Nomad's api module may be used"
	case strings.HasPrefix(imported, "github.com/hashicorp/nomad/api") && (row < 6 || row == 7):
		return "Nomad's structs stay at the edge"
	case row < pureRows && slices.Contains(impure, imported):
		return "deciding is pure"
	case isOurs && otherTree != tree && (otherRow < 0 || otherRow >= row):
		return "it is not in a lower row"
	default:
		return ""
	}
}

func TestPackagesImportOnlyFromLowerRows(t *testing.T) {
	files := 0
	for _, top := range []string{"../cmd", "../internal"} {
		require.NoError(t, filepath.WalkDir(top, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
			if err != nil {
				return err
			}
			files++
			for _, spec := range file.Imports {
				imported, _ := strconv.Unquote(spec.Path.Value)
				assert.Empty(t, objection(strings.TrimPrefix(filepath.Dir(path), "../"), imported), "%s imports %s", path, imported)
			}
			return nil
		}))
	}
	require.Positive(t, files)
}

func TestTheRuleObjects(t *testing.T) {
	for pkg, imported := range map[string]string{
		"internal/server":     module + "internal/node/volumes",
		"internal/store":      module + "internal/server",
		"internal/cli":        module + "test/rig",
		"internal/plan/place": "os",
		"internal/node":       "github.com/hashicorp/nomad/api",
		"internal/jobspec":    "github.com/hashicorp/nomad/jobspec2",
		"internal/newcomer":   "fmt",
	} {
		assert.NotEmpty(t, objection(pkg, imported), "%s imports %s", pkg, imported)
	}
}
