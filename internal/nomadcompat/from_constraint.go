package nomadcompat

import (
	"cmp"
	"regexp"
	"strconv"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// operators maps each of Nomad's spellings to the model's one.
var operators = map[string]model.Operator{
	"=": model.OpEqual, "==": model.OpEqual, "is": model.OpEqual,
	"!=": model.OpNotEqual, "not": model.OpNotEqual,
	"<": model.OpLess, "<=": model.OpLessOrEqual, ">": model.OpGreater, ">=": model.OpGreaterOrEqual,

	api.ConstraintRegex:             model.OpRegexp,
	api.ConstraintVersion:           model.OpVersion,
	api.ConstraintSemver:            model.OpSemver,
	api.ConstraintSetContains:       model.OpSetContains,
	api.ConstraintSetContainsAll:    model.OpSetContains,
	api.ConstraintSetContainsAny:    model.OpSetContainsAny,
	api.ConstraintAttributeIsSet:    model.OpIsSet,
	api.ConstraintAttributeIsNotSet: model.OpIsNotSet,
	api.ConstraintDistinctHosts:     model.OpDistinctHosts,
}

// toConstraints converts the constraints of a job, a group or a task. The level
// decides which operator distinct_hosts stands for.
func toConstraints(owner field, constraints []*api.Constraint, distinct model.Operator) []model.Constraint {
	var result []model.Constraint
	for i, c := range constraints {
		at := owner.child("constraint").index(i)
		if c.Operand == api.ConstraintDistinctProperty {
			result = append(result, toDistinctProperty(at, c, distinct == model.OpDistinctInJob))
			continue
		}
		switch operator := meaningOf(at.child("operator"), cmp.Or(c.Operand, "="), operators); operator {
		case "":
		case model.OpDistinctHosts:
			if wantsDistinctHosts(at, c) {
				result = append(result, model.Constraint{Operator: distinct})
			}
		default:
			constraint := model.Constraint{Left: c.LTarget, Operator: operator, Right: c.RTarget}
			checkComparison(at, constraint)
			result = append(result, constraint)
		}
	}
	return result
}

func toDistinctProperty(at field, c *api.Constraint, inJob bool) model.Constraint {
	constraint := model.Constraint{Left: c.LTarget, Operator: model.OpDistinctProperty, Right: cmp.Or(c.RTarget, "1")}
	if inJob {
		constraint.Operator = model.OpDistinctPropertyInJob
	}
	if !isReference(c.LTarget) {
		at.child("attribute").refuse(`distinct_property needs an attribute of the node, like "${meta.rack}"`)
	}
	if most, err := strconv.Atoi(constraint.Right); err != nil || most < 1 {
		at.child("value").refuse("the value of distinct_property is how many allocations may share one, and must be 1 or more")
	}
	return constraint
}

func wantsDistinctHosts(at field, c *api.Constraint) bool {
	if c.LTarget != "" {
		at.child("attribute").warn("attribute has no effect with distinct_hosts")
	}
	wanted, err := strconv.ParseBool(cmp.Or(c.RTarget, "true"))
	if err != nil {
		at.child("value").refuse("the value of distinct_hosts must be true or false")
	}
	return wanted
}

func checkComparison(at field, c model.Constraint) {
	attribute, value := at.child("attribute"), at.child("value")
	switch {
	case c.Left == "":
		attribute.refuse(`the constraint needs an attribute, like "${attr.kernel.name}"`)
	case !isReference(c.Left) && !isReference(c.Right):
		attribute.warn(`attribute %q is plain text, the same on every node; a node's is written like "${attr.kernel.name}"`, c.Left)
	}
	switch {
	case c.Operator == model.OpIsSet || c.Operator == model.OpIsNotSet:
		if c.Right != "" {
			value.refuse("%s takes no value; remove it", c.Operator)
		}
	case c.Right == "":
		value.refuse(`the constraint needs a value; to test for presence, use operator = "is_set"`)
	case isReference(c.Right):
	case c.Operator == model.OpRegexp:
		if _, err := regexp.Compile(c.Right); err != nil {
			value.refuse("%v", err)
		}
	case c.Operator == model.OpVersion || c.Operator == model.OpSemver:
		if _, err := version.NewConstraint(c.Right); err != nil {
			value.refuse(`%q is not a version constraint; write it like ">= 1.2, < 2.0"`, c.Right)
		}
	}
}
