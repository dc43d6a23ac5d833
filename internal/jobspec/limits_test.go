package jobspec_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/capped"
)

const (
	tooDeep     = "nested too deeply; the limit is 500 levels"
	tooMuchWork = "compute more than the limit of 256 MiB"
)

var repeat = strings.Repeat

// boundary is a kind of file, with a size that passes and sizes that do not.
type boundary struct {
	file   func(n int) string
	passes int
	fails  []int
}

func checkBoundaries(t *testing.T, refusal string, all map[string]boundary) {
	for name, b := range all {
		t.Run(name, func(t *testing.T) {
			_, err := jobspec.Parse(jobspec.Input{Name: "j", Source: []byte(b.file(b.passes))})
			assert.NoError(t, err)
			for _, n := range b.fails {
				_, err = jobspec.Parse(jobspec.Input{Name: "j", Source: []byte(b.file(n))})
				assert.ErrorContains(t, err, refusal, n)
			}
		})
	}
}

// computing is a job with a local of that value. local.k is a list of 100, and local.s a string of 10,000.
func computing(expression string) string {
	return "locals {\nk = range(100)\ns = format(\"%10000s\", \"\")\nv = " + expression + "\n}\njob \"j\" {}"
}

func sized(format string) func(int) string {
	return func(n int) string { return computing(fmt.Sprintf(format, n)) }
}

func nested(before, opening, core, closing, after string) func(int) string {
	return func(n int) string { return computing(before + repeat(opening, n) + core + repeat(closing, n) + after) }
}

// numbered repeats a text in which N counts up, and M is the number after it.
func numbered(n int, text string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(strings.NewReplacer("N", fmt.Sprint(i), "M", fmt.Sprint(i+1)).Replace(text))
	}
	return all.String()
}

// chain makes each local of the next, which the step calls X.
func chain(last, step string) func(int) string {
	return func(n int) string {
		return fmt.Sprintf("locals {\n%sl%d = %s\n}\njob \"j\" {}", numbered(n, "lN = "+strings.ReplaceAll(step, "X", "local.lM")+"\n"), n, last)
	}
}

func TestNestingIsLimited(t *testing.T) {
	capped.Run(t, func() {
		far := []int{501, 20_000}
		checkBoundaries(t, tooDeep, map[string]boundary{
			"parentheses": {nested("", "(", "1", ")", ""), 498, far},
			"lists":       {nested("", "[", "1", "]", ""), 498, far},
			"negations":   {nested("", "!", "true", "", ""), 498, far},
			"sums":        {nested("", "1+", "1", "", ""), 498, far},
			"conditions":  {nested("", "true?1:", "1", "", ""), 498, far},
			"splats":      {nested("[]", "[*]", "", "", ""), 200, far},
			"directives":  {nested(`"`, "%{if true}", "a", "%{endif}", `"`), 240, far},
			"strings":     {nested("", `"${`, "1", `}"`, ""), 490, far},
			"locals":      {chain("1", "X"), 499, far},
			"values":      {chain("1", "[[[[[X]]]]]"), 100, []int{101}},
			"jsondecode":  {nested(`jsondecode("`, "[", "", "]", `")`), 500, far},
			"yamldecode":  {nested(`yamldecode("`, "[", "", "]", `")`), 500, []int{501, 9000}},
			"blocks":      {func(n int) string { return inConfig(repeat("a {\n", n) + repeat("}\n", n)) }, 496, far},
			"labels":      {func(n int) string { return inConfig(repeat("a ", n) + "a {}\n") }, 500, far},
			"JSON": {func(n int) string {
				return `{"TaskGroups": [{"Tasks": [{"Config": {"a": ` + repeat("[", n) + repeat("]", n) + "}}]}]}"
			}, 494, []int{495, 400_000}},
		})
		_, err := jobspec.Parse(jobspec.Input{Source: []byte("a = " + repeat("[)", 100_000))})
		assert.ErrorContains(t, err, tooDeep, "a bracket is closed only by its like")
		_, err = jobspec.Parse(jobspec.Input{Source: []byte(computing(`yamldecode(replace(format("%2000000s", ""), " ", "["))`))})
		assert.ErrorContains(t, err, "max depth")
	})
}

func inConfig(text string) string {
	return "job \"j\" {\ngroup \"g\" {\ntask \"t\" {\nconfig {\n" + text + "}\n}\n}\n}"
}

func aliases(n int) string {
	return computing(fmt.Sprintf("yamldecode(%q)", "a0: &a0 x\n"+numbered(n, "aM: &aM [*aN, *aN]\n")))
}

func TestExpansionIsLimited(t *testing.T) {
	capped.Run(t, func() {
		checkBoundaries(t, tooMuchWork, map[string]boundary{
			"doubled strings": {chain(`"12345678"`, `"${X}${X}"`), 22, []int{23, 60}},
			"doubled lists":   {chain("1", "[X, X]"), 16, []int{60}},
			"doubled types":   {chain("1", "false ? [X, X] : null"), 12, []int{60}},
			"doubled joins":   {chain(`"a"`, `join("", [X, X])`), 20, []int{60}},
			"doubled quoting": {chain(`"a"`, "jsonencode(X)"), 18, []int{60}},
			"loops":           {sized("[for a in range(%d) : [for b in local.k : [for c in local.k : c]]]"), 10, []int{1000}},
			"hidden by try":   {sized(`try(format("%%%dd", 1), "")`), 1 << 20, []int{1 << 40}},
			"nested try":      {nested("", "try(", "1", ")", ""), 10, []int{60}},
			"width":           {sized(`format("%%%ds", "")`), 40 << 20, []int{64 << 20, 1 << 62}},
			"precision":       {sized(`format("%%.%df", 1)`), 1 << 20, []int{1 << 40}},
			"repeated verbs":  {sized(`format(replace(format("%%%ds", ""), " ", "%%[1]s"), local.s)`), 1000, []int{200_000}},
			"formatlist":      {sized(`formatlist("%%%dd", local.k)`), 10_000, []int{20 << 20}},
			"indent":          {sized(`indent(%d, "a\nb")`), 1 << 20, []int{1 << 40}},
			"replace":         {sized(`replace(format("%%%ds", ""), " ", local.s)`), 1000, []int{1 << 20}},
			"regex_replace":   {sized(`regex_replace(format("%%%ds", ""), " ", local.s)`), 1000, []int{200_000}},
			"regexall":        {sized(`regexall("( {1000}){1}x", format("%%%ds", ""))`), 100, []int{1 << 20}},
			"split":           {sized(`split("", format("%%%ds", ""))`), 10_000, []int{30 << 20}},
			"join":            {sized(`join(local.s, split("", format("%%%ds", "")))`), 1000, []int{200_000}},
			"distinct":        {sized(`distinct(split("", format("%%%ds", "")))`), 1000, []int{100_000}},
			"setproduct":      {nested("setproduct(", "local.k, ", "[1]", "", ")"), 2, []int{4, 40}},
			"bcrypt":          {sized(`bcrypt("a", %d)`), 10, []int{17, 31}},
			"tolist":          {nested("tolist([", "1, ", "", "", "])"), 2000, []int{17_000}},
			"aliases":         {aliases, 12, []int{60}},
		})
		checkBoundaries(t, "exponent is beyond the limit of 1000", map[string]boundary{
			"literal":  {sized(`"a${1e%d}"`), 1000, []int{1001, 99_999_999}},
			"fraction": {sized(`"a${1e-%d}"`), 1000, []int{1002, 99_999_999}},
			"key":      {sized(`can({}[1e%d])`), 1000, []int{99_999_999}},
			"text":     {sized(`format("%%s %%d", "1e9999999", "1e%d")`), 1000, []int{99_999_999}},
		})
	})
}

func TestTheJobsSizeIsLimited(t *testing.T) {
	capped.Run(t, func() {
		dynamic := func(inner string) func(int) string {
			return func(n int) string {
				return inConfig(fmt.Sprintf("dynamic \"a\" {\nfor_each = range(%d)\ncontent {\n%s\n}\n}\n", n, inner))
			}
		}
		checkBoundaries(t, "limit of 50000 blocks", map[string]boundary{
			"dynamic": {dynamic("dynamic \"b\" {\nfor_each = range(998)\ncontent {}\n}"), 49, []int{50, 1000}},
			"JSON":    {func(n int) string { return `{"Constraints": [{}` + repeat(",{}", n) + "]}" }, 49_998, []int{49_999}},
		})
		checkBoundaries(t, "job expands to more than the limit of 32 MiB", map[string]boundary{
			"copies": {dynamic(`b = format("%1048000s", "")`), 32, []int{33}},
			"paths":  {func(n int) string { return inConfig(repeat("a", 1<<19) + " {\n" + numbered(n, "bN = 1\n") + "}\n") }, 60, []int{64, 30_000}},
		})
		checkBoundaries(t, "larger than 1 MiB", map[string]boundary{
			"file": {func(n int) string { return `job "j" {}` + repeat(" ", n-10) }, 1 << 20, []int{1<<20 + 1}},
		})
		for mistakes, stops := range map[int]bool{100: false, 101: true, 30_000: true} {
			_, err := jobspec.Parse(jobspec.Input{Source: []byte("job \"j\" {\n" + numbered(mistakes, "xN = 1\n") + "}")})
			assert.Equal(t, stops, strings.Contains(err.Error(), "the limit of 100 mistakes"))
			assert.Equal(t, 100, strings.Count(err.Error(), "unknown attribute"))
		}
	})
}

func TestVariablesHaveTheSameLimits(t *testing.T) {
	capped.Run(t, func() {
		loops := repeat("[for a in [1, 2, 3, 4, 5, 6, 7, 8] : ", 20) + "1" + repeat("]", 20)
		for _, in := range []jobspec.Input{{Vars: []string{"zones=" + loops}}, {VarFiles: varFile("zones = " + loops)}} {
			_, err := parseWith(in)
			assert.ErrorContains(t, err, tooMuchWork)
		}
		for size, fits := range map[int]bool{1 << 20: true, 1<<20 + 1: false} {
			_, err := parseWith(jobspec.Input{VarFiles: varFile(repeat(" ", size))})
			assert.Equal(t, fits, !strings.Contains(fmt.Sprint(err), "larger than 1 MiB"), err)
		}
		_, err := jobspec.Parse(jobspec.Input{Source: []byte("variable \"v\" { type = object({ a = optional(any, " + loops + ") }) }")})
		assert.ErrorContains(t, err, tooMuchWork)
	})
}

func TestAForeignFileIsReadApart(t *testing.T) {
	capped.Run(t, func() {
		encoded, err := jobspec.Foreign{Source: withVariables, Variables: `name = "n"`, Canonicalize: true}.Parse(t.Context())
		require.NoError(t, err)
		var job api.Job
		require.NoError(t, json.Unmarshal(encoded, &job))
		assert.Equal(t, []string{"n", "service"}, []string{*job.Name, *job.Type})

		_, err = jobspec.Foreign{Source: aliases(60)}.Parse(t.Context())
		assert.ErrorContains(t, err, "input.hcl:4:5: the file's expressions "+tooMuchWork)

		// The budget does not see a number that exists only within a conversion.
		_, err = jobspec.Foreign{Source: computing(`convert(["1e600000000"], set(number))`)}.Parse(t.Context())
		assert.ErrorContains(t, err, "more than the limit of 1024 MiB or 10s")
	})
}

func TestForeignFilesAreLimitedInTimeAndNumber(t *testing.T) {
	capped.Run(t, func() {
		parse := func(ctx context.Context, lines int) error {
			_, err := jobspec.Foreign{Source: computing("<<E\n" + repeat("a\n", lines) + "E")}.Parse(ctx)
			return err
		}
		ended := make(chan error, 2)
		occupy := func(count int) []int {
			go func() { ended <- parse(t.Context(), 500_000) }()
			return capped.Children(t, count, "berth-parse", 10*time.Second)
		}
		occupy(1)
		require.NoError(t, parse(t.Context(), 1000), "there is room for a second")
		both := occupy(2)

		brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		assert.ErrorIs(t, parse(brief, 1), context.DeadlineExceeded, "a third waits")

		capped.Hasten(t, both)
		assert.NoError(t, parse(t.Context(), 1), "and then has its turn")
		for range both {
			assert.ErrorContains(t, <-ended, "more than the limit of 1024 MiB or 10s")
		}
	})
}

func TestReadingGrowsLinearly(t *testing.T) {
	for name, file := range map[string]func(int) string{
		"groups": func(n int) string {
			return "job \"j\" {\n" + numbered(n, "group \"gN\" {\ntask \"t\" {\ndriver = \"exec\"\nconfig { command = \"c\" }\n}\n}\n") + "}"
		},
		"locals":     func(n int) string { return "locals {\n" + numbered(10*n, "lN = \"N\"\n") + "}\n" + acceptedWith("") },
		"references": func(n int) string { return acceptedWith(`env { A = "` + numbered(10*n, "${meta.aN}") + `" }`) },
		"lookups": func(n int) string {
			return "locals { m = {" + numbered(10*n, "aN = 1, ") + "} }\n" + acceptedWith("env = { for k, _ in local.m : k => local.m[k] }")
		},
		"JSON": func(n int) string {
			return `{"ID": "j", "TaskGroups": [{"Name": "g", "Tasks": [` + strings.TrimSuffix(numbered(n, `{"name": "tN", "Driver": "exec", "Config": {"command": "c"}},`), ",") + "]}]}"
		},
	} {
		t.Run(name, func(t *testing.T) {
			capped.Linear(t, 30, func(n int) func() {
				source := []byte(file(n))
				return func() {
					parsed, err := jobspec.Parse(jobspec.Input{Source: source})
					require.NoError(t, err)
					_, findings := nomadcompat.ToJob(parsed.Job)
					require.NoError(t, findings.Err())
				}
			})
		})
	}
}
