package test

import (
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// limits has the package and the constant behind each row of docs/limits.md.
var limits = map[string]string{
	"Size of a job, variable or volume file": "problem/userfile maxSourceBytes",
	"Size of a policy":                       "aclspec MaxBytes",
	"Rules of a policy":                      "aclspec MaxRules",
	"Nesting in a job":                       "jobspec maxDepth",
	"Nesting in a volume or policy":          "syntax maxDepth",
	"Work of a job's expressions":            "jobspec mostWork",
	"Exponent of a number":                   "jobspec largestExponent",
	"Blocks of a job":                        "jobspec mostBlocks",
	"Size of an expanded job":                "jobspec mostKept",
	"Mistakes reported of a job file":        "jobspec mostMistakes",
	"Memory to parse on a server":            "jobspec mostMemory",
	"Processor time to parse on a server":    "jobspec mostTime",
	"Parses at once on a server":             "jobspec mostReadings",

	"Groups of a job":    "nomadcompat mostGroups",
	"Tasks of a job":     "nomadcompat mostTasks",
	"`count` of a group": "nomadcompat maxCount",
	"Volumes of a group": "nomadcompat maxGroupVolumes",
	"Ports of a group":   "nomadcompat mostPorts",
	"Volume mounts, templates, artifacts or services of a task": "nomadcompat mostOfAKind",
	"Actions in a template's `data`":                            "nomadcompat mostActions",
	"Meta and constraints that groups and tasks inherit":        "nomadcompat mostInherited",
	"Findings on a submission":                                  "nomadcompat mostFindings",
	"A name or ID":                                              "nomadcompat maxNameBytes",
	"Parameters, context, secrets or mount flags of a volume":   "nomadcompat maxMapBytes",
	"Payload of a dispatch":                                     "nomadcompat maxPayloadBytes",
	"Items of a variable":                                       "nomadcompat mostVariableBytes",
	"Path of a variable":                                        "nomadcompat longestVariablePath",

	"Body of a request":                        "httpapi maxBody",
	"Nesting in a body":                        "httpapi deepestBody",
	"Objects in a body":                        "httpapi mostBodyObjects",
	"Values in a body":                         "httpapi mostBodyValues",
	"URL and headers":                          "httpapi/admit longestHeader",
	"Length of a filter":                       "httpapi longestFilter",
	"Steps to read a filter":                   "httpapi mostFilterSteps",
	"Time to send the headers":                 "httpapi/admit headerPatience",
	"Time to send a body":                      "httpapi/admit bodyPatience",
	"Wait of a blocking query":                 "httpapi maxWait",
	"Blocking queries and streams of a client": "httpapi/admit mostWaitsOfAClient",
	"Blocking queries and streams in all":      "httpapi/admit mostWaits",
	"Other requests under way, of a client":    "httpapi/admit mostRequestsOfAClient",
	"Other requests under way, in all":         "httpapi/admit mostRequests",
	"Connections without a request":            "httpapi/admit mostIdle",

	"Output of a task, a second":                         "driver/supervisor BYTES_A_SECOND",
	"One warning in the agent's log, a minute":           "daemon/quiet mostRepeats",
	"Reply of a plugin":                                  "csiclient largestReply",
	"A plugin's words in a problem":                      "csiclient longestWords",
	"Memory to render a template":                        "node/templates mostMemory",
	"Time to render a template":                          "node/templates mostTime",
	"Result of a template":                               "node/templates mostOutput",
	"Variables, keys and services that a template reads": "node/templates mostNeeds",
}

var durations = strings.NewReplacer("time.Second", "1e9", "time.Minute", "60e9")

// spellings returns the ways to write the value of a constant of Go or C.
func spellings(t *testing.T, pkg, name string) []string {
	files, err := filepath.Glob(filepath.Join("../internal", pkg, "*.*"))
	require.NoError(t, err)
	definition := regexp.MustCompile(`(?m)^(?:\t|const |#define )` + name + ` +(?:= )?(.+)$`)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		match := definition.FindSubmatch(text)
		if match == nil || strings.HasSuffix(file, "_test.go") {
			continue
		}
		result, err := types.Eval(token.NewFileSet(), nil, token.NoPos, durations.Replace(string(match[1])))
		require.NoError(t, err)
		n, _ := constant.Int64Val(constant.ToInt(result.Value))
		return []string{fmt.Sprint(n), fmt.Sprint(float64(n)/(1<<10), " KiB"), fmt.Sprint(float64(n)/(1<<20), " MiB"), time.Duration(n).String()}
	}
	return nil
}

func TestTheStatedLimitsAreThoseOfTheCode(t *testing.T) {
	page, err := os.ReadFile("../docs/limits.md")
	require.NoError(t, err)
	stated := 0
	for _, row := range regexp.MustCompile(`(?m)^\| (.+?) \| (\d.*?) \|`).FindAllStringSubmatch(string(page), -1) {
		pkg, name, known := strings.Cut(limits[row[1]], " ")
		require.True(t, known, "no constant is known for %q", row[1])
		assert.Contains(t, spellings(t, pkg, name), row[2], row[1])
		stated++
	}
	assert.Len(t, limits, stated, "a limit is missing from the page")
}
