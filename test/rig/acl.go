package rig

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
)

// ACLs is the configuration that turns them on.
const ACLs = "acl { enabled = true }\n"

// Bootstrap gives the agent's API client a management token, and returns its secret.
func (a *Agent) Bootstrap() string {
	a.T.Helper()
	token, _, err := a.API.ACLTokens().Bootstrap(nil)
	require.NoError(a.T, err)
	a.API.SetSecretID(token.SecretID)
	return token.SecretID
}

// Token makes a policy and a token of that name, and returns the token's secret.
func (a *Agent) Token(name, rules string) string {
	a.T.Helper()
	_, err := a.API.ACLPolicies().Upsert(&api.ACLPolicy{Name: name, Rules: rules}, nil)
	require.NoError(a.T, err)
	token, _, err := a.API.ACLTokens().Create(&api.ACLToken{Name: name, Type: "client", Policies: []string{name}}, nil)
	require.NoError(a.T, err)
	return token.SecretID
}

// Beside starts the node "beta", without a server, on the same machine as this agent.
func (a *Agent) Beside(t *testing.T) *Agent {
	t.Helper()
	config := fmt.Sprintf("name = \"beta\"\nports { http = 4656 }\nclient { enabled = true, join_token_file = %q, servers = [\"127.0.0.1:4647\"] }\n",
		filepath.Join(a.DataDir, "server", "join-token"))
	return New(t, "-config", File(t, "agent.hcl", config)).At("http://127.0.0.1:4656").Start()
}
