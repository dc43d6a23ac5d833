package jobspec

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/berth-project/berth/internal/problem"
)

// The roots of the references that the parser resolves. All others are the node's.
const (
	varRoot   = "var"
	localRoot = "local"
)

// scope evaluates expressions. An expression with a mistake gives an unknown
// value, and an unknown value draws no further message.
type scope struct {
	source *problem.Source
	global *hcl.EvalContext
	// definitions go by root, then by name.
	definitions map[string]map[string]*definition
	mistakes    problem.Mistakes
}

// definition is a variable or a local. It is computed at its first use, so the
// order in the file does not matter.
type definition struct {
	at      hcl.Range
	compute func() cty.Value
	started bool
	value   *cty.Value
}

func newScope(source *problem.Source, dir string) *scope {
	return &scope{
		source: source,
		global: &hcl.EvalContext{
			Functions: functions(dir),
			Variables: map[string]cty.Value{varRoot: cty.EmptyObjectVal, localRoot: cty.EmptyObjectVal},
		},
		definitions: map[string]map[string]*definition{varRoot: {}, localRoot: {}},
	}
}

func (s *scope) fail(at hcl.Range, format string, args ...any) {
	s.mistakes.Add(placeOf(at), format, args...)
}

// report records the diagnostics, and says whether there were none.
func (s *scope) report(diags hcl.Diagnostics) bool {
	for _, diag := range diags {
		s.mistakes = append(s.mistakes, mistakeOf(diag))
	}
	return len(diags) == 0
}

func (s *scope) define(root, name string, at hcl.Range, compute func() cty.Value) {
	if first, taken := s.definitions[root][name]; taken {
		s.fail(at, "%s.%s is already defined on line %d; remove or rename one", root, name, first.at.Start.Line)
		return
	}
	s.definitions[root][name] = &definition{at: at, compute: compute}
}

// resolve makes a definition available to expressions.
func (s *scope) resolve(root, name string) bool {
	def := s.definitions[root][name]
	if def.value != nil {
		return true
	}
	if def.started {
		s.fail(def.at, "%s.%s depends on itself; break the cycle", root, name)
		return false
	}
	def.started = true
	def.value = new(def.compute())
	values := map[string]cty.Value{name: *def.value}
	maps.Copy(values, s.global.Variables[root].AsValueMap())
	s.global.Variables[root] = cty.ObjectVal(values)
	return true
}

// resolveRoot resolves every definition of a root that is not being computed.
func (s *scope) resolveRoot(root string) {
	for _, name := range s.names(root) {
		if !s.definitions[root][name].started {
			s.resolve(root, name)
		}
	}
}

func (s *scope) names(root string) []string { return slices.Sorted(maps.Keys(s.definitions[root])) }

// eval returns the value of an expression of the job file.
func (s *scope) eval(expr hclsyntax.Expression, ctx *hcl.EvalContext) cty.Value {
	ok := true
	for _, reference := range expr.Variables() {
		root := reference.RootName()
		switch {
		case s.definitions[root] != nil:
			ok = s.prepare(reference) && ok
		case !defines(ctx, root) && !namesType(expr, reference):
			ok = s.leaveToNode(expr, reference) && ok
		}
	}
	if !ok {
		return cty.DynamicVal
	}
	value, diags := expr.Value(ctx)
	if !s.report(diags) {
		return cty.DynamicVal
	}
	return value
}

// prepare resolves the variable or local that a reference names.
func (s *scope) prepare(reference hcl.Traversal) bool {
	root := reference.RootName()
	name, named := memberOf(reference)
	switch {
	case !named:
		s.resolveRoot(root)
		return true
	case s.definitions[root][name] != nil:
		return s.resolve(root, name)
	}
	hint := problem.Suggest(name, s.names(root))
	if hint == "" {
		hint = map[string]string{varRoot: "; declare it in a variable block", localRoot: "; set it in a locals block"}[root]
	}
	s.fail(reference.SourceRange(), "%s.%s is not defined%s", root, name, hint)
	return false
}

// misspeltRoots are the likely slips for the parser's own roots.
var misspeltRoots = map[string]string{"vars": varRoot, "variable": varRoot, "variables": varRoot, "locals": localRoot}

// leaveToNode makes a reference such as attr.kernel.name evaluate to the text
// "${attr.kernel.name}". It does so by renaming the reference, in the syntax tree,
// to a variable whose name and value are that text.
func (s *scope) leaveToNode(expr hclsyntax.Expression, reference hcl.Traversal) bool {
	at := reference.SourceRange()
	name, _ := memberOf(reference)
	if meant := misspeltRoots[reference.RootName()]; s.definitions[meant][name] != nil {
		s.fail(at, "%s.%s is not defined; did you mean %s.%[2]s?", reference.RootName(), name, meant)
		return false
	}
	text := "${" + string(at.SliceBytes(s.source.Text)) + "}"
	s.global.Variables[text] = cty.StringVal(text)
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		if found, ok := node.(*hclsyntax.ScopeTraversalExpr); ok && found.Traversal.SourceRange() == at {
			found.Traversal = hcl.Traversal{hcl.TraverseRoot{Name: text, SrcRange: at}}
		}
		return nil
	})
	return true
}

// namesType reports whether a reference is a word in the type of convert(value, type).
func namesType(expr hclsyntax.Expression, reference hcl.Traversal) (found bool) {
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		if call, ok := node.(*hclsyntax.FunctionCallExpr); ok && call.Name == "convert" && len(call.Args) == 2 {
			found = found || call.Args[1].Range().Overlaps(reference.SourceRange())
		}
		return nil
	})
	return found
}

// memberOf returns the x of root.x or root["x"].
func memberOf(reference hcl.Traversal) (string, bool) {
	if len(reference) < 2 {
		return "", false
	}
	switch step := reference[1].(type) {
	case hcl.TraverseAttr:
		return step.Name, true
	case hcl.TraverseIndex:
		if step.Key.Type() == cty.String {
			return step.Key.AsString(), true
		}
	}
	return "", false
}

func defines(ctx *hcl.EvalContext, name string) bool {
	for ; ctx != nil; ctx = ctx.Parent() {
		if _, ok := ctx.Variables[name]; ok {
			return true
		}
	}
	return false
}
