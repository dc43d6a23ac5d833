package trust

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/durable"
	"github.com/berth-project/berth/internal/problem"
)

func authority(t *testing.T) *Authority {
	a, err := NewAuthority()
	require.NoError(t, err)
	return a
}

func TestATokenSurvivesEditorsAndIsNeverQuoted(t *testing.T) {
	token, path := authority(t).Token(), filepath.Join(t.TempDir(), "token")
	line := strings.TrimSpace(token.Text())
	require.Len(t, line, 136)
	require.NotContains(t, fmt.Sprint(token), token.Secret)
	for text, good := range map[string]bool{
		line: true, line + "\r\n": true, "\ufeff" + line + " \t\n\n": true,
		"": false, line[1:]: false, line[:135]: false, line + "\n" + line: false,
	} {
		require.NoError(t, durable.WriteFile(path, []byte(text)))
		read, err := ReadToken(path)
		if good {
			require.NoError(t, err)
			require.Equal(t, token, read)
		} else {
			require.True(t, problem.Is(err, problem.Untrusted))
			require.NotContains(t, err.Error(), token.Secret[:20])
		}
	}
}

func TestOnlyTheClustersServersAreBelieved(t *testing.T) {
	ours, theirs := authority(t), authority(t)
	key, _, err := newKey()
	require.NoError(t, err)
	verify := func(chain Chain, err error) error {
		require.NoError(t, err)
		shown, err := x509.ParseCertificates(append(chain[0], chain[1]...))
		require.NoError(t, err)
		return verifyServer(ours.Cluster(), shown)
	}
	now := time.Now()
	for _, skew := range []time.Duration{0, Skew - time.Minute, time.Minute - Skew} {
		require.NoError(t, verify(ours.IssueServer(key.Public(), now.Add(skew), time.Minute)))
	}
	for _, skew := range []time.Duration{2 * Skew, -2 * Skew} {
		require.ErrorContains(t, verify(ours.IssueServer(key.Public(), now.Add(skew), time.Minute)), "clocks")
	}
	require.ErrorContains(t, verify(ours.IssueNode(ServerName, key.Public(), now, time.Hour)), "no Berth server")
	chain, err := theirs.IssueServer(key.Public(), now, time.Hour)
	require.ErrorAs(t, verify(chain, err), new(*ForeignError))
	require.ErrorAs(t, verify(Chain{chain[0], ours.certificate.Raw}, nil), new(x509.UnknownAuthorityError))
}

func TestFilesArePrivateAndDamageIsLeftAsItIs(t *testing.T) {
	a, dir := authority(t), t.TempDir()
	files := ServerFiles(dir)
	keeper, err := NewKeeper(files, a, time.Hour)
	require.NoError(t, err)
	require.NoError(t, keeper.Adopt(a))
	node, err := OpenCredentials(dir)
	require.NoError(t, err)
	chain, err := a.IssueNode("n1", node.key.Public(), time.Now(), time.Hour)
	require.NoError(t, err)
	require.NoError(t, node.Accept(chain))
	openNode := func() error { _, err := OpenCredentials(dir); return err }
	for path, open := range map[string]func() error{
		files.Authority:                   func() error { _, err := files.ReadAuthority(); return err },
		files.Key:                         func() error { _, err := NewKeeper(files, a, time.Hour); return err },
		files.Token:                       func() error { _, err := ReadToken(files.Token); return err },
		filepath.Join(dir, nodeKeyFile):   openNode,
		filepath.Join(dir, nodeChainFile): openNode,
	} {
		require.NoError(t, open())
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), info.Mode())
		whole, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, durable.WriteFile(path, whole[:len(whole)/2]))
		require.ErrorContains(t, open(), path)
		left, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, whole[:len(whole)/2], left)
		require.NoError(t, durable.WriteFile(path, whole))
	}
}

func TestARenewalThatCannotBeSavedIsStillUsed(t *testing.T) {
	a, dir := authority(t), t.TempDir()
	node, err := OpenCredentials(dir)
	require.NoError(t, err)
	accept := func(writable bool) bool {
		if !writable {
			require.NoError(t, os.Mkdir(filepath.Join(dir, nodeChainFile+".new"), 0o700))
		}
		chain, err := a.IssueNode("n1", node.key.Public(), time.Now(), time.Hour)
		require.NoError(t, err)
		before := node.Certificate()
		require.Equal(t, writable, node.Accept(chain) == nil)
		return node.Certificate() != before
	}
	require.False(t, accept(false), "a node must remember which cluster it has joined")
	require.True(t, accept(true))
	require.True(t, accept(false))
}
