package userfile

import (
	"strconv"
)

// Finding is a remark on one field of a submitted job or volume.
type Finding struct {
	// Path names the field as a file spells it, such as
	// group["db"].task["main"].volume_mount[0].destination. Labelled blocks go by
	// label, repeated ones by position, and the empty path is the whole document.
	Path    string
	Message string
	// Refusal is false for a warning, which does not stop the submission.
	Refusal bool
}

func (f Finding) String() string {
	if f.Path == "" {
		return f.Message
	}
	return f.Path + ": " + f.Message
}

// Path builds a [Finding.Path]. The zero value is the whole document.
type Path string

// Field is the path of an attribute, or of a block that occurs once.
func (p Path) Field(name string) Path {
	if p == "" {
		return Path(name)
	}
	return p + "." + Path(name)
}

// Index is the path of one of a list's elements, or of a repeated block.
func (p Path) Index(i int) Path { return p + "[" + Path(strconv.Itoa(i)) + "]" }

// Key is the path of a labelled block, or of an entry in a map such as env.
func (p Path) Key(key string) Path { return p + "[" + Path(strconv.Quote(key)) + "]" }
