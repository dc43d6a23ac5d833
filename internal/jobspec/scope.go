package jobspec

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/problem/userfile"
)

// The roots of the references that the parser resolves. All others are the node's.
const (
	varRoot   = "var"
	localRoot = "local"
)

// scope evaluates expressions. An expression with a mistake gives an unknown
// value, and an unknown value draws no further message.
type scope struct {
	*budget
	source *userfile.Source
	global *hcl.EvalContext
	// definitions go by root, then by name.
	definitions map[string]map[string]*definition
	// resolving is how many definitions wait for the one that is being computed.
	resolving int
	mistakes  userfile.Mistakes
}

// definition is a variable or a local. It is computed at its first use, so the
// order in the file does not matter.
type definition struct {
	at      hcl.Range
	compute func() cty.Value
	started bool
	value   *cty.Value
}

func newScope(source *userfile.Source, dir string) *scope {
	b := new(budget)
	return &scope{
		budget: b,
		source: source,
		global: &hcl.EvalContext{
			Functions: b.charge(functions(dir)),
			Variables: map[string]cty.Value{varRoot: cty.EmptyObjectVal, localRoot: cty.EmptyObjectVal},
		},
		definitions: map[string]map[string]*definition{varRoot: {}, localRoot: {}},
	}
}

func (s *scope) fail(at hcl.Range, format string, args ...any) {
	s.mistakes.Add(placeOf(at), format, args...)
	stopAfterMany(s.mistakes)
}

// suggest offers a definition of the root for a name that it lacks.
func (s *scope) suggest(root, name string) string {
	s.spend(len(s.definitions[root]) * errorCost)
	return problem.Suggest(name, s.names(root))
}

// report records the diagnostics, and says whether there were none.
func (s *scope) report(diags hcl.Diagnostics) bool {
	for _, diag := range diags {
		s.mistakes = append(s.mistakes, mistakeOf(diag))
		stopAfterMany(s.mistakes)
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

// resolve computes a definition, unless that has been done.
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
	s.resolving++
	s.require(s.resolving <= maxDepth, tooDeep)
	s.settle(placeOf(def.at))
	def.value = new(def.compute())
	s.resolving--
	return true
}

// resolveRoot resolves every definition of a root that is not being computed.
func (s *scope) resolveRoot(root string) {
	s.spend(len(s.definitions[root]) * stepCost)
	for _, name := range s.names(root) {
		if !s.definitions[root][name].started {
			s.resolve(root, name)
		}
	}
}

func (s *scope) names(root string) []string { return slices.Sorted(maps.Keys(s.definitions[root])) }

// eval returns the value of an expression of the job file.
func (s *scope) eval(expr hclsyntax.Expression, ctx *hcl.EvalContext) cty.Value {
	s.spend(readingCost * (expr.Range().End.Byte - expr.Range().Start.Byte))
	ok, references := true, expr.Variables()
	var nodes map[int]*hclsyntax.ScopeTraversalExpr
	for _, reference := range references {
		root := reference.RootName()
		switch {
		case s.definitions[root] != nil:
			ok = s.prepare(reference) && ok
		case !defines(ctx, root):
			if nodes == nil {
				nodes = referencesIn(expr)
			}
			if node := nodes[reference.SourceRange().Start.Byte]; node != nil {
				ok = s.leaveToNode(node) && ok
			}
		}
	}
	if s.settle(placeOf(expr.Range())); !ok {
		return cty.DynamicVal
	}
	s.offer(references)
	value, diags := expr.Value(ctx)
	if !s.report(diags) {
		return cty.DynamicVal
	}
	return value
}

// offer gives the next expression the definitions that it names. To give it all would take
// time in the square of their number.
func (s *scope) offer(references []hcl.Traversal) {
	for root, definitions := range s.definitions {
		values := map[string]cty.Value{}
		for _, reference := range references {
			if reference.RootName() != root {
				continue
			}
			name, named := memberOf(reference)
			if named {
				values[name] = *definitions[name].value
				continue
			}
			for name, def := range definitions {
				if def.value != nil {
					values[name] = *def.value
				}
			}
			break
		}
		s.global.Variables[root] = cty.ObjectVal(values)
	}
}

// prepare resolves the variable or local that a reference names.
func (s *scope) prepare(reference hcl.Traversal) bool {
	s.settle(placeOf(reference.SourceRange()))
	root := reference.RootName()
	name, named := memberOf(reference)
	switch {
	case !named:
		s.resolveRoot(root)
		return true
	case s.definitions[root][name] != nil:
		return s.resolve(root, name)
	}
	hint := s.suggest(root, name)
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
func (s *scope) leaveToNode(node *hclsyntax.ScopeTraversalExpr) bool {
	reference := node.Traversal
	at := reference.SourceRange()
	name, _ := memberOf(reference)
	if meant := misspeltRoots[reference.RootName()]; s.definitions[meant][name] != nil {
		s.fail(at, "%s.%s is not defined; did you mean %s.%[2]s?", reference.RootName(), name, meant)
		return false
	}
	text := "${" + string(at.SliceBytes(s.source.Text)) + "}"
	s.global.Variables[text] = cty.StringVal(text)
	node.Traversal = hcl.Traversal{hcl.TraverseRoot{Name: text, SrcRange: at}}
	return true
}

// referencesIn returns an expression's references by their offset, but for the words in the type
// of convert(value, type).
func referencesIn(expr hclsyntax.Expression) map[int]*hclsyntax.ScopeTraversalExpr {
	nodes := map[int]*hclsyntax.ScopeTraversalExpr{}
	inType := map[int]bool{}
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		switch node := node.(type) {
		case *hclsyntax.FunctionCallExpr:
			if node.Name == "convert" && len(node.Args) == 2 {
				for _, word := range node.Args[1].Variables() {
					inType[word.SourceRange().Start.Byte] = true
				}
			}
		case *hclsyntax.ScopeTraversalExpr:
			if offset := node.Traversal.SourceRange().Start.Byte; !inType[offset] {
				nodes[offset] = node
			}
		}
		return nil
	})
	return nodes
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
		if step.Key.Type() == cty.String && step.Key.IsKnown() && !step.Key.IsNull() {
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
