package jobspec

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// block is a block as it was written, or one that a dynamic block stands for.
type block struct {
	name   string
	labels []string
	at     hcl.Range
	body   *hclsyntax.Body
	// ctx holds the iterators of the dynamic blocks around the body.
	ctx *hcl.EvalContext
}

// static returns a block from outside the job, where nothing is dynamic.
func (d *decoder) static(b *hclsyntax.Block) block {
	return block{name: b.Type, labels: b.Labels, at: b.TypeRange, body: b.Body, ctx: d.global}
}

// children returns the blocks within b, with dynamic ones expanded. HCL's own
// expansion needs a schema, which a driver's config does not have.
func (d *decoder) children(b block) []block {
	d.addBlocks(len(b.body.Blocks), placeOf(b.at))
	var blocks []block
	for _, inner := range b.body.Blocks {
		child := d.static(inner)
		child.ctx = b.ctx
		if inner.Type != "dynamic" {
			blocks = append(blocks, child)
		} else if d.checkLabels(child, 1) {
			blocks = append(blocks, d.expand(inner, b.ctx)...)
		}
	}
	return blocks
}

func (d *decoder) expand(dynamic *hclsyntax.Block, outer *hcl.EvalContext) []block {
	d.checkKeys(dynamic, []string{"for_each", "iterator", "labels"}, []string{"content"})
	attributes := dynamic.Body.Attributes
	if attributes["for_each"] == nil || len(dynamic.Body.Blocks) != 1 {
		d.fail(dynamic.TypeRange, "a dynamic block needs for_each and one content block")
		return nil
	}
	iterator := dynamic.Labels[0]
	if attribute := attributes["iterator"]; attribute != nil {
		if iterator = hcl.ExprAsKeyword(attribute.Expr); iterator == "" {
			d.fail(attribute.Expr.Range(), "iterator must be a bare name; write it like iterator = item")
			return nil
		}
	}
	items := d.eval(attributes["for_each"].Expr, outer)
	if !items.IsWhollyKnown() {
		return nil
	}
	if items.IsNull() || !items.CanIterateElements() {
		d.fail(attributes["for_each"].Expr.Range(), "for_each must be a list, a set or a map; use [] for no blocks")
		return nil
	}
	d.addBlocks(items.LengthInt(), placeOf(dynamic.TypeRange))
	var blocks []block
	for key, value := range items.Elements() {
		b := block{name: dynamic.Labels[0], at: dynamic.TypeRange, body: dynamic.Body.Blocks[0].Body, ctx: outer.NewChild()}
		b.ctx.Variables = map[string]cty.Value{iterator: cty.ObjectVal(map[string]cty.Value{"key": key, "value": value})}
		if attribute := attributes["labels"]; attribute != nil {
			attributeInto(d, &b.labels, attribute, b.ctx)
		}
		blocks = append(blocks, b)
	}
	return blocks
}

// checkLabels reports whether a block has the wanted number of labels, which is 0 or 1.
func (d *decoder) checkLabels(b block, want int) bool {
	switch {
	case len(b.labels) == want:
		return true
	case want == 0:
		d.fail(b.at, "%s takes no name; write %[1]s { … }", b.name)
	default:
		d.fail(b.at, `%s needs one name; write %[1]s "NAME" { … }`, b.name)
	}
	return false
}
