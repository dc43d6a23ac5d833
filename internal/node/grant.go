package node

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

const (
	grantPatience = 2 * time.Second
	// grantKept lets a node that has lost its link still be monitored for a while.
	grantKept = 15 * time.Minute
)

// grants are the leader's latest answers about the tokens that callers have shown this agent.
type grants struct {
	// enforced is as the last assignment had it.
	enforced atomic.Bool

	mu    sync.Mutex
	known map[model.TokenDigest]knownGrant
}

type knownGrant struct {
	access.Grant
	until time.Time
}

// Grant asks the leader what the holder of a secret may do, or says why that is no token.
func (n *Node) Grant(ctx context.Context, digest model.TokenDigest) (access.Grant, *problem.Problem) {
	if !n.config.ACL && !n.grants.enforced.Load() {
		return access.Grant{All: true}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, grantPatience)
	defer cancel()
	var found wire.Found
	var err error
	if link, _ := n.uplink.current(); link != nil {
		found, err = link.Lookup(ctx, wire.Query{Subject: wire.Bearer, Name: string(digest)})
	}
	return n.grants.settle(digest, found.Grant, err, time.Now())
}

// settle goes by the leader's answer or, if there is none, by a recent one.
func (g *grants) settle(digest model.TokenDigest, answer *access.Grant, err error, now time.Time) (access.Grant, *problem.Problem) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.known == nil {
		g.known = map[model.TokenDigest]knownGrant{}
	}
	maps.DeleteFunc(g.known, func(_ model.TokenDigest, k knownGrant) bool {
		return now.After(k.until) || k.Token != nil && k.Token.Expired(now)
	})
	last, known := g.known[digest]
	switch {
	case problem.Is(err, problem.Denied):
		delete(g.known, digest)
		return access.Grant{}, problem.From(err)
	case answer != nil:
		if answer.Token != nil || digest == "" { // With ACLs off at the servers, any text gets an answer.
			g.known[digest] = knownGrant{*answer, now.Add(grantKept)}
		}
		return *answer, nil
	case known:
		return last.Grant, nil
	default:
		return access.Grant{}, problem.New(problem.Unavailable, "this agent cannot check a token while it has no link to the servers")
	}
}
