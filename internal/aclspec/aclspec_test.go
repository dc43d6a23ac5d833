package aclspec_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/aclspec"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
)

// spellings all say the same.
var spellings = []string{`
# The team's own.
namespace "team-*" {
  policy       = "read"
  capabilities = ["submit-job",]
  variables {
    path "app/*" { capabilities = ["read"] }
    path "app/key" { capabilities = ["deny"] }
  }
}
namespace { policy = "deny" }
host_volume "certs" { policy = "write" }
node { policy = "write" }
quota { policy = "read" }`,
	`{"namespace": {"team-*": {"policy": "read", "capabilities": ["submit-job"],
  "variables": {"path": {"app/*": {"capabilities": ["read"]}, "app/key": {"capabilities": ["deny"]}}}}, "default": {"policy": "deny"}},
  "host_volume": {"certs": {"policy": "write"}}, "node": {"policy": "write"}, "agent": null, "quota": {"policy": "read"}}`,
	`{"namespace": [{"team-*": [{"policy": "read", "capabilities": ["submit-job"],
  "variables": [{"path": [{"app/*": [{"capabilities": ["read"]}]}, {"app/key": [{"capabilities": ["deny"]}]}]}]}]}, {"policy": "deny"}],
  "host_volume": [{"certs": [{"policy": "write"}]}], "node": [{"policy": "write"}], "quota": [{"policy": "read"}]}`,
}

var mistakes = map[string]string{
	``:                                       "p:1:1: the policy has no rule",
	`[]`:                                     "invalid syntax",
	`namespaces "a" { policy = "read" }`:     `p:1:1: unknown block "namespaces"; did you mean "namespace"?`,
	`namespace "a" { polcy = "deny" }`:       `p:1:17: unknown key "polcy"; did you mean "policy"?`,
	`namespace "a" { policy = "admin" }`:     `unknown policy "admin"; use "deny", "read", "scale" or "write"`,
	`namespace "a" { policy = ["deny"] }`:    "policy must be one word",
	`namespace "a" { capabilities = [1] }`:   "a list of words",
	`namespace "a" { capabilities = ["x"] }`: `p:1:33: unknown capability "x"`,
	`namespace "a" {}`:                       "this namespace block is empty",
	`namespace "a b" { policy = "deny" }`:    `no namespace can be called "a b"`,
	`namespace = "a"`:                        "namespace must be a block",
	`{"namespace": {"a": []}}`:               "this namespace has no block",
	`host_volume { policy = "read" }`:        "host_volume needs a name",
	`node "a" { policy = "read" }`:           `unknown key "a"`,
	`path "a" { capabilities = ["read"] }`:   `unknown block "path"`,

	`node { policy = "deny", policy = "write" }`:                            "policy is set twice",
	`namespace "a" { variables { path "/a" { capabilities = ["deny"] } } }`: `no path can be called "/a"`,
	`namespace "a" { variables { path "a" { policy = "deny" } } }`:          `unknown key "policy"`,

	"#" + strings.Repeat("x", aclspec.MaxBytes):                        "larger than 64 KiB",
	strings.Repeat("node { policy = \"read\" }\n", aclspec.MaxRules+1): "more than 512 rules",
	strings.Repeat("a {", 101) + strings.Repeat("}", 101):              "nested too deeply",
}

func grant(t *testing.T, sources ...string) (g access.Grant) {
	t.Helper()
	for _, source := range sources {
		rules, err := aclspec.Parse("p", []byte(source))
		require.NoError(t, err)
		g.Rules = append(g.Rules, rules...)
	}
	return g
}

func variable(namespace, path string, right model.Right) access.Need {
	return access.OnVariable(model.VariableKey{Namespace: namespace, Path: path}, right)
}

func TestEverySpellingMeansTheSame(t *testing.T) {
	g := grant(t, spellings[0])
	for _, other := range append(spellings[1:], "\uFEFF"+strings.ReplaceAll(spellings[0], "\n", "\r\n")) {
		assert.Equal(t, g, grant(t, other))
	}
	for need, allowed := range map[access.Need]bool{
		access.In("team-a", access.SubmitJob):                                  true,
		access.In("team-a", access.ReadVolume):                                 true,
		access.In("team-a", access.ReadLogs):                                   false,
		access.In("team", access.ReadJob):                                      false,
		access.In("default", access.ReadJob):                                   false,
		variable("team-a", "app/a/b", access.List):                             true,
		variable("team-a", "app/a/b", access.Write):                            false,
		variable("team-a", "app/key", access.Read):                             false,
		variable("team-a", "app", access.Read):                                 false,
		variable("other", "app/a", access.Read):                                false,
		access.Over(access.Node, access.Read):                                  true,
		access.Over(access.Agent, access.Read):                                 false,
		{Scope: access.HostVolume, Name: "certs", Right: access.MountReadOnly}: true,
	} {
		assert.Equal(t, allowed, g.Allows(need), need.String())
	}
}

func TestTheClosestRulesDecide(t *testing.T) {
	rule := func(pattern, policy string) string {
		return fmt.Sprintf("namespace %q { policy = %q }", pattern, policy)
	}
	policies := []string{
		rule("*", "write"), rule("prod*", "deny"), rule("prod", "read"), rule("prod-*-web", "write"),
		rule("both", "write"), rule("both", "deny"), rule("sum", "read"), rule("sum", "scale"), rule("tie*", "write"), rule("*tie", "deny"),
	}
	for range 2 {
		g := grant(t, policies...)
		for namespace, want := range map[string][3]bool{
			"dev": {true, true, true}, "prod": {true, false, false}, "prod-a": {}, "prod-a-web": {true, true, true}, "prod-web": {},
			"both": {}, "sum": {true, true, false}, "tie-tie": {},
		} {
			has := func(right model.Right) bool { return g.Allows(access.In(namespace, right)) }
			assert.Equal(t, want, [3]bool{has(access.ReadJob), has(access.ScaleJob), has(access.SubmitJob)}, namespace)
		}
		slices.Reverse(policies)
	}
}

func TestWriteGivesNoRightThatAmountsToRoot(t *testing.T) {
	write := grant(t, `namespace "*" { policy = "write" }`, `node { policy = "write" }`, `operator { policy = "write" }`, `plugin { policy = "write" }`)
	named := grant(t, `node { capabilities = ["fence"] }`, `operator { capabilities = ["snapshot-save"] }`, `namespace "a" {
		capabilities = ["run-privileged", "mount-host", "csi-register-plugin", "alloc-node-exec"]
		variables { path "*" { capabilities = ["read"] } }
	}`)
	for _, need := range []access.Need{
		access.In("a", access.RunPrivileged), access.In("a", access.MountHost), access.In("a", access.RegisterPlugin), access.In("a", access.AllocNodeExec),
		access.Over(access.Node, access.Fence), access.Over(access.Operator, access.SaveSnapshot), variable("a", "b", access.Read),
	} {
		assert.False(t, write.Allows(need), need.String())
		assert.True(t, named.Allows(need), need.String())
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for source, want := range mistakes {
		_, err := aclspec.Parse("p", []byte(source))
		assert.ErrorContains(t, err, want, "%.100s", source)
	}
}

// FuzzParse holds the parser to a coded refusal, or to rules that survive being stored.
func FuzzParse(f *testing.F) {
	for _, source := range spellings {
		f.Add([]byte(source))
	}
	for source := range mistakes {
		if len(source) < 1000 { // Long inputs slow the fuzzer down.
			f.Add([]byte(source))
		}
	}
	f.Fuzz(func(t *testing.T, source []byte) {
		rules, err := aclspec.Parse("p", source)
		if err != nil {
			require.True(t, problem.Is(err, problem.Invalid), "%v", err)
			require.Empty(t, rules)
			return
		}
		require.NotEmpty(t, rules)
		require.LessOrEqual(t, len(rules), aclspec.MaxRules)
		encoded, err := json.Marshal(rules)
		require.NoError(t, err)
		var stored []model.Rule
		require.NoError(t, json.Unmarshal(encoded, &stored))
		require.Equal(t, rules, stored)
	})
}
