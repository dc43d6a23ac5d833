package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
)

// The bounds of a token's life, unless the configuration has others.
const (
	defaultShortestToken = time.Minute
	defaultLongestToken  = 24 * time.Hour
)

// ACL is a server's part in access control.
type ACL struct {
	// Enabled turns ACLs on for the whole cluster.
	Enabled bool
	// ShortestToken and LongestToken bound the life of a token that expires. Zero is the default.
	ShortestToken, LongestToken time.Duration
	// ResetFile is where an operator proves to be root on this machine, to bootstrap again.
	ResetFile string
}

// SetACL must come before the first request.
func (s *Server) SetACL(acl ACL) { s.acl.Store(&acl) }

func (s *Server) ownACL() (acl ACL) {
	if set := s.acl.Load(); set != nil {
		acl = *set
	}
	acl.ShortestToken, acl.LongestToken = cmp.Or(acl.ShortestToken, defaultShortestToken), cmp.Or(acl.LongestToken, defaultLongestToken)
	return acl
}

// Enforces reports whether requests need rights.
func (s *Server) Enforces(state model.State) bool {
	return s.ownACL().Enabled || state.Access().Enforced
}

// Grant returns what the holder of a secret may do, or says why that is no token.
func (s *Server) Grant(state model.State, digest model.TokenDigest) (access.Grant, *problem.Problem) {
	if !s.Enforces(state) {
		return access.Grant{All: true}, nil
	}
	return access.Of(state, digest, time.Now())
}

// Enforce turns ACLs on or off for the cluster.
func (s *Server) Enforce(ctx context.Context, on bool) error {
	return s.administer(ctx, func(draft *model.Draft) *problem.Problem { access.Enforce(draft, on); return nil })
}

// KeepEnforcing turns ACLs on for the cluster until ctx ends: again after a restore, or after another server has turned them off.
func (s *Server) KeepEnforcing(ctx context.Context) {
	for {
		if _, err := s.Until(ctx, func(state model.State) bool { return !state.Access().Enforced }); err != nil || ctx.Err() != nil {
			return
		}
		if err := s.Enforce(ctx, true); err != nil {
			s.trouble(ctx, "cannot turn ACLs on for the other servers", err)
		}
	}
}

// administer is decide for what must work during a recovery too, since ending that takes a token.
func (s *Server) administer(ctx context.Context, decision func(*model.Draft) *problem.Problem) error {
	_, err := s.store.Update(ctx, func(draft *model.Draft) error {
		if why := decision(draft); why != nil {
			return why
		}
		return nil
	})
	return err
}

// Bootstrap makes a management token with the secret, for a caller who has none.
func (s *Server) Bootstrap(ctx context.Context, secret string) (*model.Token, error) {
	reset, err := s.resetIndex()
	if err != nil {
		return nil, err
	}
	token := &model.Token{Accessor: uuid.NewString(), Digest: access.Digest(secret), Name: "Bootstrap Token", Management: true, Global: true, Created: time.Now()}
	if err := s.administer(ctx, func(draft *model.Draft) *problem.Problem { return access.Bootstrap(draft, token, reset) }); err != nil {
		return nil, err
	}
	s.log.Warn("bootstrapped ACLs", "accessor", token.Accessor, "reset", reset != 0)
	if reset != 0 {
		// Its index is used up, but a restore could bring that back.
		if err := os.Remove(s.ownACL().ResetFile); err != nil {
			s.log.Warn("cannot remove the reset file; remove it by hand", "error", err)
		}
	}
	return s.storedToken(token), nil
}

// resetIndex is zero without a file that holds one.
func (s *Server) resetIndex() (int, error) {
	text, err := os.ReadFile(s.ownACL().ResetFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("read the reset index: %w", err)
	}
	index, _ := strconv.Atoi(strings.TrimSpace(string(text))) // The refusal says what the file must hold.
	return index, nil
}

// CreateToken stores the token under a new accessor.
func (s *Server) CreateToken(ctx context.Context, token model.Token) (*model.Token, error) {
	token.Accessor = uuid.NewString()
	acl := s.ownACL()
	if life := token.Expires.Sub(token.Created); !token.Expires.IsZero() && (life < acl.ShortestToken || life > acl.LongestToken) {
		return nil, problem.New(problem.Invalid, "a token that expires must last from %s to %s", acl.ShortestToken, acl.LongestToken).
			Fix("The servers' acl.token_min_expiration_ttl and acl.token_max_expiration_ttl set that.")
	}
	if err := s.administer(ctx, func(draft *model.Draft) *problem.Problem { return access.CreateToken(draft, &token) }); err != nil {
		return nil, err
	}
	return s.storedToken(&token), nil
}

// UpdateToken changes a token's name, type and policies.
func (s *Server) UpdateToken(ctx context.Context, token model.Token) (*model.Token, error) {
	if err := s.administer(ctx, func(draft *model.Draft) *problem.Problem { return access.UpdateToken(draft, token) }); err != nil {
		return nil, err
	}
	return s.storedToken(&token), nil
}

func (s *Server) storedToken(written *model.Token) *model.Token {
	return cmp.Or(s.State().Token(written.Accessor), written)
}

// DeleteToken revokes a token.
func (s *Server) DeleteToken(ctx context.Context, accessor string) error {
	return s.administer(ctx, func(draft *model.Draft) *problem.Problem { return access.DeleteToken(draft, accessor) })
}

// ApplyPolicy makes or replaces a policy.
func (s *Server) ApplyPolicy(ctx context.Context, p model.Policy) error {
	return s.administer(ctx, func(draft *model.Draft) *problem.Problem { return access.ApplyPolicy(draft, p) })
}

// DeletePolicy removes a policy.
func (s *Server) DeletePolicy(ctx context.Context, name string) error {
	return s.administer(ctx, func(draft *model.Draft) *problem.Problem { return access.DeletePolicy(draft, name) })
}
