package volspec

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"

	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"
	"github.com/hashicorp/hcl/hcl/scanner"
	hclstrconv "github.com/hashicorp/hcl/hcl/strconv"
	"github.com/hashicorp/hcl/hcl/token"
	"github.com/hashicorp/hcl/v2"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"

	"github.com/berth-project/berth/internal/problem"
)

// node is a value of either syntax. A block and an object are the same thing.
type node struct {
	kind kind
	// key is set on the children of an object, where it may repeat.
	key string
	// place is that of the key, if there is one.
	place problem.Place
	// text is the content of a string, or the spelling of a number or a boolean.
	text     string
	children []node
}

type kind int

const (
	null kind = iota
	text
	number
	boolean
	list
	object
)

// maxDepth is far more nesting than a volume has, and far less than exhausts the stack.
const maxDepth = 100

func readHCL(source *problem.Source) (node, error) {
	if err := checkTokens(source); err != nil {
		return node{}, err
	}
	file, err := parser.ParseDontErrorOnDuplicateKeys(source.Text)
	if err != nil {
		return node{}, syntaxError(source, err)
	}
	items, _ := file.Node.(*ast.ObjectList)
	root := fromHCL(source, &ast.ObjectType{List: items})
	root.place = source.Place(0)
	return root, nil
}

// checkTokens finds what the HCL1 parser would let pass or panic on.
func checkTokens(source *problem.Source) error {
	var mistakes problem.Mistakes
	scan := scanner.New(source.Text)
	scan.Error = func(at token.Pos, message string) {
		mistakes.Add(source.Place(max(at.Offset, 0)), "%s; check the quotes on this line", message)
	}
	var open []problem.Place
	for previous := (token.Token{}); len(mistakes) == 0; {
		next := scan.Scan()
		at := source.Place(max(next.Pos.Offset, 0))
		switch {
		case len(mistakes) > 0 || next.Type == token.COMMENT:
			continue
		case previous.Type == token.ASSIGN && (next.Type == token.EOF || next.Type == token.RBRACE):
			mistakes.Add(source.Place(previous.Pos.Offset), `a value is missing after "="`)
		case next.Type == token.EOF && len(open) > 0:
			mistakes.Add(open[len(open)-1], "this bracket is never closed")
		case next.Type == token.EOF:
			return nil
		case next.Type == token.LBRACE || next.Type == token.LBRACK:
			if open = append(open, at); len(open) > maxDepth {
				mistakes.Add(at, "this is nested too deeply")
			}
		case next.Type == token.RBRACE || next.Type == token.RBRACK:
			open = open[:max(len(open)-1, 0)]
		case next.Type == token.STRING:
			if _, err := hclstrconv.Unquote(next.Text); err != nil {
				mistakes.Add(at, `this string is malformed; write a backslash as \\, and close each "${"`)
			}
		}
		previous = next
	}
	return mistakes.Err()
}

// harmless matches the parser's messages that name kinds of token and quote no text.
var harmless = regexp.MustCompile(`^[a-zA-Z ,:|!]+: [A-Z]+$`)

func syntaxError(source *problem.Source, err error) error {
	at := source.Place(0)
	message := `invalid syntax; write key = "value" with the value in double quotes, or key { … }`
	if located, ok := errors.AsType[*parser.PosError](err); ok {
		at = source.Place(max(located.Pos.Offset, 0))
		if said := located.Err.Error(); harmless.MatchString(said) {
			message = "invalid syntax (" + said + "); check the quotes, commas and braces up to here"
		}
	}
	return problem.Mistakes{{Place: at, Message: message}}.Err()
}

func fromHCL(source *problem.Source, value ast.Node) node {
	n := node{place: source.Place(value.Pos().Offset)}
	switch value := value.(type) {
	case *ast.LiteralType:
		n.kind, n.text = fromToken(value.Token)
	case *ast.ListType:
		n.kind = list
		for _, element := range value.List {
			n.children = append(n.children, fromHCL(source, element))
		}
	case *ast.ObjectType:
		n.kind = object
		for _, item := range value.List.Items {
			n.children = append(n.children, fromItem(source, item.Keys, item.Val))
		}
	}
	return n
}

// fromItem reads `a b { … }` as `a { b { … } }`, as HCL1 defines it.
func fromItem(source *problem.Source, keys []*ast.ObjectKey, value ast.Node) node {
	var n node
	if len(keys) == 1 {
		n = fromHCL(source, value)
	} else {
		n = node{kind: object, children: []node{fromItem(source, keys[1:], value)}}
	}
	_, n.key = fromToken(keys[0].Token)
	n.place = source.Place(keys[0].Pos().Offset)
	return n
}

func fromToken(t token.Token) (kind, string) {
	switch t.Type {
	case token.BOOL:
		return boolean, t.Text
	case token.NUMBER, token.FLOAT:
		return number, t.Text
	default:
		content, _ := t.Value().(string)
		return text, content
	}
}

func readJSON(source *problem.Source) (node, error) {
	if err := source.CheckJSON(); err != nil {
		return node{}, err
	}
	expr, diags := hcljson.ParseExpression(source.Text, source.Name)
	if diags.HasErrors() {
		return node{}, problem.Mistakes{{Place: source.Place(diags[0].Subject.Start.Byte), Message: diags[0].Summary}}.Err()
	}
	return fromJSON(source, expr), nil
}

func fromJSON(source *problem.Source, expr hcl.Expression) node {
	n := node{place: source.Place(expr.Range().Start.Byte)}
	switch spelling := expr.Range().SliceBytes(source.Text); {
	case bytes.HasPrefix(spelling, []byte("{")):
		n.kind = object
		pairs, _ := hcl.ExprMap(expr)
		for _, pair := range pairs {
			key, child := fromJSON(source, pair.Key), fromJSON(source, pair.Value)
			child.key, child.place = key.text, key.place
			n.children = append(n.children, child)
		}
	case bytes.HasPrefix(spelling, []byte("[")):
		n.kind = list
		elements, _ := hcl.ExprList(expr)
		for _, element := range elements {
			n.children = append(n.children, fromJSON(source, element))
		}
	default:
		n.kind, n.text = fromJSONLiteral(expr, string(spelling))
	}
	return n
}

func fromJSONLiteral(expr hcl.Expression, spelling string) (kind, string) {
	switch value, _ := expr.Value(nil); {
	case value.IsNull():
		return null, ""
	case value.Type() == cty.Bool:
		return boolean, strconv.FormatBool(value.True())
	case value.Type() == cty.Number:
		return number, spelling
	default:
		return text, unquoteJSON(spelling)
	}
}

// unquoteJSON keeps a string's bytes, where HCL would normalize their Unicode form.
func unquoteJSON(quoted string) (content string) {
	_ = json.Unmarshal([]byte(quoted), &content) // CheckJSON has accepted it.
	return content
}
