package jobspec_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/internal/problem"
)

func mistakesIn(t *testing.T, source string) string {
	t.Helper()
	_, err := jobspec.Parse(jobspec.Input{Name: "j", Source: []byte(source)})
	require.True(t, problem.Is(err, problem.Invalid), "%.80q gave %v", source, err)
	return err.Error()
}

func TestMistakesInATask(t *testing.T) {
	for body, want := range map[string]string{
		`drivr = "exec"`:                    `j:4:1: unknown attribute "drivr" in task; did you mean "driver"?`,
		`resource {}`:                       `j:4:1: unknown block "resource" in task; did you mean "resources"?`,
		`command = "sh"`:                    `j:4:1: unknown attribute "command" in task; it belongs in a config block`,
		`resources = {}`:                    `j:4:1: resources is a block; remove the "="`,
		`driver {}`:                         `j:4:1: driver is an attribute; write driver = …`,
		`logs "x" {}`:                       `j:4:1: logs takes no name; write logs { … }`,
		`action {}`:                         `j:4:1: action needs one name; write action "NAME" { … }`,
		`lifecycle {}`:                      `j:4:1: lifecycle needs hook; add it to the block`,
		"logs {}\nlogs {}":                  `j:5:1: there is already a logs block here; merge the two`,
		"env { A = 1 }\nenv { A = 2 }":      `j:5:7: env "A" is given twice; remove or rename one`,
		`env { A = [] }`:                    `j:4:11: A must be a string; write it like "text"`,
		`kill_timeout = 30`:                 `j:4:16: kill_timeout must be a duration; write it like "30s", "5m" or "1h30m"`,
		`resources { memory = "1GB" }`:      `j:4:22: memory must be a whole number; write it without a unit, like 2`,
		`affinity { weight = 300 }`:         `j:4:21: weight must be a whole number from -128 to 127`,
		"user = <<-EOT \n  x\n  EOT":        `j:4:8: a heredoc's marker must end its line; remove the spaces after it`,
		`leader = "yes"`:                    `j:4:10: leader must be true or false`,
		`user = var.user`:                   `j:4:8: var.user is not defined; declare it in a variable block`,
		`dynamic "logs" { for_each = [1] }`: `j:4:1: a dynamic block needs for_each and one content block`,
		"a = 1\nb = 2":                      "j:4:1: unknown attribute \"a\" in task\nj:5:1: unknown attribute \"b\" in task",
	} {
		assert.Equal(t, want, mistakesIn(t, inTask(body)))
	}
}

func TestMistakesInAFile(t *testing.T) {
	const named = "variables { name = 1 }\n"
	for source, want := range map[string]string{
		"":                                     `j:1:1: the file holds no job`,
		"\x7fELF\x02\x00":                      `j:1:6: this is not UTF-8 text`,
		"\xff\xfej\x00":                        `j:1:1: this is not UTF-8 text`,
		`job "a" {`:                            `j:1:9: Unclosed configuration block`,
		`jbo "a" {}`:                           `j:1:1: unknown block "jbo"; did you mean "job"?`,
		"job \"a\" {}\njob \"b\" {}":           `j:2:1: a file holds one job`,
		`plugin_id = "p"`:                      `j:1:1: "plugin_id" is outside any block`,
		"variable \"v\" {}\njob \"a\" {}":      `j:1:1: variable "v" has no value; pass -var v=VALUE`,
		"locals { a = local.a }\njob \"a\" {}": `j:1:10: local.a depends on itself`,
		named + `job "a" { id = var.naem }`:    `j:2:16: var.naem is not defined; did you mean "name"?`,
		named + `job "a" { id = vars.name }`:   `j:2:16: vars.name is not defined; did you mean var.name?`,
		`job "a" { id = uper("a") }`:           `j:1:16: Call to unknown function; There is no function named "uper". Did you mean "upper"?`,
		"a = " + strings.Repeat("(", 100_000):  `nested too deeply`,
		"a = <<EOT \n${b}; c\nEOT\n":           `j:1:5: a heredoc's marker must end its line`,
		"a = " + strings.Repeat("(", 4001):     `nested too deeply`,
		"a = " + strings.Repeat("(", 4000):     `Missing expression`,
		"a = " + strings.Repeat("!", 100_000):  `nested too deeply`,

		`{}`:                                    `j:1:1: the file holds no job`,
		`{"Job": null}`:                         `j:1:9: the file holds no job`,
		"{\n\"ID\": \"a\",\n}":                  `j:3:1: invalid JSON`,
		`{"Job": {"ID": "a"}, "Type": "batch"}`: `j:1:22: unknown key "Type" beside "Job"`,
		`{"Prioirty": 1}`:                       `j:1:2: unknown key "Prioirty" in Job; did you mean "Priority"?`,
		`{"group": []}`:                         `j:1:2: unknown key "group" in Job; did you mean "TaskGroups"?`,
		`{"ID": "a", "id": "b"}`:                `j:1:13: id is given twice`,
		`{"TaskGroups": [{"Count": "2"}]}`:      `j:1:27: Count must be a whole number`,
		`{"Update": {"Stagger": "5s"}}`:         `j:1:24: Stagger must be a number of nanoseconds`,
		`{"Meta": {"a": 1}}`:                    `j:1:16: each value of Meta must be a string`,
	} {
		got := mistakesIn(t, source)
		assert.Contains(t, got, want)
		assert.NotContains(t, got, "\n", "one mistake gives one line")
	}
}

func TestMistakesNeverRepeatAMountFlag(t *testing.T) {
	const flag = "password=hunter2"
	withFlags := func(flags string) string {
		return "job \"j\" {\ngroup \"g\" {\nvolume \"v\" {\nmount_options {\nmount_flags = " + flags + "\n}\n}\n}\n}"
	}
	control := parse(t, withFlags(`["`+flag+`"]`))
	require.Equal(t, []string{flag}, control.Job.TaskGroups[0].Volumes["v"].MountOptions.MountFlags)

	for _, form := range []string{`"F"`, `[F]`, `["F]`, `[["F"]]`, `["a" "F"]`, `[base64decode("F")]`, `[tonumber("F")]`, `[parseint("F", 10)]`,
		`{for f in [1, 2] : "F" => f}`} {
		assert.NotContains(t, mistakesIn(t, withFlags(strings.ReplaceAll(form, "F", flag))), "hunter2")
	}
}
