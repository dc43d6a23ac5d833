package jobspec_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/internal/problem/userfile"
)

func parse(t *testing.T, source string) *jobspec.File {
	t.Helper()
	file, err := jobspec.Parse(jobspec.Input{Name: "j", Source: []byte(source)})
	require.NoError(t, err)
	return file
}

// inTask puts a body into a task, where its first line is line 4.
func inTask(body string) string {
	return "job \"j\" {\ngroup \"g\" {\ntask \"t\" {\n" + body + "\n}\n}\n}\n"
}

func firstTask(file *jobspec.File) *api.Task { return file.Job.TaskGroups[0].Tasks[0] }

const database = `job "db" {
  group "db" {
    count = "2"
    volume "data" {
      type   = "csi"
      source = "pg"
      mount_options { mount_flags = ["noatime"] }
    }
    task "main" {
      driver       = "exec"
      kill_timeout = "1m30s"
      env = { PORT = 5432, "A.B" = true }
      config {
        args = [<<-EOT
          one
            two
        EOT
        ]
        mount {
          target = "/host"
          bind_options { propagation = "rshared" }
        }
      }
      volume_mount { volume = "data" }
      volume_mount { destination = "/b" }
    }
  }
}`

func TestParseFillsTheAPIStructs(t *testing.T) {
	want := &api.Job{ID: new("db"), Name: new("db"), TaskGroups: []*api.TaskGroup{{
		Name:  new("db"),
		Count: new(2),
		Volumes: map[string]*api.VolumeRequest{"data": {
			Name: "data", Type: "csi", Source: "pg", MountOptions: &api.CSIMountOptions{MountFlags: []string{"noatime"}},
		}},
		Tasks: []*api.Task{{
			Name: "main", Driver: "exec", KillTimeout: new(90 * time.Second),
			Env: map[string]string{"PORT": "5432", "A.B": "true"},
			Config: map[string]any{
				"args":  []any{"one\n  two\n"},
				"mount": []any{map[string]any{"target": "/host", "bind_options": []any{map[string]any{"propagation": "rshared"}}}},
			},
			VolumeMounts: []*api.VolumeMount{{Volume: new("data")}, {Destination: new("/b")}},
		}},
	}}}
	bare, err := json.Marshal(want)
	require.NoError(t, err)
	for source, format := range map[string]string{
		database:                         "hcl2",
		savedOnWindows(database):         "hcl2",
		string(bare):                     "json",
		savedOnWindows(string(bare)):     "json",
		fmt.Sprintf(`{"Job": %s}`, bare): "json",
	} {
		file := parse(t, source)
		assert.Equal(t, want, file.Job)
		assert.Equal(t, source, file.Submission.Source)
		assert.Equal(t, format, file.Submission.Format)
	}
}

func TestPositionsGoByTheSamePathsInBothSyntaxes(t *testing.T) {
	hclFile := parse(t, database)
	indented, err := json.MarshalIndent(hclFile.Job, "", " ")
	require.NoError(t, err)
	jsonFile := parse(t, string(indented))
	for path, texts := range map[userfile.Path][2]string{
		`group["db"].count`: {"count", `"Count"`},
		`group["db"].volume["data"].mount_options.mount_flags`:                 {"mount_flags", `"MountFlags"`},
		`group["db"].task["main"].volume_mount[1].destination`:                 {`destination = "/b"`, `"Destination": "/b"`},
		`group["db"].task["main"].config.mount[0].bind_options[0].propagation`: {"propagation", `"propagation"`},
	} {
		for i, file := range []*jobspec.File{hclFile, jsonFile} {
			place, ok := file.Positions[path]
			require.True(t, ok, path)
			found := strings.Split(file.Submission.Source, "\n")[place.Line-1][place.Column-1:]
			assert.True(t, strings.HasPrefix(found, texts[i]), "%s is at %q", path, found)
		}
	}
}

func TestExpressions(t *testing.T) {
	const head = `
locals {
  last  = "${local.first}-b"
  first = upper(var.word)
}
variables { word = "a" }
`
	for expression, want := range map[string]string{
		`local.last`:     "A-b",
		`local["first"]`: "A",
		`"${attr.unique.network.ip-address}:${var.word}"`: "${attr.unique.network.ip-address}:a",
		`node.class`: "${node.class}",
		`"${meta["a.b"]} ${CSI_ENDPOINT} $${NOMAD_PORT_db}"`:  `${meta["a.b"]} ${CSI_ENDPOINT} ${NOMAD_PORT_db}`,
		`format("%s/x", BERTH_PLUGIN_DIR)`:                    "${BERTH_PLUGIN_DIR}/x",
		`join(",", [for node in ["a"] : "${node}${meta.x}"])`: "a${meta.x}",
		`"%{for n in [1, 2]}${n}${PATH}%{endfor}"`:            "1${PATH}2${PATH}",
		`try(jsondecode("{"), "fallback")`:                    "fallback",
		`convert([1], list(string))[0]`:                       "1",
		`cidrhost("10.0.0.0/8", 2)`:                           "10.0.0.2",
	} {
		task := firstTask(parse(t, head+inTask("user = "+expression)))
		assert.Equal(t, want, task.User, expression)
	}
}

func TestDynamicBlocks(t *testing.T) {
	file := parse(t, `job "j" {
  dynamic "group" {
    for_each = { a = ["/x", "/y"], b = [] }
    labels   = [group.key]
    content {
      task "t" {
        env { WHERE = "${group.key} on ${node.unique.name}" }
        config {
          dynamic "mount" {
            for_each = group.value
            iterator = dir
            content { target = "${dir.value}/${group.key}" }
          }
        }
      }
    }
  }
}`)
	a, b := file.Job.LookupTaskGroup("a").Tasks[0], file.Job.LookupTaskGroup("b").Tasks[0]
	assert.Equal(t, "a on ${node.unique.name}", a.Env["WHERE"])
	assert.Equal(t, "b on ${node.unique.name}", b.Env["WHERE"])
	assert.Equal(t, []any{map[string]any{"target": "/x/a"}, map[string]any{"target": "/y/a"}}, a.Config["mount"])
	assert.Empty(t, b.Config)
}

func TestConstraintShorthands(t *testing.T) {
	for body, want := range map[string]*api.Constraint{
		`value = "x"`:             {Operand: "=", RTarget: "x"},
		`distinct_hosts = true`:   {Operand: "distinct_hosts", RTarget: "true"},
		`distinct_property = "p"`: {Operand: "distinct_property", LTarget: "p"},
		`regexp = "^a"`:           {Operand: "regexp", RTarget: "^a"},
		`version = ">= 1"`:        {Operand: "version", RTarget: ">= 1"},
		`set_contains = "a,b"`:    {Operand: "set_contains", RTarget: "a,b"},
	} {
		assert.Equal(t, []*api.Constraint{want}, firstTask(parse(t, inTask("constraint { "+body+" }"))).Constraints)
	}
}

func TestBlocksThatNomadRearranges(t *testing.T) {
	file := parse(t, `job "j" {
  vault { role = "outer" }
  periodic { crons = ["@daily"] }
  group "g" {
    network {
      port "a" {}
      port "b" { static = 80 }
    }
    task "t" {
      identity { env = true }
      identity { name = "other" }
      scaling "cpu" { max = 2 }
    }
  }
}`)
	task, network := firstTask(file), file.Job.TaskGroups[0].Networks[0]
	assert.Equal(t, "cron", *file.Job.Periodic.SpecType)
	assert.Equal(t, []api.Port{{Label: "a"}}, network.DynamicPorts)
	assert.Equal(t, []api.Port{{Label: "b", Value: 80}}, network.ReservedPorts)
	assert.Equal(t, "outer", task.Vault.Role)
	assert.Equal(t, &api.WorkloadIdentity{Env: true}, task.Identity)
	assert.Equal(t, []*api.WorkloadIdentity{{Name: "other"}}, task.Identities)
	assert.Equal(t, "vertical_cpu", task.ScalingPolicies[0].Type)
}

func TestExtensionsBecomeMeta(t *testing.T) {
	file := parse(t, `job "j" {
  group "g" {
    volume "v" {
      create {
        ephemeral = true
        parameters { tier = "fast" }
      }
    }
    task "t" {
      csi_plugin { fencing = "detach" }
      volume_mount {
        destination = "/d"
        sub_path    = "s"
      }
    }
  }
}`)
	assert.Equal(t, map[string]string{"berth.volume.v.create.ephemeral": "true", "berth.volume.v.create.parameters.tier": "fast"}, file.Job.TaskGroups[0].Meta)
	assert.Equal(t, map[string]string{"berth.plugin.fencing": "detach", "berth.mount./d.sub_path": "s"}, firstTask(file).Meta)
	assert.Equal(t, "j:13:9", file.Positions[`group["g"].task["t"].meta["berth.mount./d.sub_path"]`].String())
}

func TestFileFunctionsNeedADirectory(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "user"), []byte("alice"), 0o600))
	file, err := jobspec.Parse(jobspec.Input{Source: []byte(inTask(`user = file("user")`)), Dir: dir})
	require.NoError(t, err)
	assert.Equal(t, "alice", firstTask(file).User)

	for _, call := range []string{"file(%q)", "filebase64(%q)", "fileexists(%q)", `fileset(%q, "*")`, "abspath(%q)", "pathexpand(%q)"} {
		_, err := jobspec.Parse(jobspec.Input{Source: []byte(inTask("user = " + fmt.Sprintf(call, filepath.Join(dir, "user"))))})
		assert.ErrorContains(t, err, "the file system is out of reach", call)
	}
}

func BenchmarkParse2000Lines(b *testing.B) {
	group := strings.TrimSuffix(strings.TrimPrefix(database, `job "db" {`), "}")
	source := []byte(`job "db" {` + strings.Repeat(group, 2000/strings.Count(group, "\n")) + "}")
	for b.Loop() {
		_, err := jobspec.Parse(jobspec.Input{Source: source})
		require.NoError(b, err)
	}
}

func TestJSONFromOlderNomadMayHoldEmptyTokens(t *testing.T) {
	file, err := jobspec.Parse(jobspec.Input{Name: "j", Source: []byte(`{"Job": {"ID": "a", "ConsulToken": "", "VaultToken": null}}`)})
	require.NoError(t, err)
	assert.Equal(t, "a", *file.Job.ID)

	_, err = jobspec.Parse(jobspec.Input{Name: "j", Source: []byte(`{"ID": "a", "VaultToken": "hidden"}`)})
	assert.EqualError(t, err, "j:1:13: VaultToken is not supported; remove it")
}
