package jobspec

import (
	"errors"
	"regexp"
	resyntax "regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"go.yaml.in/yaml/v3"

	"github.com/berth-project/berth/internal/jsonshape"
)

// A cost says beforehand what a call will take. The arguments are known, and of the function's types.
type cost func(b *budget, args []cty.Value) int

// costs covers the functions that can take far more than their arguments weigh.
var costs = map[string]cost{
	"bcrypt":        bcryptCost,
	"csvdecode":     perByte(elementCost / 2),
	"distinct":      func(b *budget, args []cty.Value) int { return times(b.weigh(args[0]), args[0].LengthInt()/2) },
	"format":        func(b *budget, args []cty.Value) int { return formatCost(b, args[0].AsString(), args[1:]) },
	"formatlist":    formatListCost,
	"indent":        indentCost,
	"join":          joinCost,
	"jsondecode":    jsonCost,
	"jsonencode":    perByte(6),
	"parseint":      squared(64),
	"regex":         regexCost,
	"regex_replace": func(b *budget, args []cty.Value) int { return matchCost(b, args[1], args[0], args[2].AsString()) },
	"regexall":      regexCost,
	"replace":       replaceCost,
	"rsadecrypt":    squared(4),
	"setproduct":    productCost,
	"split":         func(_ *budget, args []cty.Value) int { return occurrences(args[1], args[0]) * elementCost },
	"urlencode":     perByte(3),
	"yamlencode":    perByte(6),
}

// charging returns the function with a check before each call.
func charging(fn function.Function, check func(args []cty.Value) error) function.Function {
	return function.New(&function.Spec{
		Params: fn.Params(), VarParam: fn.VarParam(), Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if !cty.TupleVal(args).IsWhollyKnown() {
				return cty.DynamicVal, nil
			}
			if err := check(args); err != nil {
				return cty.NilVal, err
			}
			return fn.Call(args)
		},
	})
}

// charge makes the costly functions of the library ask the budget first.
func (b *budget) charge(all library) library {
	for name, cost := range costs {
		all[name] = charging(all[name], func(args []cty.Value) error { return b.afford(cost(b, args)) })
	}
	all["yamldecode"] = charging(all["yamldecode"], b.affordYAML)
	return all
}

func (b *budget) afford(work int) error {
	if !b.spend(work) {
		return errors.New(b.breach)
	}
	return nil
}

func perByte(factor int) cost {
	return func(b *budget, args []cty.Value) int { return times(b.weigh(args[0]), factor) }
}

func squared(divisor int) cost {
	return func(b *budget, args []cty.Value) int {
		size := b.weigh(cty.TupleVal(args))
		return times(size, size/divisor)
	}
}

func lengthOf(value cty.Value) int {
	if value.IsNull() || !value.IsKnown() || !value.CanIterateElements() {
		return 0
	}
	return value.LengthInt()
}

// wholeNumber brings a number within 0 and the most that a cost can be.
func wholeNumber(value cty.Value) int {
	n, _ := value.AsBigFloat().Int64()
	return int(max(min(n, mostWork+1), 0))
}

func occurrences(text, part cty.Value) int { return strings.Count(text.AsString(), part.AsString()) }

func bcryptCost(_ *budget, args []cty.Value) int {
	const usual, highest, roundCost = 10, 31, 2 << 10
	if len(args) < 2 {
		return roundCost << usual
	}
	exponent := wholeNumber(args[1])
	if exponent < 4 { // The library takes these to mean its default.
		exponent = usual
	}
	return roundCost << min(exponent, highest)
}

func indentCost(_ *budget, args []cty.Value) int {
	return times(wholeNumber(args[0]), 1+strings.Count(args[1].AsString(), "\n"))
}

func joinCost(_ *budget, args []cty.Value) int {
	items := 0
	for _, list := range args[1:] {
		items += lengthOf(list)
	}
	return times(items, len(args[0].AsString()))
}

func replaceCost(_ *budget, args []cty.Value) int {
	return times(occurrences(args[0], args[1]), len(args[2].AsString()))
}

func productCost(b *budget, args []cty.Value) int {
	rows, rowCost := 1, elementCost
	for _, set := range args {
		rows, rowCost = times(rows, lengthOf(set)), rowCost+b.weigh(set)/max(lengthOf(set), 1)
	}
	return times(rows, 4*rowCost) // Each row is built, and then hashed or sorted.
}

func regexCost(b *budget, args []cty.Value) int { return matchCost(b, args[0], args[1], "") }

// matchCost counts the matches, once the search for them is paid for.
func matchCost(b *budget, pattern, subject cty.Value, replacement string) int {
	if !b.spend(times(len(pattern.AsString()), stepCost)) {
		return 0
	}
	parsed, err := resyntax.Parse(pattern.AsString(), resyntax.Perl)
	if err != nil {
		return 0
	}
	text, matches := subject.AsString(), 0
	program, err := resyntax.Compile(parsed.Simplify())
	if err != nil || !b.spend(times(len(program.Inst), stepCost+len(text))) {
		return 0
	}
	compiled, err := regexp.Compile(pattern.AsString())
	if err != nil {
		return 0
	}
	compiled.ReplaceAllStringFunc(text, func(string) string { matches++; return "" })
	return times(matches, len(replacement)+elementCost*(1+compiled.NumSubexp())) + times(strings.Count(replacement, "$"), len(text))
}

// verb matches one verb of format(): its width, precision, argument and letter.
var verb = regexp.MustCompile(`%[-+# 0]*(\d*)(?:\.(\d*))?(?:\[(\d+)\])?([a-zA-Z%])`)

func formatCost(b *budget, format string, args []cty.Value) int {
	if !b.spend(len(format) + strings.Count(format, "%")*stepCost) {
		return 0
	}
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits) // It gives the largest int for a longer number, and 0 for none.
		return min(n, mostWork+1)
	}
	total, next := 0, 0
	for _, match := range verb.FindAllStringSubmatch(format, -1) {
		width, precision, position, letter := match[1], match[2], match[3], match[4]
		if letter == "%" {
			continue
		}
		if position != "" {
			next = number(position) - 1
		}
		if next >= 0 && next < len(args) {
			b.weigh(asFormatted(args[next], letter))
		}
		total, next = total+4*(number(width)+number(precision)), next+1
	}
	return total
}

// asFormatted is the number that a numeric verb makes of a string, or else the value.
func asFormatted(value cty.Value, letter string) cty.Value {
	if strings.ContainsAny(letter, "bdoxXeEfgG") {
		if number, err := convert.Convert(value, cty.Number); err == nil {
			return number
		}
	}
	return value
}

func formatListCost(b *budget, args []cty.Value) int {
	rows, lists := 1, map[int][]cty.Value{}
	for i, arg := range args[1:] {
		if lengthOf(arg) > 0 && !isMapping(arg.Type()) {
			rows, lists[i] = arg.LengthInt(), arg.AsValueSlice()
		}
	}
	for row, values := 0, slices.Clone(args[1:]); row < rows; row++ {
		for i, list := range lists {
			values[i] = list[row%len(list)]
		}
		if !b.spend(len(values)*elementCost + formatCost(b, args[0].AsString(), values)) {
			break
		}
	}
	return 0
}

// jsonCost allows for a decoder that reads a value once for each level around it.
func jsonCost(b *budget, args []cty.Value) int {
	text := args[0].AsString()
	shape := jsonshape.Of([]byte(text))
	b.require(shape.Depth <= maxDepth, tooDeep)
	return times(len(text), 1+shape.Depth) + times(shape.Values, stepCost)
}

// affordYAML reads the text with a parser that bounds nesting and leaves aliases as they are.
func (b *budget) affordYAML(args []cty.Value) error {
	if args[0].IsNull() {
		return nil
	}
	text := args[0].AsString()
	if err := b.afford(times(len(text), elementCost)); err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return err
	}
	b.weighYAML(&document, 0)
	return b.afford(0)
}

func (b *budget) weighYAML(node *yaml.Node, depth int) bool {
	if !b.require(depth <= maxDepth, tooDeep) || !b.spend(stepCost+len(node.Value)) {
		return false
	}
	if node.Alias != nil {
		return b.weighYAML(node.Alias, depth+1)
	}
	return !slices.ContainsFunc(node.Content, func(part *yaml.Node) bool { return !b.weighYAML(part, depth+1) })
}
