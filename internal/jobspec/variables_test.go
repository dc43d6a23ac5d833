package jobspec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/jobspec"
)

const withVariables = `variable "name" { default = "default" }
variable "zones" {
  type    = list(string)
  default = ["a"]
}
variable "priority" {
  default = 50
  validation {
    condition     = var.priority < 90
    error_message = "Leave room for plugins."
  }
}
job "j" {
  name        = var.name
  datacenters = var.zones
  priority    = var.priority
}`

func parseWith(in jobspec.Input) (*jobspec.File, error) {
	in.Name, in.Source = "j", []byte(withVariables)
	return jobspec.Parse(in)
}

func varFile(source string) []jobspec.VarFile {
	return []jobspec.VarFile{{Name: "vars", Source: []byte(source)}}
}

func TestVariablePrecedence(t *testing.T) {
	env := []string{"BERTH_VAR_name=berth", "NOMAD_VAR_name=nomad", "NOMAD_VAR_undeclared=x"}
	for want, in := range map[string]jobspec.Input{
		"default": {},
		"nomad":   {Env: env[1:]},
		"berth":   {Env: env},
		"file":    {Env: env, VarFiles: varFile(savedOnWindows("name = lower(\"FILE\")\n"))},
		"${json}": {VarFiles: varFile(`{"name": "${json}"}`)},
		`[a]="b"`: {Env: env, VarFiles: varFile(`name = "file"`), Vars: []string{"name=first", `name=[a]="b"`}},
	} {
		file, err := parseWith(in)
		require.NoError(t, err, want)
		assert.Equal(t, want, *file.Job.Name)
	}
}

func TestVariablesAreTypedAndSubmitted(t *testing.T) {
	file, err := parseWith(jobspec.Input{
		Vars:     []string{`zones=["x", "y"]`},
		Env:      []string{"NOMAD_VAR_priority=7", "NOMAD_VAR_undeclared=x"},
		VarFiles: varFile(`name = "n"`),
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"x", "y"}, file.Job.Datacenters)
	assert.Equal(t, 7, *file.Job.Priority)
	assert.Equal(t, map[string]string{"zones": `["x", "y"]`, "priority": "7"}, file.Submission.VariableFlags)
	assert.Equal(t, `name = "n"`, file.Submission.Variables)
}

func TestMistakesInVariableValues(t *testing.T) {
	for want, in := range map[string]jobspec.Input{
		`-var naem: the job declares no variable "naem"; did you mean "name"?`:                                 {Vars: []string{"naem=x"}},
		`-var: the flag has no "="; write -var NAME=VALUE`:                                                     {Vars: []string{"name"}},
		`-var priority: variable "priority" must be of type number: a number is required`:                      {Vars: []string{"priority=high"}},
		`j:9:21: the value of variable "priority" is invalid; Leave room for plugins.`:                         {Vars: []string{"priority=95"}},
		`vars:2:1: the job declares no variable "zone"; did you mean "zones"?`:                                 {VarFiles: varFile("\nzone = 1")},
		`NOMAD_VAR_zones: the value is not a list of string; write it as in HCL, like ["a", "b"] or {a = "b"}`: {Env: []string{"NOMAD_VAR_zones=a,b"}},
	} {
		_, err := parseWith(in)
		assert.EqualError(t, err, want)
	}
	_, err := jobspec.Parse(jobspec.Input{Source: []byte(`{"ID": "j"}`), Vars: []string{"a=b"}})
	assert.ErrorContains(t, err, "a job in JSON has no variables")
}
