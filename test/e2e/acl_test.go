package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

const teamPolicy = `namespace "default" {
  policy = "write"
  variables {
    path "nomad/jobs/*" { capabilities = ["write"] }
  }
}`

// bearer runs either command line with one token.
type bearer struct {
	nomadCLI
	secret string
}

// with puts the token between a command and its arguments.
func (b bearer) with(command string, args ...string) []string {
	return slices.Concat(strings.Fields(command), []string{"-token", b.secret}, args)
}

func (b bearer) berth(input, command string, args ...string) string {
	b.T.Helper()
	return b.Pipe(input, b.with(command, args...)...)
}

func (b bearer) denied(words, input, command string, args ...string) {
	b.T.Helper()
	assert.Regexp(b.T, "Permission denied: .*"+words, b.Refused(input, b.with(command, args...)...))
}

func tokenField(t *testing.T, name, output string) string {
	t.Helper()
	found := regexp.MustCompile(name + ` ID *= (\S+)`).FindStringSubmatch(output)
	require.NotNil(t, found, output)
	return found[1]
}

func TestACLs(t *testing.T) {
	if !enter(t, "nomad") {
		return
	}
	config := rig.File(t, "agent.hcl", rig.Permissive+rig.ACLs)
	a := rig.New(t, "-config", config).Start()
	nomad := nomadCLI{Agent: a, succeeded: new(sync.Map)}
	assert.Contains(t, a.Refused("", "job", "status"), "Permission denied: this needs list-jobs")
	root := bearer{nomad, tokenField(t, "Secret", nomad.says("management", "acl", "bootstrap"))}
	nomad.exits(1, `ACL bootstrap already done \(reset index: 1\)`, "acl", "bootstrap")
	a.API.SetSecretID(root.secret)

	root.administerWithNomad()
	team := root.administerWithBerth()
	team.runADatabase(root)
	root.monitorANode(team)
	again := root.reset()
	root.turnOff(config)
	for _, secret := range []string{root.secret, team.secret, again} {
		assert.NotContains(t, a.Log(), secret)
	}
}

func (b bearer) administerWithNomad() {
	file := rig.File(b.T, "policy.hcl", teamPolicy)
	b.says("Successfully wrote", b.with("acl policy apply", "-description", "For a trial", "trial", file)...)
	b.says("trial +For a trial", b.with("acl policy list")...)
	b.says(`policy = "write"`, b.with("acl policy info", "trial")...)
	made := b.says(`Expiry Time += 2`, b.with("acl token create", "-name", "first", "-policy", "trial", "-ttl", "1h")...)
	accessor, holder := tokenField(b.T, "Accessor", made), bearer{b.nomadCLI, tokenField(b.T, "Secret", made)}
	b.says("second", b.with("acl token update", "-name", "second", accessor)...)
	b.says("second +client", b.with("acl token list")...)
	b.says(`Policies += \[trial\]`, b.with("acl token info", accessor)...)
	b.says(accessor, holder.with("acl token self")...)
	if b.offers("self", "acl", "policy") {
		b.says("trial", holder.with("acl policy self")...)
	}
	b.says("No running jobs", holder.with("job status")...)
	b.exits(1, "403.*Permission denied: this needs node:read", holder.with("node status")...)
	b.says("deleted", b.with("acl token delete", accessor)...)
	b.exits(1, "ACL token not found", holder.with("job status")...)
	b.says("Successfully deleted", b.with("acl policy delete", "trial")...)
}

func (b bearer) administerWithBerth() (team bearer) {
	assert.Contains(b.T, b.Refused(`node { policy = "raed" }`, b.with("acl policy apply", "team", "-")...), `<stdin>:1:8: unknown policy "raed"`)
	b.berth(teamPolicy, "acl policy apply", "team", "-")
	made := b.berth("", "acl token create", "-name", "ci", "-policy", "absent")
	team = bearer{b.nomadCLI, tokenField(b.T, "Secret", made)}
	team.denied("list-jobs", "", "job status")
	b.berth("", "acl token update", "-policy", "team", tokenField(b.T, "Accessor", made))
	assert.Regexp(b.T, "ci +client +team +never", b.berth("", "acl token list"))
	assert.Contains(b.T, team.berth("", "acl policy info", "team"), teamPolicy)
	assert.Contains(b.T, team.berth("", "acl token self"), "= ci")
	team.denied("a management token", "", "acl token create", "-type", "management")
	return team
}

// runADatabase does a team's day of work with nothing but `policy = "write"`.
func (b bearer) runADatabase(root bearer) {
	plugin := b.NewPlugin(strict.Settings{Snapshots: true}).Job(model.Exec, strict.Monolith).String()
	b.denied("csi-register-plugin", plugin, "job run", "-")
	root.berth(plugin, "job run", "-")
	b.berth(rig.Volume{ID: "data"}.String(), "volume create", "-")
	b.berth("", "var put", "nomad/jobs/db/main/main", "word=own")
	root.berth("", "var put", "shared/db", "word=shared")
	b.denied(`read on variable "shared/db"`, "", "var get", "shared/db")

	job := rig.Job{ID: "db", Volume: "data", Script: "cp $NOMAD_TASK_DIR/words /data; cat /data/words; exec sleep infinity", InTask: `template {
		destination = "local/words"
		data = "{{ with nomadVar \"nomad/jobs/db/main/main\" }}{{ .word }}{{ end }} {{ with nomadVar \"shared/db\" }}{{ .word }}{{ end }}\n"
	}`}
	b.berth(job.String(), "job run", "-detach", "-")
	rig.Eventually(b.T, "the task says what it may not read", func() bool {
		return strings.Contains(b.Command("", b.with("why", "db")...).Output, "berth acl policy apply -job db")
	})
	_, wait := b.Waiting("db", problem.TemplateData)
	assert.Regexp(b.T, `shared/db.*Permission denied`, wait.Message)
	root.berth(`namespace "default" { variables { path "shared/*" { capabilities = ["read"] } } }`, "acl policy apply", "-job", "db", "db", "-")
	alloc := b.Running("db")
	rig.Eventually(b.T, "the task prints both", func() bool { return b.berth("", "alloc logs", alloc.ID) == "own shared\n" })

	b.berth(job.String(), "job run", "-")
	for _, command := range [][2]string{{"job status", "db"}, {"alloc status", alloc.ID}, {"volume status", "data"}, {"why", "db"}, {"volume trace", "data"}} {
		b.berth("", command[0], command[1])
	}
	b.says("own shared", b.with("alloc exec", "-i=false", alloc.ID, "cat", "/data/words")...)
	b.says("own shared", b.with("alloc logs", alloc.ID)...)
	b.berth("", "volume snapshot create", "data")
	b.berth("", "job stop", "db")
	b.Settled("db")
	assert.Contains(b.T, b.berth("", "volume export", "data", "-"), "own shared")
}

// monitorANode asks an agent that has no server, and no acl block.
func (b bearer) monitorANode(team bearer) {
	node, monitor := b.Beside(b.T), b.Token("monitor", `agent { policy = "read" }`)
	ask := func(secret, path string) error {
		body, err := node.API.Raw().Response(path, &api.QueryOptions{AuthToken: secret})
		if err == nil {
			err = body.Close()
		}
		return err
	}
	for _, path := range []string{"/v1/metrics", "/v1/agent/self"} {
		assert.ErrorContains(b.T, ask("", path), "403 (Permission denied: this needs agent:read")
		assert.ErrorContains(b.T, ask(team.secret, path), "403 (Permission denied: this needs agent:read")
		assert.ErrorContains(b.T, ask("guess", path), "ACL token not found")
		assert.NoError(b.T, ask(monitor, path))
	}
	assert.NoError(b.T, ask("", "/v1/agent/health"))
	b.Kill()
	assert.NoError(b.T, ask(monitor, "/v1/metrics"), "a token that it has seen")
	assert.ErrorContains(b.T, ask(b.secret, "/v1/metrics"), "cannot check a token")
	node.Stop()
	b.Start()
}

func (b bearer) reset() (secret string) {
	file := filepath.Join(b.DataDir, "server", "acl-bootstrap-reset")
	require.NoError(b.T, os.WriteFile(file, []byte("7\n"), 0o600))
	assert.Contains(b.T, b.Refused("", "acl", "bootstrap"), "reset index: 1")
	require.NoError(b.T, os.WriteFile(file, []byte("1\n"), 0o600))
	secret = "6f1c1c0e-8d0b-4c55-9a55-0d6f3f1b7a42"
	assert.Contains(b.T, b.Pipe(secret+"\n", "acl", "bootstrap", "-"), secret)
	assert.NoFileExists(b.T, file)
	assert.Contains(b.T, b.Refused("", "acl", "bootstrap"), "reset index: 2")
	assert.Contains(b.T, bearer{b.nomadCLI, secret}.berth("", "acl token list"), "ci")
	return secret
}

func (b bearer) turnOff(config string) {
	restart := func(block string) {
		require.NoError(b.T, os.WriteFile(config, []byte(rig.Permissive+block), 0o600))
		b.Stop()
		b.Start()
	}
	restart("")
	assert.Contains(b.T, b.Refused("", "job", "status"), "Permission denied", "without the block")
	restart("acl { enabled = false }")
	assert.Contains(b.T, b.Berth("job", "status"), "db")
}
