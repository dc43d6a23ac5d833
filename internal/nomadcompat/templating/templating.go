// Package templating says what a job's template may hold, and where it may be written.
//
// The server asks at submission and the node asks again before it renders, so the two
// cannot disagree. Neither question needs the library that does the rendering.
package templating

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template/parse"

	"github.com/berth-project/berth/internal/model"
)

// mostMistakes are reported of one template.
const mostMistakes = 20

// Check returns the template's syntax error, or else one error for each function that
// it must not call. Each begins with its line.
func Check(template model.Template) []error {
	calls, err := callsOf(template)
	if err != nil {
		return []error{errors.New("line " + strings.TrimPrefix(err.Error(), "template: :"))}
	}
	var mistakes []error
	seen := map[string]bool{}
	for _, call := range calls {
		if seen[call.Ident] || len(mistakes) == mostMistakes {
			continue
		}
		seen[call.Ident] = true
		if err := checkFunction(call.Ident); err != nil {
			line := 1 + strings.Count(template.Text[:call.Pos], "\n")
			mistakes = append(mistakes, fmt.Errorf("line %d: %w", line, err))
		}
	}
	return mistakes
}

// call is a mention of a function, with its first argument if that is written after it.
type call struct {
	*parse.IdentifierNode
	argument parse.Node
}

// callsOf returns the template's calls, in the order of the text.
func callsOf(template model.Template) ([]call, error) {
	root, trees := parse.New(""), map[string]*parse.Tree{}
	root.Mode = parse.SkipFuncCheck
	if _, err := root.Parse(template.Text, template.LeftDelimiter, template.RightDelimiter, trees); err != nil {
		return nil, err
	}
	var calls []call
	for tree := range maps.Values(trees) {
		calls = callsIn(calls, tree.Root)
	}
	slices.SortFunc(calls, func(a, b call) int { return int(a.Pos - b.Pos) })
	return calls, nil
}

// callsIn appends every mention of a function beneath the nodes.
func callsIn[N parse.Node](calls []call, nodes ...N) []call {
	for _, node := range nodes {
		if name, ok := parse.Node(node).(*parse.IdentifierNode); ok {
			calls = append(calls, call{IdentifierNode: name})
		}
		calls = callsBeneath(calls, node)
	}
	return calls
}

func callsBeneath(calls []call, node parse.Node) []call {
	switch node := node.(type) {
	case *parse.ListNode:
		if node != nil {
			return callsIn(calls, node.Nodes...)
		}
	case *parse.PipeNode:
		if node != nil {
			return callsIn(calls, node.Cmds...)
		}
	case *parse.CommandNode:
		first := len(calls)
		calls = callsIn(calls, node.Args...)
		if _, named := node.Args[0].(*parse.IdentifierNode); named && len(node.Args) > 1 {
			calls[first].argument = node.Args[1]
		}
		return calls
	case *parse.ChainNode:
		return callsIn(calls, node.Node)
	case *parse.ActionNode:
		return callsIn(calls, node.Pipe)
	case *parse.TemplateNode:
		return callsIn(calls, node.Pipe)
	case *parse.IfNode:
		return callsIn[parse.Node](calls, node.Pipe, node.List, node.ElseList)
	case *parse.RangeNode:
		return callsIn[parse.Node](calls, node.Pipe, node.List, node.ElseList)
	case *parse.WithNode:
		return callsIn[parse.Node](calls, node.Pipe, node.List, node.ElseList)
	}
	return calls
}
