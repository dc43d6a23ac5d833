package access

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const (
	longestText  = 256
	mostPolicies = 64
	// expiredKept is how long a token's holder is still told that it has expired.
	expiredKept = time.Hour
)

// Enforce turns ACLs on or off for the cluster. Tokens and policies stay.
func Enforce(draft *model.Draft, on bool) {
	if now := *draft.Access(); now.Enforced != on {
		now.Enforced = on
		draft.Put(&now)
	}
}

// Bootstrap stores the first management token. A further one needs the reset index, which it uses up.
func Bootstrap(draft *model.Draft, token *model.Token, reset int) *problem.Problem {
	now := *draft.Access()
	if now.Bootstraps > 0 && reset != now.Bootstraps {
		return problem.New(problem.Invalid, "ACL bootstrap already done (reset index: %d)", now.Bootstraps).
			Fix("If every management token is lost, write that index to <data_dir>/server/acl-bootstrap-reset on this server, and bootstrap again.")
	}
	now.Enforced, now.Bootstraps = true, now.Bootstraps+1
	draft.Put(&now)
	return CreateToken(draft, token)
}

// CreateToken stores a new token, and forgets some that have long expired.
func CreateToken(draft *model.Draft, token *model.Token) *problem.Problem {
	if why := checkToken(token); why != nil {
		return why
	}
	if draft.TokenWith(token.Digest) != nil {
		return problem.New(problem.Conflict, "another token has that secret")
	}
	for old := range draft.Tokens() {
		if old.Expired(token.Created.Add(-expiredKept)) && !draft.Full() {
			draft.Delete(old)
		}
	}
	draft.Put(token)
	return nil
}

// UpdateToken gives a stored token the name, the type and the policies. Its secret and its expiry never change.
func UpdateToken(draft *model.Draft, wanted model.Token) *problem.Problem {
	stored := draft.Token(wanted.Accessor)
	switch {
	case stored == nil:
		return NoToken()
	case cmp.Or(wanted.Digest, stored.Digest) != stored.Digest:
		return problem.New(problem.Invalid, "a token's secret cannot change").Fix("Create another token.")
	case !wanted.Expires.IsZero() && !wanted.Expires.Equal(stored.Expires):
		return problem.New(problem.Invalid, "a token's expiry cannot change").Fix("Create another token.")
	}
	next := *stored
	next.Name, next.Management, next.Policies = wanted.Name, wanted.Management, wanted.Policies
	draft.Put(&next)
	return checkToken(&next)
}

// DeleteToken revokes a token.
func DeleteToken(draft *model.Draft, accessor string) *problem.Problem {
	token := draft.Token(accessor)
	if token == nil {
		return NoToken()
	}
	draft.Delete(token)
	return nil
}

// NoToken does not quote the accessor, which by mistake may be a secret.
func NoToken() *problem.Problem {
	return problem.New(problem.NotFound, "ACL token not found: none has that accessor ID")
}

func checkToken(t *model.Token) *problem.Problem {
	switch {
	case len(t.Name) > longestText:
		return problem.New(problem.Invalid, "a token's name has at most %d bytes", longestText)
	case t.Management && len(t.Policies) > 0:
		return problem.New(problem.Invalid, "a management token has every right, and takes no policies")
	case !t.Management && (len(t.Policies) == 0 || len(t.Policies) > mostPolicies):
		return problem.New(problem.Invalid, "a client token needs from 1 to %d policies", mostPolicies)
	}
	for _, name := range t.Policies {
		if why := model.CheckName("policy", name); why != nil {
			return why
		}
	}
	return nil
}

// ApplyPolicy makes the policy, or replaces it.
func ApplyPolicy(draft *model.Draft, p model.Policy) *problem.Problem {
	if why := model.CheckName("policy", p.Name); why != nil {
		return why
	}
	switch b := p.Binding; {
	case len(p.Description) > longestText:
		return problem.New(problem.Invalid, "a policy's description has at most %d bytes", longestText)
	case b == nil:
	case b.Namespace == "" || b.Job == "" && b.Group != "" || b.Group == "" && b.Task != "":
		return problem.New(problem.Invalid, "to bind a policy to a task, name its group; to a group, its job; and to a job, its namespace")
	case slices.Contains([]string{b.Namespace, b.Job, b.Group, b.Task}, "*"):
		return problem.New(problem.Invalid, "a policy is bound by names, not by patterns").Fix("Leave out the job, group or task to mean all of them.")
	}
	draft.Put(&p)
	return nil
}

// DeletePolicy removes a policy. Tokens that name it get nothing from it.
func DeletePolicy(draft *model.Draft, name string) *problem.Problem {
	p := draft.Policy(name)
	if p == nil {
		return problem.New(problem.NotFound, "ACL policy %q not found", name)
	}
	draft.Delete(p)
	return nil
}
