package httpapi_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/aclspec"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/wire"
)

const root = "00000000-0000-4000-8000-000000000001"

// guarded is a fixture with ACLs on. In the namespace "team" a job, a volume and a variable
// are each called "hush". The namespace "other" is empty. Its client has a management token.
type guarded struct {
	*fixture
	alloc, eval, deployment string
	// secrets are those of the tokens made so far, by their rules.
	secrets map[string]string
}

func startGuarded(t *testing.T) *guarded {
	g := &guarded{fixture: start(t), secrets: map[string]string{}}
	_, err := g.server.Bootstrap(t.Context(), root)
	require.NoError(t, err)
	g.SetSecretID(root)
	g.SetNamespace("team")
	for _, name := range []string{"team", "other"} {
		g.must(root, "PUT", "/v1/namespace", encoded(api.Namespace{Name: name}))
	}
	g.must(root, "PUT", "/v1/var/hush?namespace=team", `{"Items": {"key": "value"}}`)
	g.must(root, "PUT", "/v1/volume/csi/hush/create", volumeIn("team", newVolume("hush")))
	eval := g.submit(inTeam(newJob("hush")))
	g.eval, g.deployment, g.alloc = eval.ID, eval.DeploymentID, g.allocOf("hush")
	return g
}

func (g *guarded) allocOf(job string) string {
	for a := range g.server.State().JobAllocs(model.JobKey{Namespace: "team", ID: job}) {
		return string(a.ID)
	}
	g.t.Fatalf("job %q has no allocation", job)
	return ""
}

func inTeam(job *api.Job) *api.Job {
	job.Namespace = new("team")
	return job
}

func encoded[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func jobInTeam(job *api.Job) string { return encoded(api.JobRegisterRequest{Job: inTeam(job)}) }

func volumeIn(namespace string, v *api.CSIVolume) string {
	v.Namespace = namespace
	return encoded(api.CSIVolumeRegisterRequest{Volumes: []*api.CSIVolume{v}})
}

// policy spells rights as rules. A bare one is in the namespace; any other begins with its scope, as in "node:read".
func policy(namespace string, rights ...string) string {
	rules := `quota { policy = "read" }`
	for _, right := range rights {
		scope, name, scoped := strings.Cut(right, ":")
		block := fmt.Sprintf("{ capabilities = [%q] }", name)
		switch {
		case !scoped:
			rules += fmt.Sprintf("\nnamespace %q { capabilities = [%q] }", namespace, right)
		case scope == "path":
			rules += fmt.Sprintf("\nnamespace %q { variables { path \"*\" %s } }", namespace, block)
		case scope == "node_pool" || scope == "host_volume":
			rules += fmt.Sprintf("\n%s \"*\" %s", scope, block)
		default:
			rules += "\n" + scope + " " + block
		}
	}
	return rules
}

// token returns the secret of a token that has the rules.
func (g *guarded) token(rules string) string {
	if g.secrets[rules] == "" {
		g.secrets[rules] = fmt.Sprint("secret-", len(g.secrets))
		g.issue(g.secrets[rules], rules, time.Time{})
	}
	return g.secrets[rules]
}

// issue makes a token whose policy is named after its secret, and returns its accessor.
func (g *guarded) issue(secret, rules string, expires time.Time) string {
	g.t.Helper()
	parsed, err := aclspec.Parse("rules", []byte(rules))
	require.NoError(g.t, err)
	require.NoError(g.t, g.server.ApplyPolicy(g.t.Context(), model.Policy{Name: secret, Source: rules, Rules: parsed}))
	token, err := g.server.CreateToken(g.t.Context(), model.Token{
		Digest: access.Digest(secret), Policies: []string{secret}, Created: time.Now().Add(-time.Hour), Expires: expires,
	})
	require.NoError(g.t, err)
	return token.Accessor
}

func (g *guarded) as(secret, method, path, body string) response {
	g.t.Helper()
	return g.send(method, path, body, "X-Nomad-Token", secret)
}

func (g *guarded) must(secret, method, path, body string) string {
	g.t.Helper()
	reply := g.as(secret, method, path, body)
	require.Equal(g.t, 200, reply.status, "%s %s: %s", method, path, reply.body)
	return reply.body
}

func (g *guarded) denied(words, secret, method, path, body string) {
	g.t.Helper()
	reply := g.as(secret, method, path, body)
	require.Equal(g.t, 403, reply.status, "%s %s: %s", method, path, reply.body)
	require.Regexp(g.t, "^Permission denied: ", reply.body)
	require.Contains(g.t, reply.body, words)
}

func (*idleNode) Files(context.Context, wire.FilesRequest) ([]wire.FileInfo, error) {
	return []wire.FileInfo{{Name: "file"}}, nil
}

// ReadFile follows a file for as long as it is let.
func (*idleNode) ReadFile(ctx context.Context, request wire.ReadRequest, emit func(wire.FileChunk) error) error {
	if err := emit(wire.FileChunk{Data: []byte("text")}); err != nil || !request.Follow {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}

func (*idleNode) Trace(context.Context, model.Traced) ([]model.Exchange, error) { return nil, nil }
