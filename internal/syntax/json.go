package syntax

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"

	"github.com/berth-project/berth/internal/jsonshape"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/problem/userfile"
)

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
