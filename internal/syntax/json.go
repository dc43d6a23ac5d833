package syntax

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/berth-project/berth/internal/jsonshape"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/problem/userfile"
)

// readJSON does without HCL's reader of JSON, which takes a closing quote for part of some characters.
func readJSON(source *userfile.Source) (Node, error) {
	if jsonshape.Of(source.Text).Depth > maxDepth {
		return Node{}, problem.New(problem.Invalid, "%s: "+tooDeep, source.Name, maxDepth)
	}
	if err := source.CheckJSON(); err != nil {
		return Node{}, err
	}
	decoder := json.NewDecoder(bytes.NewReader(source.Text))
	decoder.UseNumber()
	return fromJSON(source, decoder), nil
}

// fromJSON reads the next key or value of a document that is known to be valid.
func fromJSON(source *userfile.Source, decoder *json.Decoder) Node {
	rest := bytes.TrimLeft(source.Text[decoder.InputOffset():], " \t\r\n,:")
	n := Node{Place: source.Place(len(source.Text) - len(rest))}
	token, _ := decoder.Token()
	switch token := token.(type) {
	case string:
		n.Kind, n.Text = Text, token
	case json.Number:
		n.Kind, n.Text = Number, token.String()
	case bool:
		n.Kind, n.Text = Boolean, strconv.FormatBool(token)
	case json.Delim:
		if n.Kind = List; token == '{' {
			n.Kind = Object
		}
		for decoder.More() {
			child := fromJSON(source, decoder)
			if key := child; n.Kind == Object {
				child = fromJSON(source, decoder)
				child.Key, child.Place = key.Text, key.Place
			}
			n.Children = append(n.Children, child)
		}
		_, _ = decoder.Token() // The closing bracket.
	}
	return n
}
