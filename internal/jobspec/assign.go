package jobspec

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"

	"github.com/berth-project/berth/internal/problem/userfile"
)

// assignment is a value from outside the job file.
type assignment struct {
	at userfile.Place
	// value comes from a file. A flag or the environment gives text instead, whose
	// reading depends on the variable's type.
	value *cty.Value
	text  string
}

// assignVariables takes in the user's values, weakest first. It returns those that
// came as text, for the submission.
func (d *decoder) assignVariables(in Input) (map[string]string, error) {
	for _, prefix := range []string{"NOMAD_VAR_", "BERTH_VAR_"} {
		for _, entry := range in.Env {
			key, text, _ := strings.Cut(entry, "=")
			if name, ok := strings.CutPrefix(key, prefix); ok && d.variables[name] != nil {
				d.assign(name, assignment{at: userfile.Place{File: key}, text: text})
			}
		}
	}
	for _, file := range in.VarFiles {
		if err := d.assignFile(file); err != nil {
			return nil, err
		}
	}
	for _, flag := range in.Vars {
		name, text, ok := strings.Cut(flag, "=")
		if !ok {
			d.mistakes.Add(userfile.Place{File: "-var"}, `the flag has no "="; write -var NAME=VALUE`)
			continue
		}
		d.assign(name, assignment{at: userfile.Place{File: "-var " + name}, text: text})
	}
	flags := map[string]string{}
	for name, v := range d.variables {
		if v.given != nil && v.given.value == nil {
			flags[name] = v.given.text
		}
	}
	return flags, nil
}

func (d *decoder) assign(name string, given assignment) {
	v := d.variables[name]
	if v == nil {
		d.mistakes.Add(given.at, "the job declares no variable %q%s", name, d.suggest(varRoot, name))
		stopAfterMany(d.mistakes)
		return
	}
	v.given = &given
}

func (d *decoder) assignFile(file VarFile) error {
	source, err := userfile.NewSource(file.Name, file.Source)
	if err != nil {
		return err
	}
	var body hcl.Body
	// Without a context, a JSON string is taken literally.
	var ctx *hcl.EvalContext
	if source.LooksLikeJSON() {
		if err := checkJSON(source); err != nil {
			return err
		}
		parsed, diags := hcljson.Parse(source.Text, source.Name)
		d.report(diags)
		body = parsed.Body
	} else {
		if body, err = d.parseBody(source); err != nil {
			return err
		}
		ctx = &hcl.EvalContext{Functions: d.global.Functions}
	}
	attributes, diags := body.JustAttributes()
	d.report(diags)
	for name, attribute := range attributes {
		value, diags := attribute.Expr.Value(ctx)
		if !d.report(diags) {
			value = cty.DynamicVal
		}
		d.assign(name, assignment{at: placeOf(attribute.NameRange), value: &value})
	}
	return nil
}

// read takes text literally, unless the variable holds a collection.
func (d *decoder) read(given *assignment, shape cty.Type) cty.Value {
	if given.value != nil {
		return *given.value
	}
	if shape.IsPrimitiveType() || shape == cty.DynamicPseudoType {
		return cty.StringVal(given.text)
	}
	if source, err := userfile.NewSource(given.at.File, []byte(given.text)); err == nil && checkDepth(source) == nil {
		if expr, diags := hclsyntax.ParseExpression(source.Text, source.Name, hcl.InitialPos); !diags.HasErrors() {
			d.wrap(converted, &expr)
			d.meter(expr)
			if value, diags := expr.Value(nil); !diags.HasErrors() {
				return value
			}
		}
	}
	d.mistakes.Add(given.at, `the value is not a %s; write it as in HCL, like ["a", "b"] or {a = "b"}`, shape.FriendlyName())
	return cty.DynamicVal
}
