package manual

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// unfollowed gives the reason why no test runs a block, or any block of a page.
var unfollowed = map[string]string{
	"CONTRIBUTING.md":                                "Its commands build and test Berth",
	"docs/testing.md":                                "Its commands run the tests",
	"docs/performance.md":                            "Its commands need an idle machine, and many minutes",
	"README.md#berth sh":                             "It runs the tests. TestDemo runs the demo's script",
	"docs/install.md#from-the-deb sh":                "It needs a running systemd. TestThePackages installs the .deb, and starts the unit's command",
	"docs/install.md#from-the-tarball sh":            "It needs a running systemd. TestThePackages runs the demo from the tarball",
	"docs/builtin-plugins.md#the-container-image sh": "It builds in the clone. TestLocalRunsFromTheImage builds the image elsewhere, and loads it",
}

var following = regexp.MustCompile(`\.(?:Follow|Compare|Begin)\("([^"]+)"`)

func TestEveryCommandOfTheManualIsFollowedOrHasAReason(t *testing.T) {
	followed := map[string]bool{}
	eachFile(t, "_test.go", func(_, source string) {
		for _, call := range following.FindAllStringSubmatch(source, -1) {
			followed[call[1]] = true
		}
	})
	exists := map[string]bool{}
	for _, page := range Pages(t) {
		for _, block := range page.Blocks {
			exists[block.Name] = true
			if block.Commands() && unfollowed[page.Path] == "" && unfollowed[block.Name] == "" {
				assert.True(t, followed[block.Name], "follow %q in test/e2e/manual_*_test.go, or give a reason in unfollowed", block.Name)
			}
		}
	}
	for name := range followed {
		assert.True(t, exists[name], "a test follows %q, which the manual does not have", name)
	}
	for name := range unfollowed {
		if strings.Contains(name, "#") {
			assert.True(t, exists[name] && !followed[name], "the reason for %q is out of date", name)
		}
	}
}
