package model

import (
	"iter"
	"time"
)

// Access is the state of the cluster's access control.
type Access struct {
	Revision
	// Enforced holds for every server, so that one without the setting is no way in.
	Enforced bool `json:",omitempty"`
	// Bootstraps counts the first management token, and those that resets have made.
	Bootstraps int `json:",omitempty"`
}

// Path implements [Record].
func (*Access) Path() string { return "access/current" }

// Access is never nil.
func (s State) Access() *Access {
	none := Access{}
	return orElse(get[*Access](s, none.Path()), none)
}

// Scope is the kind of thing that a rule is about. It is the name of the rule's block.
type Scope string

// Right is one of the capabilities of Nomad's policy language.
type Right string

// Rule gives rights over the things of a scope whose names match a pattern.
type Rule struct {
	Scope   Scope
	Pattern string  `json:",omitempty"`
	Rights  []Right `json:",omitempty"`
	// Variables are the rules for a namespace's variables, by their paths.
	Variables []Rule `json:",omitempty"`
}

// Policy is a named set of rules.
type Policy struct {
	Revision
	Name        string
	Description string `json:",omitempty"`
	// Source only goes back to users. Rules spell out what it meant when it was applied, so
	// a later version of Berth cannot widen it.
	Source string
	Rules  []Rule
	// Binding is nil unless tasks have the policy too.
	Binding *Binding `json:",omitempty"`
}

// Binding names some tasks of a namespace. What is empty stands for all.
type Binding struct {
	Namespace        string
	Job, Group, Task string `json:",omitempty"`
}

// Path implements [Record].
func (p *Policy) Path() string { return "policy/" + join(p.Name) }

func (p *Policy) indexes() []string {
	if p.Binding == nil {
		return nil
	}
	return []string{"bound-policies/" + join(p.Binding.Namespace)}
}

// Policy returns a policy.
func (s State) Policy(name string) *Policy { return get[*Policy](s, (&Policy{Name: name}).Path()) }

// Policies lists all policies.
func (s State) Policies() iter.Seq[*Policy] { return list[*Policy](s, "policy") }

// BoundPolicies lists the policies that some tasks of the namespace have.
func (s State) BoundPolicies(namespace string) iter.Seq[*Policy] {
	return list[*Policy](s, "bound-policies/"+join(namespace))
}

// TokenDigest is the SHA-256 of a token's secret, in hexadecimal. The secret itself is stored nowhere.
type TokenDigest string

// Token is a credential for the API.
type Token struct {
	Revision
	// Accessor identifies the token, and is no secret.
	Accessor string
	Digest   TokenDigest
	Name     string `json:",omitempty"`
	// Management gives every right. Such a token has no policies.
	Management bool     `json:",omitempty"`
	Policies   []string `json:",omitempty"`
	// Global only goes back to users, since there is one region.
	Global  bool `json:",omitempty"`
	Created time.Time
	Expires time.Time `json:",omitzero"`
}

// Expired reports whether the token's time is up.
func (t *Token) Expired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }

// Path implements [Record].
func (t *Token) Path() string { return "token/" + join(t.Accessor) }

func (t *Token) indexes() []string { return []string{"digest-tokens/" + join(string(t.Digest))} }

// Token returns a token, even one that has expired.
func (s State) Token(accessor string) *Token {
	return get[*Token](s, (&Token{Accessor: accessor}).Path())
}

// Tokens lists all tokens.
func (s State) Tokens() iter.Seq[*Token] { return list[*Token](s, "token") }

// TokenWith returns the token whose secret has the digest.
func (s State) TokenWith(digest TokenDigest) *Token {
	for t := range list[*Token](s, "digest-tokens/"+join(string(digest))) {
		return t
	}
	return nil
}

// DefaultCapabilities are the Linux capabilities that root has in a task that asks for none.
var DefaultCapabilities = []string{
	"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_MKNOD",
	"CAP_NET_BIND_SERVICE", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
}
