package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

func (n *neighbour) keyring() string { return filepath.Join(n.DataDir, "server", "keyring") }

// keys lists the states of the keys, newest first.
func (n *neighbour) keys() (states []api.RootKeyState) {
	for _, key := range rig.Get[[]api.RootKeyMeta](n.Agent, "/v1/operator/keyring/keys") {
		states = append(states, key.State)
	}
	return states
}

// takeKeys copies a keyring into the server's, as from a backup.
func (n *neighbour) takeKeys(from string) { tool(n.T, "cp", "-a", from+"/.", n.keyring()) }

func (n *neighbour) password() string {
	return rig.Get[api.Variable](n.Agent, "/v1/var/login").Items["password"]
}

func TestKeysAreRotatedBackedUpAndMissed(t *testing.T) {
	if !enter(t) {
		return
	}
	s1, s2, s3 := threeServers(t)
	s1.Berth("var", "put", "login", "password="+oldVariable)
	variable, early := rig.Get[api.Variable](s1.Agent, "/v1/var/login"), saveSnapshot(s1.Agent)
	require.Contains(t, s2.Berth("operator", "root", "keyring", "rotate"), "Back up server/keyring")
	require.Regexp(t, `\n\w{8} +active .*\n\w{8} +inactive `, s3.Berth("operator", "root", "keyring", "list"))
	require.Equal(t, variable, rig.Get[api.Variable](s3.Agent, "/v1/var/login"))
	s3.Berth("var", "put", "-check-index", fmt.Sprint(variable.ModifyIndex), "login", "password=changed")

	// No key is used that a server lacks, and one that has lost its keys gets them from the others.
	s3.Kill()
	require.Contains(t, s1.Refused("", "operator", "root", "keyring", "rotate"), "server a3 does not answer")
	require.NoError(t, os.RemoveAll(s3.keyring()))
	s3.Start()
	require.Equal(t, "changed", s3.password())
	backup := sandbox.Dir(t)
	tool(t, "cp", "-a", s3.keyring()+"/.", backup)
	require.Len(t, filesIn(t, backup), 2)
	late := filepath.Join(sandbox.Dir(t), "late.snap")
	require.Regexp(t, `cannot be restored without server/keyring/[-\w]{36}\.key`, s3.Berth("operator", "snapshot", "save", late))
	for _, s := range []*neighbour{s1, s2, s3} {
		s.Kill()
	}

	heir := newNeighbour(t, 4, founding).start()
	token := textOf(t, heir.token())
	require.Regexp(t, `the snapshot is encrypted, and on server a4 the key \S+ is not in `+heir.keyring()+`.*nothing was changed`,
		heir.Refused("", "operator", "snapshot", "restore", late))
	require.Equal(t, token, textOf(t, heir.token()))
	require.Empty(t, heir.jobs())
	heir.takeKeys(backup)
	for _, restored := range []struct{ snapshot, password string }{{early, oldVariable}, {late, "changed"}} {
		heir.Berth("operator", "snapshot", "restore", restored.snapshot)
		require.Equal(t, restored.password, heir.password())
	}

	// The keys that it has now are another cluster's.
	heir.Stop()
	require.NoError(t, os.Rename(heir.keyring(), heir.keyring()+".aside"))
	heir.takeKeys(backup)
	require.Regexp(t, `the state is encrypted, and the key \S+ is not in `+heir.keyring(), heir.refusal())
	require.Len(t, filesIn(t, heir.keyring()), 2)
	heir.takeKeys(heir.keyring() + ".aside")
	require.Equal(t, "changed", heir.start().password())
}

func TestAnExternalEtcdHoldsNoSecretAndNoKey(t *testing.T) {
	if !enter(t, "etcd") {
		return
	}
	const endpoint = "http://127.0.0.1:2379"
	data := sandbox.Dir(t)
	etcd := exec.CommandContext(t.Context(), "etcd", "--data-dir", data+"/etcd", "--listen-client-urls", endpoint, "--advertise-client-urls", endpoint)
	require.NoError(t, etcd.Start())
	t.Cleanup(func() { _ = etcd.Wait() })
	block := founding + fmt.Sprintf("server { etcd { endpoints = [%q] } }", endpoint)
	s1 := newNeighbour(t, 1, block).start()
	s1.Berth("var", "put", "login", "password="+oldVariable)

	// A newcomer waits for a server that has the key, and needs no setting to get it.
	s1.Stop()
	s2 := newNeighbour(t, 2, block)
	s2.Launch()
	rig.Eventually(t, "it says what it waits for", func() bool {
		return len(filesWith(t, filepath.Dir(s2.DataDir), "the other servers have not given it")) > 0
	})
	s1.Start()
	s2.Ready()
	s2.Berth("operator", "root", "keyring", "rotate")
	s1.Kill()
	require.Equal(t, oldVariable, s2.password())

	hidden := []string{oldVariable, textOf(t, s1.token())[72:136]}
	for _, text := range filesIn(t, s2.keyring()) {
		hidden = append(hidden, text[48:112])
	}
	require.Len(t, hidden, 4)
	require.Empty(t, filesWith(t, data, hidden...))
	require.NotEmpty(t, filesWith(t, data, "variable/default/login"))
}
