package place

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	version "github.com/hashicorp/go-version"

	"github.com/berth-project/berth/internal/model"
)

// satisfies reports whether the node meets a constraint on its own properties.
func satisfies(node *model.Node, c model.Constraint) bool {
	left, hasLeft := operand(node, c.Left)
	right, hasRight := operand(node, c.Right)
	switch c.Operator {
	case model.OpDistinctHosts, model.OpDistinctInJob:
		return true
	case model.OpIsSet, model.OpDistinctProperty, model.OpDistinctPropertyInJob:
		return hasLeft
	case model.OpIsNotSet:
		return !hasLeft
	case model.OpNotEqual:
		return hasLeft != hasRight || left != right
	default:
		return hasLeft && hasRight && holds(left, c.Operator, right)
	}
}

func operand(node *model.Node, text string) (value string, ok bool) {
	if strings.HasPrefix(text, "${") && strings.HasSuffix(text, "}") {
		return node.Resolve(text[2 : len(text)-1])
	}
	return text, true
}

func holds(left string, op model.Operator, right string) bool {
	switch op {
	case model.OpEqual:
		return left == right
	case model.OpLess:
		return order(left, right) < 0
	case model.OpLessOrEqual:
		return order(left, right) <= 0
	case model.OpGreater:
		return order(left, right) > 0
	case model.OpGreaterOrEqual:
		return order(left, right) >= 0
	case model.OpRegexp:
		matched, err := regexp.MatchString(right, left)
		return matched && err == nil
	case model.OpVersion:
		return versionWithin(left, right)
	case model.OpSemver:
		return semverWithin(left, right)
	case model.OpSetContains:
		return !slices.ContainsFunc(items(right), func(item string) bool { return !slices.Contains(items(left), item) })
	case model.OpSetContainsAny:
		return slices.ContainsFunc(items(right), func(item string) bool { return slices.Contains(items(left), item) })
	default:
		return false
	}
}

// order compares numbers by value, and anything else as text.
func order(left, right string) int {
	x, errLeft := strconv.ParseFloat(left, 64)
	y, errRight := strconv.ParseFloat(right, 64)
	if errLeft == nil && errRight == nil {
		return cmp.Compare(x, y)
	}
	return cmp.Compare(left, right)
}

func items(list string) []string {
	all := strings.Split(list, ",")
	for i := range all {
		all[i] = strings.TrimSpace(all[i])
	}
	return all
}

func versionWithin(text, limits string) bool {
	v, err := version.NewVersion(text)
	if err != nil {
		return false
	}
	constraints, err := version.NewConstraint(limits)
	return err == nil && constraints.Check(v)
}

// semverWithin differs from versionWithin in ordering a pre-release like any other
// version, so that 1.3.0-beta meets ">= 1.2".
func semverWithin(text, limits string) bool {
	v, err := version.NewSemver(text)
	if err != nil {
		return false
	}
	for _, limit := range items(limits) {
		number := strings.TrimLeft(limit, "<>=! ")
		bound, err := version.NewSemver(number)
		if err != nil {
			return false
		}
		op := model.Operator(cmp.Or(strings.TrimSpace(strings.TrimSuffix(limit, number)), "="))
		sign := strconv.Itoa(v.Compare(bound))
		if op == model.OpNotEqual && sign == "0" || op != model.OpNotEqual && !holds(sign, op, "0") {
			return false
		}
	}
	return true
}
