package volspec

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// decoder turns nodes into values. It goes on after a mistake, to find the others.
type decoder struct {
	positions problem.Positions
	mistakes  problem.Mistakes
}

// reader takes in the value of one key.
type reader func(n node, at problem.Path)

// keys are the keys that a block may hold.
type keys map[string]reader

// block reads the keys of a block. As in HCL1, the last of several attributes wins.
func (d *decoder) block(n node, at problem.Path, known keys) {
	for _, body := range d.bodies(n) {
		for _, child := range body.children {
			name := strings.ToLower(child.key)
			read, ok := known[name]
			switch {
			case !ok:
				d.mistakes.Add(child.place, "unknown key %q%s", child.key, problem.Suggest(child.key, slices.Collect(maps.Keys(known))))
			case child.kind != null:
				d.positions[at.Field(name)] = child.place
				read(child, at.Field(name))
			}
		}
	}
}

// bodies returns the objects that a key stands for: JSON spells repeated blocks as a list.
func (d *decoder) bodies(n node) []node {
	bodies := []node{n}
	if n.kind == list {
		bodies = n.children
	}
	if slices.ContainsFunc(bodies, func(body node) bool { return body.kind != object }) {
		d.mistakes.Add(n.place, "%s must be a block; write %[1]s { … }", n.key)
		return nil
	}
	return bodies
}

// repeated reads a block that may occur many times, and appends each to a list.
func repeated[T any](d *decoder, into *[]*T, keysOf func(*T) keys) reader {
	return func(n node, at problem.Path) {
		for _, body := range d.bodies(n) {
			element, at := new(T), at.Index(len(*into))
			d.positions[at] = body.place
			d.block(body, at, keysOf(element))
			*into = append(*into, element)
		}
	}
}

// scalar returns a value as Nomad coerces it to a string: true is "1", and 0755 is "493".
func (d *decoder) scalar(n node, name string) string {
	switch n.kind {
	case boolean:
		if n.text == "true" {
			return "1"
		}
		return "0"
	case number:
		if whole, err := strconv.ParseInt(n.text, 0, 64); err == nil {
			return strconv.FormatInt(whole, 10)
		}
		if fraction, err := strconv.ParseFloat(n.text, 64); err == nil && strings.ContainsAny(n.text, ".eE") {
			return strconv.FormatFloat(fraction, 'f', -1, 64)
		}
	case list, object:
		d.mistakes.Add(n.place, `%s must be a single value; write it in double quotes`, name)
	case null, text:
	}
	return n.text
}

func stringInto[S ~string](d *decoder, into *S) reader {
	return func(n node, _ problem.Path) { *into = S(d.scalar(n, n.key)) }
}

// stringsInto takes a lone string for a list of one.
func (d *decoder) stringsInto(into *[]string) reader {
	return func(n node, _ problem.Path) {
		elements := []node{n}
		if n.kind == list {
			elements = n.children
		}
		*into = make([]string, len(elements))
		for i, element := range elements {
			(*into)[i] = d.scalar(element, "each of "+n.key)
		}
	}
}

func (d *decoder) mapInto(into *map[string]string) reader {
	return func(n node, at problem.Path) {
		if *into == nil {
			*into = map[string]string{}
		}
		for _, body := range d.bodies(n) {
			for _, child := range body.children {
				d.positions[at.Key(child.key)] = child.place
				(*into)[child.key] = d.scalar(child, "each value in "+n.key)
			}
		}
	}
}

func (d *decoder) bytesInto(into *int64) reader {
	return func(n node, _ problem.Path) {
		spelling := d.scalar(n, n.key)
		if spelling == "" {
			return
		}
		size, ok := model.ParseSize(spelling)
		if !ok || n.kind == boolean {
			d.mistakes.Add(n.place, `%s is not a size; write it like "10GiB", "1.5GB" or "500MB"`, n.key)
			return
		}
		*into = size
	}
}
