// Package aclspec reads Nomad's policy language, in HCL1 or JSON, into rules. It refuses whatever
// it does not understand, since a rule that is passed over could be one that denies.
package aclspec

import (
	"maps"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/problem/userfile"
	"github.com/berth-project/berth/internal/syntax"
)

// The limits of one policy. Every request is matched against each rule of its token.
const (
	MaxBytes = 64 << 10
	MaxRules = 512
)

// mostMistakes keeps a refusal readable, and quick.
const mostMistakes = 20

// Parse reads a policy. The error has one "file:line:col: message" line per mistake.
func Parse(name string, source []byte) ([]model.Rule, error) {
	if len(source) > MaxBytes {
		return nil, problem.New(problem.Invalid, "%s: the policy is larger than %d KiB; split it, or use patterns", name, MaxBytes>>10)
	}
	root, err := syntax.Parse(name, source)
	if err != nil {
		return nil, err
	}
	d := &decoder{language: language()}
	scopes := slices.DeleteFunc(slices.Collect(maps.Keys(d.language)), func(s model.Scope) bool { return s == access.Variable })
	root.Key = "a policy"
	rules := d.blocks(root, scopes)
	switch {
	case d.rules > MaxRules:
		return nil, problem.New(problem.Invalid, "%s: the policy has more than %d rules; split it, or use patterns", name, MaxRules)
	case len(rules)+len(d.mistakes) == 0:
		d.mistakes.Add(root.Place, `the policy has no rule, such as namespace "default" { policy = "read" }`)
	}
	if err := d.mistakes[:min(len(d.mistakes), mostMistakes)].Err(); err != nil {
		return nil, err
	}
	return rules, nil
}

// decoder goes on after a mistake, to find the others.
type decoder struct {
	language map[model.Scope]grammar
	mistakes userfile.Mistakes
	rules    int
}

// members are the keys of a block, or of a list of blocks, that have a value.
func (d *decoder) members(block syntax.Node) (all []syntax.Node) {
	for _, body := range block.Bodies(&d.mistakes) {
		all = append(all, body.Children...)
	}
	return slices.DeleteFunc(all, func(n syntax.Node) bool { return n.Kind == syntax.Null })
}

// blocks reads the rules within a block, which may be of these scopes.
func (d *decoder) blocks(parent syntax.Node, scopes []model.Scope) (rules []model.Rule) {
	for _, block := range d.members(parent) {
		scope := model.Scope(block.Key)
		if !slices.Contains(scopes, scope) {
			unknown(d, block, "block", scope, scopes)
			continue
		}
		for _, body := range block.Bodies(&d.mistakes) {
			switch {
			case d.language[scope].label == nil:
				rules = append(rules, d.rule(scope, "", body))
			case !unlabelled(body):
				rules = append(rules, d.labelled(scope, body)...)
			case scope == access.Namespace:
				rules = append(rules, d.rule(scope, model.DefaultNamespace, body))
			default:
				d.mistakes.Add(body.Place, `%s needs a name or a pattern, as in %[1]s "*" { … }`, scope)
			}
		}
	}
	return rules
}

// unlabelled tells `namespace { policy = … }` from `namespace "policy" { … }`.
func unlabelled(body syntax.Node) bool {
	return len(body.Children) == 0 || slices.ContainsFunc(body.Children, func(member syntax.Node) bool {
		return slices.ContainsFunc(member.Elements(), func(value syntax.Node) bool {
			hasPaths := slices.ContainsFunc(value.Children, func(n syntax.Node) bool { return n.Key == string(access.Variable) })
			return value.Kind != syntax.Object || member.Key == "variables" && hasPaths
		})
	})
}

func (d *decoder) labelled(scope model.Scope, labels syntax.Node) (rules []model.Rule) {
	for _, named := range labels.Children {
		if !d.language[scope].label.MatchString(named.Key) {
			d.mistakes.Add(named.Place, "no %s can be called %.140q; use a name, or a pattern in which * stands for any text", scope, named.Key)
		}
		for _, body := range named.Elements() {
			rules = append(rules, d.rule(scope, named.Key, body))
		}
		if len(named.Elements()) == 0 {
			d.mistakes.Add(named.Place, "this %s has no block", scope)
		}
	}
	return rules
}

func (d *decoder) rule(scope model.Scope, pattern string, body syntax.Node) model.Rule {
	d.rules++
	rule, g, before := model.Rule{Scope: scope, Pattern: pattern}, d.language[scope], len(d.mistakes)
	keys, seen := []string{"capabilities"}, map[string]bool{}
	if g.dispositions != nil {
		keys = append(keys, "policy")
	}
	if scope == access.Namespace {
		keys = append(keys, "variables")
	}
	for _, member := range d.members(body) {
		switch {
		case !slices.Contains(keys, member.Key):
			unknown(d, member, "key", member.Key, keys)
		case member.Key == "variables":
			rule.Variables = append(rule.Variables, d.blocks(member, []model.Scope{access.Variable})...)
		case seen[member.Key]:
			d.mistakes.Add(member.Place, "%s is set twice; keep one", member.Key)
		case member.Key == "policy":
			rule.Rights = append(rule.Rights, d.disposition(g, member)...)
		default:
			rule.Rights = append(rule.Rights, d.capabilities(g, member)...)
		}
		seen[member.Key] = true
	}
	if len(seen) == 0 && len(d.mistakes) == before {
		d.mistakes.Add(body.Place, "this %s block is empty; give it %s", scope, strings.Join(keys, " or "))
	}
	for right, other := range implied[scope] {
		if slices.Contains(rule.Rights, right) {
			rule.Rights = append(rule.Rights, other)
		}
	}
	slices.Sort(rule.Rights)
	if rule.Rights = slices.Compact(rule.Rights); slices.Contains(rule.Rights, access.Deny) {
		rule.Rights, rule.Variables = rights{access.Deny}, nil
	}
	return rule
}

func (d *decoder) disposition(g grammar, value syntax.Node) rights {
	given, ok := g.dispositions[value.Text]
	switch {
	case value.Kind != syntax.Text:
		d.mistakes.Add(value.Place, `policy must be one word in double quotes, such as "read"`)
	case value.Text == string(access.Deny):
		return rights{access.Deny}
	case !ok:
		unknown(d, value, "policy", value.Text, append(slices.Collect(maps.Keys(g.dispositions)), string(access.Deny)))
	}
	return given
}

func (d *decoder) capabilities(g grammar, list syntax.Node) (given rights) {
	known := g.known()
	for _, value := range list.Elements() {
		switch right := model.Right(value.Text); {
		case value.Kind != syntax.Text:
			d.mistakes.Add(value.Place, "capabilities must be a list of words in double quotes")
		case !slices.Contains(known, right):
			unknown(d, value, "capability", right, known)
		default:
			given = append(given, right)
		}
	}
	return given
}

func unknown[S ~string](d *decoder, at syntax.Node, kind string, word S, known []S) {
	const longestWord = 64
	if word = word[:min(len(word), longestWord)]; len(d.mistakes) < mostMistakes {
		d.mistakes.Add(at.Place, "unknown %s %q%s", kind, word, problem.Suggest(word, known))
	}
}
