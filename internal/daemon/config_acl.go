package daemon

import (
	"context"
	"path/filepath"
	"time"

	"github.com/berth-project/berth/internal/server"
)

// ACLConfig is the acl block.
type ACLConfig struct {
	// Disabled is `enabled = false`, spelt out. With neither, a server does as its cluster does.
	Enabled, Disabled bool
	// ShortestToken and LongestToken are zero for their defaults.
	ShortestToken, LongestToken time.Duration
}

func (r *configReader) aclKeys() configRule {
	c := &r.config.ACL
	return r.block(configRules{
		"enabled": func(s setting) {
			r.flag(&c.Enabled)(s)
			c.Disabled = !c.Enabled
		},
		"token_min_expiration_ttl": r.duration(&c.ShortestToken, time.Second),
		"token_max_expiration_ttl": r.duration(&c.LongestToken, time.Second),
	}, "policy_ttl replication_token role_ttl token_ttl")
}

// applyACL turns ACLs off only when told to, so that a forgotten block opens nothing.
func (a *agent) applyACL(ctx context.Context) {
	c := a.config.ACL
	a.server.SetACL(server.ACL{
		Enabled: c.Enabled, ShortestToken: c.ShortestToken, LongestToken: c.LongestToken, ResetFile: filepath.Join(a.dir.server(), "acl-bootstrap-reset"),
	})
	switch {
	case c.Enabled:
		a.start(a.server.KeepEnforcing)
	case !a.server.State().Access().Enforced:
	case !c.Disabled:
		a.log.Warn("ACLs stay on, since the cluster has them; to turn them off, set `acl { enabled = false }` on every server")
	default:
		a.log.Warn("turning ACLs off for the cluster, unless another server has them enabled")
		if err := a.server.Enforce(ctx, false); err != nil {
			a.log.Error("ACLs stay on", "error", err)
		}
	}
}
