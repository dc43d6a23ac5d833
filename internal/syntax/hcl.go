package syntax

import (
	"errors"
	"regexp"

	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"
	"github.com/hashicorp/hcl/hcl/scanner"
	hclstrconv "github.com/hashicorp/hcl/hcl/strconv"
	"github.com/hashicorp/hcl/hcl/token"

	"github.com/berth-project/berth/internal/problem/userfile"
)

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
