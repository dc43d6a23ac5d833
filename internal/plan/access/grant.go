package access

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Anonymous names the policy of requests that have no token.
const Anonymous = "anonymous"

// Grant is all that a caller may do. The zero value allows nothing.
type Grant struct {
	// All is set for a management token, and for everyone while ACLs are off.
	All bool `json:",omitempty"`
	// Token is nil for a caller that has none.
	Token *model.Token `json:",omitempty"`
	Rules []model.Rule `json:",omitempty"`
}

// Digest is what is stored of a secret. It is empty for none. Secrets are random, so there is no need of salt.
func Digest(secret string) model.TokenDigest {
	if secret == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(secret))
	return model.TokenDigest(hex.EncodeToString(sum[:]))
}

// Of returns the grant of the token that has the digest, or says why it has none. A policy
// that does not exist gives nothing.
func Of(s model.State, digest model.TokenDigest, now time.Time) (g Grant, _ *problem.Problem) {
	policies := []string{Anonymous}
	if digest != "" {
		switch g.Token = s.TokenWith(digest); {
		case g.Token == nil:
			return Grant{}, Denial("ACL token not found")
		case g.Token.Expired(now):
			return Grant{}, Denial("ACL token expired")
		}
		g.All, policies = g.Token.Management, g.Token.Policies
	}
	for _, name := range policies {
		if p := s.Policy(name); p != nil {
			g.Rules = append(g.Rules, p.Rules...)
		}
	}
	return g, nil
}

// Denial begins with the words that Nomad's clients look for.
func Denial(format string, args ...any) *problem.Problem {
	return problem.New(problem.Denied, "Permission denied: "+format, args...)
}

// Need is one right over one thing.
type Need struct {
	Scope model.Scope
	// Name is that of the thing or, for a variable, of its namespace.
	Name  string
	Path  string
	Right model.Right
}

// In is a right in a namespace.
func In(namespace string, right model.Right) Need {
	return Need{Scope: Namespace, Name: namespace, Right: right}
}

// Over is a right in a scope whose things have no names.
func Over(scope model.Scope, right model.Right) Need { return Need{Scope: scope, Right: right} }

// OnVariable is a right over a variable.
func OnVariable(key model.VariableKey, right model.Right) Need {
	return Need{Scope: Variable, Name: key.Namespace, Path: key.Path, Right: right}
}

func (n Need) String() string {
	switch {
	case n.Scope == Variable && n.Path == "":
		return fmt.Sprintf("%s on variables in namespace %q", n.Right, n.Name)
	case n.Scope == Variable:
		return fmt.Sprintf("%s on variable %q in namespace %q", n.Right, n.Path, n.Name)
	case n.Scope == Namespace:
		return fmt.Sprintf("%s in namespace %q", n.Right, n.Name)
	case n.Name != "":
		return fmt.Sprintf("%s on %s %q", n.Right, n.Scope, n.Name)
	default:
		return fmt.Sprintf("%s:%s", n.Scope, n.Right)
	}
}

// Allows reports whether the grant has the right.
func (g Grant) Allows(n Need) bool {
	switch {
	case g.All:
		return true
	case n.Scope == Variable:
		return give(closest(variables(closest(g.Rules, Namespace, n.Name)), Variable, n.Path), n.Right)
	default:
		return give(closest(g.Rules, n.Scope, n.Name), n.Right)
	}
}

// AllowsSome reports whether the grant may have the right over some thing of the scope, whatever
// its name. Variables must be of the need's namespace, unless that is "*".
func (g Grant) AllowsSome(n Need) bool {
	rules := g.Rules
	if n.Scope == Variable {
		if n.Name != "*" {
			rules = closest(rules, Namespace, n.Name)
		}
		rules = variables(rules)
	}
	return g.All || slices.ContainsFunc(rules, func(r model.Rule) bool { return r.Scope == n.Scope && slices.Contains(r.Rights, n.Right) })
}

// Knows reports whether the grant has any right at all in the namespace.
func (g Grant) Knows(namespace string) bool {
	return g.All || len(closest(g.Rules, Namespace, namespace)) > 0
}

// Lacks says that the caller does not have the thing that is named.
func (g Grant) Lacks(what string) *problem.Problem {
	if g.Token == nil {
		return Denial("this needs %s, and the request has no token", what).Fix("Pass one with -token, or set BERTH_TOKEN or NOMAD_TOKEN.")
	}
	return Denial("this needs %s", what)
}

// Check names the first of the rights that the grant does not have.
func (g Grant) Check(needs ...Need) error {
	for _, n := range needs {
		if !g.Allows(n) {
			return g.Lacks(n.String())
		}
	}
	return nil
}

// closest returns the rules that decide about a name: those that spell it out or, failing that,
// those whose patterns match the most of it literally. It returns none if one of them denies.
func closest(rules []model.Rule, scope model.Scope, name string) (found []model.Rule) {
	best := 0
	for _, r := range rules {
		if r.Scope != scope || !matches(r.Pattern, name) {
			continue
		}
		score := len(r.Pattern) + 1
		if stars := strings.Count(r.Pattern, "*"); stars > 0 {
			score = len(r.Pattern) - stars
		}
		if score > best {
			best, found = score, found[:0]
		}
		if score == best {
			found = append(found, r)
		}
	}
	if give(found, Deny) {
		return nil
	}
	return found
}

func give(rules []model.Rule, right model.Right) bool {
	return slices.ContainsFunc(rules, func(r model.Rule) bool { return slices.Contains(r.Rights, right) })
}

func variables(rules []model.Rule) (all []model.Rule) {
	for _, r := range rules {
		all = append(all, r.Variables...)
	}
	return all
}

// matches lets each "*" stand for any text, slashes included. It never backtracks.
func matches(pattern, name string) bool {
	part, pattern, more := strings.Cut(pattern, "*")
	if !more {
		return part == name
	}
	name, ok := strings.CutPrefix(name, part)
	for ok {
		if part, pattern, more = strings.Cut(pattern, "*"); !more {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}
