package problem_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/problem"
)

func codesIn(t *testing.T, path, pattern string) (codes []problem.Code) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		codes = append(codes, problem.Code(match[1]))
	}
	return codes
}

func TestEveryCodeIsInTheCatalogueAndInTheManual(t *testing.T) {
	require.NotEmpty(t, problem.Codes())
	require.ElementsMatch(t, problem.Codes(), codesIn(t, "catalogue.go", `Code = "([^"]+)"`))
	require.ElementsMatch(t, problem.Codes(), codesIn(t, "../../docs/troubleshooting.md", "(?m)^\\| `([a-z-]+)` \\|"))
}
