package trust

import (
	"context"
	"crypto/subtle"
	"regexp"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

var nodeIDPattern = regexp.MustCompile(`^[0-9A-Za-z-]{1,64}$`)

// CheckSecret refuses all but the secret of the cluster's token.
func (a *Authority) CheckSecret(secret string) error {
	if subtle.ConstantTimeCompare([]byte(secret), []byte(a.record.Secret)) != 1 {
		return problem.New(problem.Untrusted, "the join token is wrong: it names this cluster, but has another secret").Fix(CopyToken)
	}
	return nil
}

// Certify issues a certificate to a node that proves the key with which it joined. A
// node that the cluster does not know needs the secret, and is bound to its key first.
func (k *Keeper) Certify(ctx context.Context, store Store, peer Peer, id model.NodeID, secret string) (Chain, error) {
	if peer.Key == nil || !nodeIDPattern.MatchString(string(id)) {
		return nil, problem.New(problem.Untrusted, "a node must show a key and a valid ID")
	}
	authority := k.Authority()
	if state, _ := store.Watch(); !peer.Holds(state, id) {
		if err := store.Sync(ctx); err != nil {
			return nil, err
		}
		if _, err := store.Update(ctx, func(d *model.Draft) error { return bind(d, authority, peer, id, secret) }); err != nil {
			return nil, err
		}
	}
	return authority.IssueNode(id, peer.Key, time.Now(), k.ttl)
}

func bind(d *model.Draft, a *Authority, peer Peer, id model.NodeID, secret string) error {
	switch {
	case peer.Holds(d.State, id):
		return nil
	case d.Recovery() != nil && peer.Node == id && peer.cluster == a.Cluster():
		// The node joined after the snapshot was taken, and may hold volumes.
	case secret == "":
		return problem.New(problem.Untrusted, "the cluster does not know node %s by this key, as after `berth node purge`, so it must join again", id).Fix(CopyToken)
	default:
		if err := a.CheckSecret(secret); err != nil {
			return err
		}
	}
	if d.Identity(id) != nil {
		return problem.New(problem.Untrusted, "node %s joined with another key, and the join token cannot take its place", id).
			Fix("Give this agent an empty data directory or, if it is that node and has lost its key, run `berth node purge %s`.", id)
	}
	d.Put(&model.Identity{Node: id, Key: string(peer.keyPrint)})
	return nil
}

// Holds reports whether the peer has the key to which the node's ID is bound.
func (p Peer) Holds(state model.State, id model.NodeID) bool {
	identity := state.Identity(id)
	return identity != nil && p.Key != nil && identity.Key == string(p.keyPrint)
}
