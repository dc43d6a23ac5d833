package daemon

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire/rpc"
	"github.com/berth-project/berth/internal/wire/trust"
)

const joinPause = 250 * time.Millisecond

// checkNodeToken refuses a token that cannot work, before the node touches its directory.
func (a *agent) checkNodeToken() error {
	joined, err := trust.NodeCluster(a.dir.nodeTrust())
	if err != nil {
		return err
	}
	if joined == "" {
		_, err := trust.ReadToken(a.config.Client.Join.TokenFile)
		return err
	}
	return a.checkSpareToken(a.config.Client.Join.TokenFile, joined)
}

// checkSpareToken looks at the token of an agent that has joined, and so needs none.
func (a *agent) checkSpareToken(path string, joined trust.Fingerprint) error {
	token, err := trust.ReadToken(path)
	if err != nil {
		a.log.Debug("going on without the join token", "error", err)
	} else if token.Cluster != joined {
		return problem.New(problem.Untrusted, "the data directory %s belongs to another cluster (%s) than the join token in %s (%s)",
			a.dir.path, joined.Short(), path, token.Cluster.Short()).
			Fix("To stay in its cluster, remove join_token_file. To join the token's, give the agent an empty data directory.")
	}
	return nil
}

// checkOwnNode keeps a node of one cluster from following its server into another, which
// would stop its tasks. The cluster is empty if it is about to be founded.
func (a *agent) checkOwnNode(cluster trust.Fingerprint) error {
	if !a.config.Client.Enabled {
		return nil
	}
	joined, err := trust.NodeCluster(a.dir.nodeTrust())
	if err != nil || joined == "" || joined == cluster {
		return err
	}
	if cluster != "" && joined == trust.ServerFiles(a.dir.server()).FormerCluster() {
		return nil
	}
	return problem.New(problem.Untrusted, "the node in %s belongs to another cluster (%s) than this server would", a.dir.path, joined.Short()).
		Fix("Let the server join that cluster, or give the agent an empty data directory. " +
			"To restore that cluster's snapshot here, disable the client until that is done.")
}

// embeddedAuthority is what a server needs before its etcd member can start: the copy
// that it has, a new cluster's, or that of the cluster which it joins. It writes nothing.
func (a *agent) embeddedAuthority(ctx context.Context, files trust.Files) (*trust.Authority, error) {
	join := a.config.Server.Join
	switch {
	case a.dir.hasMember():
		return a.memberAuthority(files)
	case a.config.Server.ForceNewCluster:
		return nil, problem.New(problem.Invalid, "-force-new-cluster needs a server's data, and %s holds none", a.dir.path).
			Fix("Pass it to a server that was a member of the cluster.")
	case join.TokenFile == "":
		// An earlier authority must not vouch for an empty state: its nodes would stop their tasks.
		if err := a.checkOwnNode(""); err != nil {
			return nil, err
		}
		return trust.NewAuthority()
	}
	token, err := trust.ReadToken(join.TokenFile)
	if err != nil {
		return nil, problem.From(err).Fix("%s On the one server that is to found the cluster, leave that key out.", trust.CopyToken)
	}
	if err := a.checkOwnNode(token.Cluster); err != nil {
		return nil, err
	}
	return keepJoining(ctx, a, func() (*trust.Authority, error) { return rpc.FetchAuthority(ctx, join.Servers, token) })
}

func (a *agent) memberAuthority(files trust.Files) (*trust.Authority, error) {
	authority, err := files.ReadAuthority()
	switch tokenFile := a.config.Server.Join.TokenFile; {
	case err != nil:
		return nil, err
	case authority != nil:
		return authority, cmp.Or(a.checkSpareToken(tokenFile, authority.Cluster()), a.checkOwnNode(authority.Cluster()))
	case tokenFile != "":
		return nil, problem.New(problem.Untrusted, "the data directory %s holds a cluster's state, and nothing shows that it is the join token's", a.dir.path).
			Fix("To keep that state, remove join_token_file. To join the token's cluster, give the agent an empty data directory.")
	default:
		// This one serves until the store says which is the cluster's.
		return trust.NewAuthority()
	}
}

// keepJoining repeats a step of joining for as long as the servers are only out of reach.
func keepJoining[T any](ctx context.Context, a *agent, step func() (T, error)) (T, error) {
	for said := ""; ; {
		result, err := step()
		if !problem.Is(err, problem.Unavailable) && !problem.Is(err, problem.NoQuorum) || ctx.Err() != nil {
			return result, err
		}
		if err.Error() != said {
			said = err.Error()
			a.log.Warn("cannot join the cluster yet; trying again", "error", err)
			a.gate.waitFor(problem.New(problem.Unavailable, "this server has not joined its cluster yet: %v", err))
		}
		select {
		case <-time.After(joinPause):
		case <-ctx.Done():
		}
	}
}
