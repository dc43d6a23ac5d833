// Package jsonshape measures JSON without decoding it, so that a limit can be applied first.
package jsonshape

// Shape is what decoding a text would build.
type Shape struct {
	// Depth is the deepest nesting of objects and lists.
	Depth   int
	Objects int
	// Values counts the members of objects and lists, and one for each that is empty.
	Values int
}

// Of measures the text. If that is not JSON, the shape covers at least the part before the mistake.
func Of(text []byte) (shape Shape) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{':
			shape.Objects++
			fallthrough
		case c == '[':
			depth++
			shape.Depth = max(shape.Depth, depth)
			shape.Values++
		case c == '}' || c == ']':
			depth--
		case c == ',':
			shape.Values++
		}
	}
	return shape
}
