package jobspec

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/berth-project/berth/internal/problem"
)

// variable is an input of the job.
type variable struct {
	name string
	at   hcl.Range
	// declared is nil when the block names no type.
	declared    *cty.Type
	optionals   *typeexpr.Defaults
	fallback    hclsyntax.Expression
	validations []*hclsyntax.Block
	// given is nil when the user gave no value.
	given *assignment
}

// declarations reads the top level of the file, and returns its job block if it has one.
func (d *decoder) declarations(body *hclsyntax.Body) (job *hclsyntax.Block) {
	for name, attribute := range body.Attributes {
		d.fail(attribute.NameRange, `%q is outside any block; move it into job "NAME" { … }, or use "berth volume" if this is a volume`, name)
	}
	for _, block := range body.Blocks {
		switch block.Type {
		case "job":
			if job != nil {
				d.fail(block.TypeRange, "a file holds one job; move this one to a file of its own")
				continue
			}
			job = block
		case "variable":
			d.declareVariable(block)
		case "variables":
			for _, attribute := range d.onlyAttributes(block) {
				d.addVariable(&variable{name: attribute.Name, at: attribute.NameRange, fallback: attribute.Expr})
			}
		case "locals":
			for _, attribute := range d.onlyAttributes(block) {
				d.define(localRoot, attribute.Name, attribute.NameRange, func() cty.Value { return d.eval(attribute.Expr, d.global) })
			}
		default:
			d.fail(block.TypeRange, "unknown block %q%s", block.Type, problem.Suggest(block.Type, []string{"job", "variable", "variables", "locals"}))
		}
	}
	if job == nil && len(d.mistakes) == 0 {
		d.mistakes.Add(d.source.Place(0), `the file holds no job; add a block job "NAME" { … }`)
	}
	return job
}

func (d *decoder) onlyAttributes(b *hclsyntax.Block) hclsyntax.Attributes {
	d.checkLabels(d.static(b), 0)
	for _, inner := range b.Body.Blocks {
		d.fail(inner.TypeRange, "%s holds no blocks; write %s = { … }", b.Type, inner.Type)
	}
	return b.Body.Attributes
}

// checkKeys reports the attributes and blocks that the body of b may not hold.
func (d *decoder) checkKeys(b *hclsyntax.Block, attributes, blocks []string) {
	for name, attribute := range b.Body.Attributes {
		if !slices.Contains(attributes, name) {
			d.fail(attribute.NameRange, "unknown attribute %q in %s%s", name, b.Type, problem.Suggest(name, attributes))
		}
	}
	for _, inner := range b.Body.Blocks {
		if !slices.Contains(blocks, inner.Type) {
			d.fail(inner.TypeRange, "unknown block %q in %s%s", inner.Type, b.Type, problem.Suggest(inner.Type, blocks))
		}
	}
}

func (d *decoder) declareVariable(b *hclsyntax.Block) {
	if !d.checkLabels(d.static(b), 1) {
		return
	}
	d.checkKeys(b, []string{"type", "default", "description", "sensitive"}, []string{"validation"})
	v := &variable{name: b.Labels[0], at: b.TypeRange}
	for _, inner := range b.Body.Blocks {
		if inner.Type == "validation" {
			v.validations = append(v.validations, inner)
		}
	}
	if attribute := b.Body.Attributes["type"]; attribute != nil {
		declared, optionals, diags := typeexpr.TypeConstraintWithDefaults(attribute.Expr)
		if d.report(diags) {
			v.declared, v.optionals = &declared, optionals
		}
	}
	if attribute := b.Body.Attributes["default"]; attribute != nil {
		v.fallback = attribute.Expr
	}
	d.addVariable(v)
}

func (d *decoder) addVariable(v *variable) {
	d.variables[v.name] = v
	d.define(varRoot, v.name, v.at, func() cty.Value { return d.valueOf(v) })
}

func (d *decoder) valueOf(v *variable) cty.Value {
	value, at, want := cty.NullVal(cty.DynamicPseudoType), placeOf(v.at), cty.DynamicPseudoType
	if v.fallback != nil {
		value, at = d.eval(v.fallback, d.global), placeOf(v.fallback.Range())
	}
	// A variable without a type takes after its default.
	shape := value.Type()
	if v.declared != nil {
		shape, want = *v.declared, *v.declared
	} else if shape.IsPrimitiveType() {
		want = shape
	}
	switch {
	case v.given != nil:
		value, at = d.read(v.given, shape), v.given.at
	case v.fallback == nil:
		d.fail(v.at, "variable %q has no value; pass -var %[1]s=VALUE, or give it a default", v.name)
		return cty.DynamicVal
	}
	if v.optionals != nil {
		value = v.optionals.Apply(value)
	}
	d.weighToConvert(value)
	d.settle(at)
	value, err := convert.Convert(value, want)
	if err != nil {
		d.mistakes.Add(at, "variable %q must be of type %s: %v", v.name, typeexpr.TypeString(want), err)
		return cty.DynamicVal
	}
	return value
}

// resolveAll finds the mistakes in definitions that nothing uses, and validates the variables.
func (d *decoder) resolveAll() {
	d.resolveRoot(varRoot)
	d.resolveRoot(localRoot)
	for _, name := range slices.Sorted(maps.Keys(d.variables)) {
		for _, rule := range d.variables[name].validations {
			d.validate(d.variables[name], rule)
		}
	}
}

func (d *decoder) validate(v *variable, rule *hclsyntax.Block) {
	d.checkKeys(rule, []string{"condition", "error_message"}, nil)
	condition, explanation := rule.Body.Attributes["condition"], rule.Body.Attributes["error_message"]
	if condition == nil || explanation == nil {
		d.fail(rule.TypeRange, "validation needs both condition and error_message")
		return
	}
	holds, message := true, ""
	attributeInto(d, &holds, condition, d.global)
	if !holds {
		attributeInto(d, &message, explanation, d.global)
		d.fail(condition.Expr.Range(), "the value of variable %q is invalid; %s", v.name, strings.TrimSpace(message))
	}
}
