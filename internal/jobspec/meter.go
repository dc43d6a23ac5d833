package jobspec

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// use is what an expression's parent does with its value, which decides the cost.
type use int

const (
	// picked values have one part taken, however large they are.
	picked use = iota
	copied
	// converted values may become a list or a map.
	converted
)

// metered is an expression that charges a budget whenever it is evaluated. It passes for a pair
// of parentheses, so HCL's walks reach the expression within.
type metered struct {
	hclsyntax.ParenthesesExpr
	budget *budget
	use    use
}

func (m *metered) Range() hcl.Range { return m.Expression.Range() }

// UnwrapExpression lets HCL read keywords and types through the meter.
func (m *metered) UnwrapExpression() hcl.Expression { return m.Expression }

func (m *metered) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	m.spend(stepCost)
	value, diags := m.Expression.Value(ctx)
	cost := 0
	for _, diag := range diags {
		cost += errorCost + len(diag.Detail)
	}
	switch m.use {
	case picked:
	case copied:
		m.budget.weigh(value)
	case converted:
		m.budget.weighToConvert(value)
	}
	m.spend(cost)
	return value, diags
}

func (m *metered) spend(work int) {
	if !m.budget.spend(work) {
		m.budget.settle(placeOf(m.Range()))
	}
}

// meter makes every expression beneath the root charge the budget, and refuses a tree that is too deep.
func (b *budget) meter(root hclsyntax.Node) { _ = hclsyntax.Walk(root, &fitter{budget: b}) }

func (b *budget) wrap(use use, expr *hclsyntax.Expression) {
	if *expr != nil {
		*expr = &metered{ParenthesesExpr: hclsyntax.ParenthesesExpr{Expression: *expr}, budget: b, use: use}
	}
}

// fitter fits the meters, from the top down.
type fitter struct {
	*budget
	depth int
}

func isLevel(node hclsyntax.Node) bool {
	switch node.(type) {
	case *metered, *hclsyntax.Body, *hclsyntax.Attribute, hclsyntax.Attributes, hclsyntax.Blocks, hclsyntax.ChildScope:
		return false
	default:
		return true
	}
}

func (f *fitter) Enter(node hclsyntax.Node) hcl.Diagnostics {
	if isLevel(node) {
		f.depth++
	}
	f.fit(node)
	if !f.require(f.depth <= maxDepth, tooDeep) {
		f.settle(placeOf(node.Range()))
	}
	return nil
}

func (f *fitter) Exit(node hclsyntax.Node) hcl.Diagnostics {
	if isLevel(node) {
		f.depth--
	}
	return nil
}

func (f *fitter) fit(node hclsyntax.Node) {
	switch n := node.(type) {
	case *hclsyntax.Attribute:
		f.wrap(copied, &n.Expr)
	case *hclsyntax.FunctionCallExpr:
		f.wrapAll(useBy(n.Name), n.Args)
	case *hclsyntax.ConditionalExpr:
		f.wrap(copied, &n.Condition)
		f.wrap(converted, &n.TrueResult)
		f.wrap(converted, &n.FalseResult)
	case *hclsyntax.BinaryOpExpr:
		f.wrap(copied, &n.LHS)
		f.wrap(copied, &n.RHS)
	case *hclsyntax.UnaryOpExpr:
		f.wrap(copied, &n.Val)
	case *hclsyntax.TemplateExpr:
		f.wrapAll(copied, n.Parts)
	case *hclsyntax.TupleConsExpr:
		f.wrapAll(copied, n.Exprs)
	case *hclsyntax.ObjectConsExpr:
		for i := range n.Items {
			f.wrap(copied, &n.Items[i].KeyExpr)
			f.wrap(copied, &n.Items[i].ValueExpr)
		}
	case *hclsyntax.ForExpr:
		for _, part := range []*hclsyntax.Expression{&n.CollExpr, &n.KeyExpr, &n.ValExpr, &n.CondExpr} {
			f.wrap(copied, part)
		}
	case *hclsyntax.SplatExpr:
		f.wrap(copied, &n.Source)
		f.wrap(copied, &n.Each)
	case *hclsyntax.IndexExpr:
		f.wrap(picked, &n.Collection)
		f.wrap(copied, &n.Key)
	case *hclsyntax.RelativeTraversalExpr:
		f.wrap(picked, &n.Source)
		f.weighKeys(n.Traversal)
	case *hclsyntax.ScopeTraversalExpr:
		f.weighKeys(n.Traversal)
	}
}

// useBy spares the functions that are called in loops on large values, and take those as they are.
func useBy(function string) use {
	switch function {
	case "can", "contains", "element", "jsonencode", "keys", "length", "lookup", "merge", "try", "values", "yamlencode":
		return copied
	default:
		return converted
	}
}

func (f *fitter) wrapAll(use use, exprs []hclsyntax.Expression) {
	for i := range exprs {
		f.wrap(use, &exprs[i])
	}
}

// weighKeys sees the literals in a[1], which are no expressions.
func (f *fitter) weighKeys(traversal hcl.Traversal) {
	for _, step := range traversal {
		if index, ok := step.(hcl.TraverseIndex); ok {
			f.weigh(index.Key)
		}
	}
}
