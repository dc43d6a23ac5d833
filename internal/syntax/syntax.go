// Package syntax reads HCL1 or JSON into one kind of tree. No message here quotes a value, which may be a secret.
package syntax

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"
	"github.com/hashicorp/hcl/hcl/scanner"
	hclstrconv "github.com/hashicorp/hcl/hcl/strconv"
	"github.com/hashicorp/hcl/hcl/token"
	"github.com/hashicorp/hcl/v2"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"

	"github.com/berth-project/berth/internal/jsonshape"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/problem/userfile"
)

// Node is a value of either syntax. A block and an object are the same thing.
type Node struct {
	Kind Kind
	// Key is set on the children of an object, where it may repeat.
	Key string
	// Place is that of the key, if there is one.
	Place userfile.Place
	// Text is the content of a string, or the spelling of a number or a boolean.
	Text     string
	Children []Node
}

// Kind is the type of a value.
type Kind int

// The kinds.
const (
	Null Kind = iota
	Text
	Number
	Boolean
	List
	Object
)

// maxDepth is far more nesting than a volume or a policy has, and far less than exhausts the stack.
const maxDepth = 100

const tooDeep = "this is nested too deeply; the limit is %d levels"

// Parse returns the top of a file.
func Parse(name string, data []byte) (Node, error) {
	source, err := userfile.NewSource(name, data)
	switch {
	case err != nil:
		return Node{}, err
	case source.LooksLikeJSON():
		return readJSON(source)
	default:
		return readHCL(source)
	}
}

// Bodies returns the objects that a key stands for: JSON spells repeated blocks as a list.
func (n Node) Bodies(mistakes *userfile.Mistakes) []Node {
	bodies := n.Elements()
	if slices.ContainsFunc(bodies, func(body Node) bool { return body.Kind != Object }) {
		mistakes.Add(n.Place, "%s must be a block; write %[1]s { … }", n.Key)
		return nil
	}
	return bodies
}

// Elements takes a lone value for a list of one.
func (n Node) Elements() []Node {
	if n.Kind == List {
		return n.Children
	}
	return []Node{n}
}

func readHCL(source *userfile.Source) (Node, error) {
	if err := checkTokens(source); err != nil {
		return Node{}, err
	}
	file, err := parser.ParseDontErrorOnDuplicateKeys(source.Text)
	if err != nil {
		return Node{}, syntaxError(source, err)
	}
	items, _ := file.Node.(*ast.ObjectList)
	root := fromHCL(source, &ast.ObjectType{List: items})
	root.Place = source.Place(0)
	return root, nil
}

// checkTokens finds what the HCL1 parser would let pass or panic on.
func checkTokens(source *userfile.Source) error {
	var mistakes userfile.Mistakes
	scan := scanner.New(source.Text)
	scan.Error = func(at token.Pos, message string) {
		mistakes.Add(source.Place(max(at.Offset, 0)), "%s; check the quotes on this line", message)
	}
	var open []userfile.Place
	labels := 0 // Each of the words before a block is a level too.
	for previous := (token.Token{}); len(mistakes) == 0; {
		next := scan.Scan()
		at := source.Place(max(next.Pos.Offset, 0))
		if len(mistakes) > 0 || next.Type == token.COMMENT {
			continue
		}
		if labels++; next.Type != token.IDENT && next.Type != token.STRING {
			labels = 0
		}
		switch {
		case labels > maxDepth:
			mistakes.Add(at, tooDeep, maxDepth)
		case previous.Type == token.ASSIGN && (next.Type == token.EOF || next.Type == token.RBRACE):
			mistakes.Add(source.Place(previous.Pos.Offset), `a value is missing after "="`)
		case next.Type == token.EOF && len(open) > 0:
			mistakes.Add(open[len(open)-1], "this bracket is never closed")
		case next.Type == token.EOF:
			return nil
		case next.Type == token.LBRACE || next.Type == token.LBRACK:
			if open = append(open, at); len(open) > maxDepth {
				mistakes.Add(at, tooDeep, maxDepth)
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

func syntaxError(source *userfile.Source, err error) error {
	at := source.Place(0)
	message := `invalid syntax; write key = "value" with the value in double quotes, or key { … }`
	if located, ok := errors.AsType[*parser.PosError](err); ok {
		at = source.Place(max(located.Pos.Offset, 0))
		if said := located.Err.Error(); harmless.MatchString(said) {
			message = "invalid syntax (" + said + "); check the quotes, commas and braces up to here"
		}
	}
	return userfile.Mistakes{{Place: at, Message: message}}.Err()
}

func fromHCL(source *userfile.Source, value ast.Node) Node {
	n := Node{Place: source.Place(value.Pos().Offset)}
	switch value := value.(type) {
	case *ast.LiteralType:
		n.Kind, n.Text = fromToken(value.Token)
	case *ast.ListType:
		n.Kind = List
		for _, element := range value.List {
			n.Children = append(n.Children, fromHCL(source, element))
		}
	case *ast.ObjectType:
		n.Kind = Object
		for _, item := range value.List.Items {
			n.Children = append(n.Children, fromItem(source, item.Keys, item.Val))
		}
	}
	return n
}

// fromItem reads `a b { … }` as `a { b { … } }`, as HCL1 defines it.
func fromItem(source *userfile.Source, keys []*ast.ObjectKey, value ast.Node) Node {
	var n Node
	if len(keys) == 1 {
		n = fromHCL(source, value)
	} else {
		n = Node{Kind: Object, Children: []Node{fromItem(source, keys[1:], value)}}
	}
	_, n.Key = fromToken(keys[0].Token)
	n.Place = source.Place(keys[0].Pos().Offset)
	return n
}

func fromToken(t token.Token) (Kind, string) {
	switch t.Type {
	case token.BOOL:
		return Boolean, t.Text
	case token.NUMBER, token.FLOAT:
		return Number, t.Text
	default:
		content, _ := t.Value().(string)
		return Text, content
	}
}

func readJSON(source *userfile.Source) (Node, error) {
	if jsonshape.Of(source.Text).Depth > maxDepth {
		return Node{}, problem.New(problem.Invalid, "%s: "+tooDeep, source.Name, maxDepth)
	}
	if err := source.CheckJSON(); err != nil {
		return Node{}, err
	}
	expr, diags := hcljson.ParseExpression(source.Text, source.Name)
	if diags.HasErrors() {
		return Node{}, userfile.Mistakes{{Place: source.Place(diags[0].Subject.Start.Byte), Message: diags[0].Summary}}.Err()
	}
	return fromJSON(source, expr), nil
}

func fromJSON(source *userfile.Source, expr hcl.Expression) Node {
	n := Node{Place: source.Place(expr.Range().Start.Byte)}
	switch spelling := expr.Range().SliceBytes(source.Text); {
	case bytes.HasPrefix(spelling, []byte("{")):
		n.Kind = Object
		pairs, _ := hcl.ExprMap(expr)
		for _, pair := range pairs {
			key, child := fromJSON(source, pair.Key), fromJSON(source, pair.Value)
			child.Key, child.Place = key.Text, key.Place
			n.Children = append(n.Children, child)
		}
	case bytes.HasPrefix(spelling, []byte("[")):
		n.Kind = List
		elements, _ := hcl.ExprList(expr)
		for _, element := range elements {
			n.Children = append(n.Children, fromJSON(source, element))
		}
	default:
		n.Kind, n.Text = fromJSONLiteral(expr, string(spelling))
	}
	return n
}

func fromJSONLiteral(expr hcl.Expression, spelling string) (Kind, string) {
	switch value, _ := expr.Value(nil); {
	case value.IsNull():
		return Null, ""
	case value.Type() == cty.Bool:
		return Boolean, strconv.FormatBool(value.True())
	case value.Type() == cty.Number:
		return Number, spelling
	default:
		return Text, unquoteJSON(spelling)
	}
}

// unquoteJSON keeps a string's bytes, where HCL would normalize their Unicode form.
func unquoteJSON(quoted string) (content string) {
	_ = json.Unmarshal([]byte(quoted), &content) // CheckJSON has accepted it.
	return content
}
