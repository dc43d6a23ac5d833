// Package syntax reads HCL1 or JSON into one kind of tree. No message here quotes a value, which may be a secret.
package syntax

import (
	"slices"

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

// Scalar is the value as it was spelt.
func (n Node) Scalar(mistakes *userfile.Mistakes) string {
	if n.Kind == List || n.Kind == Object {
		mistakes.Add(n.Place, "%s must be a single value; write it in double quotes", n.Key)
	}
	return n.Text
}

// AddPairs copies the keys of a block, with their scalars, into the map.
func (n Node) AddPairs(to map[string]string, mistakes *userfile.Mistakes) {
	for _, body := range n.Bodies(mistakes) {
		for _, child := range body.Children {
			to[child.Key] = child.Scalar(mistakes)
		}
	}
}
