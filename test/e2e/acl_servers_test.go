package e2e

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

func TestOneServersACLsHoldOnAll(t *testing.T) {
	if !enter(t) {
		return
	}
	s1 := newNeighbour(t, 1, founding+rig.ACLs).start()
	root := s1.Bootstrap()
	s2 := s1.joiner(2).start() // It has no acl block.
	s2.API.SetSecretID(root)
	list := func(on *neighbour, secret string, stale bool) error {
		_, _, err := on.API.Jobs().List(&api.QueryOptions{AuthToken: secret, AllowStale: stale})
		return err
	}
	require.ErrorContains(t, list(s2, "guess", false), "ACL token not found")
	_, _, err := s2.API.ACLTokens().Bootstrap(nil)
	require.ErrorContains(t, err, "already done")

	secret := s1.Token("team", teamPolicy)
	require.NoError(t, list(s2, secret, false), "a token counts at once")
	own, _, err := s2.API.ACLTokens().Self(&api.QueryOptions{AuthToken: secret})
	require.NoError(t, err)
	_, err = s1.API.ACLTokens().Delete(own.AccessorID, nil)
	require.NoError(t, err)
	require.ErrorContains(t, list(s2, secret, false), "ACL token not found", "so does its revocation")

	s1.Kill()
	require.ErrorContains(t, list(s2, secret, true), "ACL token not found", "without a quorum")
	require.NoError(t, list(s2, root, true))
}
