package jobspec_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

// acceptedWith is a job that Berth accepts, with more in its task.
func acceptedWith(more string) string {
	return "job \"j\" {\ngroup \"g\" {\ntask \"t\" {\ndriver = \"exec\"\nconfig { command = \"c\" }\n" + more + "\n}\n}\n}\n"
}

var fuzzSeeds = []string{
	database,
	withVariables,
	acceptedWith(`env { A = "%{for i, v in ["a", 1]}${i}=${v}%{if v == "a"},%{endif}%{endfor} ${attr.kernel.name}" }`),
	acceptedWith(`env = { for k, v in yamldecode("a: &x 1\nb: *x") : upper(k) => format("%05.2f %[1]q", v) if k != "" }`),
	acceptedWith(`meta { a = join("-", flatten(setproduct(range(2), toset(["x"])))) }`),
	acceptedWith(`meta { a = try(jsondecode("[{\"b\":1}]")[*].b[0] % 2, can(regex("(a)+", "b")) ? 1 : null) }`),
	acceptedWith(`meta { a = indent(2, replace(regex_replace(formatlist("%s", convert([1], list(string)))[0], "1", "$0"), "", "\n")) }`),
	acceptedWith("dynamic \"template\" {\nfor_each = { a = 1 }\niterator = t\ncontent {\ndestination = \"local/${t.key}\"\ndata = <<-E\n  {{ with nomadVar \"a\" }}{{ .b }}{{ end }}\n  E\n}\n}"),
	acceptedWith("artifact { source = \"https://example.test/a.tgz\" }\nlifecycle { hook = \"poststop\" }\nlogs { max_files = 2 }\nrestart { attempts = 1 }\nresources { cores = 1 }"),
	"variable \"v\" {\ntype = object({ a = optional(list(number), [1]) })\ndefault = {}\n}\nlocals { l = var.v.a[0] }\n" + acceptedWith(`kill_timeout = "${local.l}s"`),
	`job "j" {
type = "batch"
periodic { cron = "@daily" }
spread { attribute = "${meta.a}" }
constraint { version = ">= 1" }
group "g" {
scaling { max = 2 }
network {
mode = "bridge"
port "p" { to = 80 }
}
service {
port = "p"
provider = "nomad"
check {
type = "tcp"
interval = "1s"
timeout = "1s"
}
}
task "t" {
driver = "docker"
config {
image = "i"
ports = ["p"]
volumes = ["a:/b:ro"]
}
}
}
}`,
	`{"Job": {"ID": "j", "TaskGroups": [{"Name": "g", "Volumes": {"v": {"Source": "s"}}, "Tasks": [{"Name": "t", "Driver": "exec", "Config": {"command": "c", "args": [1]}}]}]}}`,
	`{"ID": "j", "TaskGroups": [null]}`,
}

// FuzzParse takes a file as far as a server does. An accepted job must be accepted again, unchanged.
func FuzzParse(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add(seed, "")
	}
	f.Add(withVariables, `zones = [for i in range(2) : "z${i}"]`)
	f.Add(withVariables, `{"priority": 7}`)
	examples, err := filepath.Glob("../../examples/*/*.nomad.hcl")
	require.NoError(f, err)
	require.NotEmpty(f, examples)
	for _, example := range examples {
		source, err := os.ReadFile(example)
		require.NoError(f, err)
		f.Add(string(source), "")
	}
	f.Fuzz(func(t *testing.T, source, variables string) {
		in := jobspec.Input{Name: "j", Source: []byte(source)}
		if variables != "" {
			in.VarFiles = varFile(variables)
		}
		file, err := jobspec.Parse(in)
		if err != nil {
			require.True(t, problem.Is(err, problem.Invalid), "%v", err)
			require.Regexp(t, "^(j|vars):", err.Error(), "the message has no place")
			require.NotContains(t, err.Error(), "runtime/debug.Stack")
			return
		}
		spec, findings := nomadcompat.ToJob(file.Job)
		for _, finding := range findings {
			require.NotEmpty(t, file.Positions.Locate(finding))
		}
		if file.Job.Canonicalize(); findings.Err() != nil {
			return
		}
		stored := new(api.Job)
		require.NoError(t, json.Unmarshal(spec.Document, stored))
		again, findings := nomadcompat.ToJob(stored)
		require.NoError(t, findings.Err())
		require.JSONEq(t, string(spec.Document), string(again.Document))
	})
}
