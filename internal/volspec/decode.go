package volspec

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/problem/userfile"
	"github.com/berth-project/berth/internal/syntax"
)

// decoder turns nodes into values. It goes on after a mistake, to find the others.
type decoder struct {
	positions userfile.Positions
	mistakes  userfile.Mistakes
}

// reader takes in the value of one key.
type reader func(n syntax.Node, at userfile.Path)

// keys are the keys that a block may hold.
type keys map[string]reader

// block reads the keys of a block. As in HCL1, the last of several attributes wins.
func (d *decoder) block(n syntax.Node, at userfile.Path, known keys) {
	for _, body := range n.Bodies(&d.mistakes) {
		for _, child := range body.Children {
			name := strings.ToLower(child.Key)
			read, ok := known[name]
			switch {
			case !ok:
				d.mistakes.Add(child.Place, "unknown key %q%s", child.Key, problem.Suggest(child.Key, slices.Collect(maps.Keys(known))))
			case child.Kind != syntax.Null:
				d.positions[at.Field(name)] = child.Place
				read(child, at.Field(name))
			}
		}
	}
}

// repeated reads a block that may occur many times, and appends each to a list.
func repeated[T any](d *decoder, into *[]*T, keysOf func(*T) keys) reader {
	return func(n syntax.Node, at userfile.Path) {
		for _, body := range n.Bodies(&d.mistakes) {
			element, at := new(T), at.Index(len(*into))
			d.positions[at] = body.Place
			d.block(body, at, keysOf(element))
			*into = append(*into, element)
		}
	}
}

// scalar returns a value as Nomad coerces it to a string: true is "1", and 0755 is "493".
func (d *decoder) scalar(n syntax.Node, name string) string {
	switch n.Kind {
	case syntax.Boolean:
		if n.Text == "true" {
			return "1"
		}
		return "0"
	case syntax.Number:
		if whole, err := strconv.ParseInt(n.Text, 0, 64); err == nil {
			return strconv.FormatInt(whole, 10)
		}
		if fraction, err := strconv.ParseFloat(n.Text, 64); err == nil && strings.ContainsAny(n.Text, ".eE") {
			return strconv.FormatFloat(fraction, 'f', -1, 64)
		}
	case syntax.List, syntax.Object:
		d.mistakes.Add(n.Place, `%s must be a single value; write it in double quotes`, name)
	case syntax.Null, syntax.Text:
	}
	return n.Text
}

func stringInto[S ~string](d *decoder, into *S) reader {
	return func(n syntax.Node, _ userfile.Path) { *into = S(d.scalar(n, n.Key)) }
}

// stringsInto takes a lone string for a list of one.
func (d *decoder) stringsInto(into *[]string) reader {
	return func(n syntax.Node, _ userfile.Path) {
		elements := n.Elements()
		*into = make([]string, len(elements))
		for i, element := range elements {
			(*into)[i] = d.scalar(element, "each of "+n.Key)
		}
	}
}

func (d *decoder) mapInto(into *map[string]string) reader {
	return func(n syntax.Node, at userfile.Path) {
		if *into == nil {
			*into = map[string]string{}
		}
		for _, body := range n.Bodies(&d.mistakes) {
			for _, child := range body.Children {
				d.positions[at.Key(child.Key)] = child.Place
				(*into)[child.Key] = d.scalar(child, "each value in "+n.Key)
			}
		}
	}
}

func (d *decoder) bytesInto(into *int64) reader {
	return func(n syntax.Node, _ userfile.Path) {
		spelling := d.scalar(n, n.Key)
		if spelling == "" {
			return
		}
		size, ok := model.ParseSize(spelling)
		if !ok || n.Kind == syntax.Boolean {
			d.mistakes.Add(n.Place, `%s is not a size; write it like "10GiB", "1.5GB" or "500MB"`, n.Key)
			return
		}
		*into = size
	}
}
