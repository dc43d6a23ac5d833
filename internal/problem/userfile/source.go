// Package userfile holds the text of a file that a user wrote, and says where in it something is wrong.
package userfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"path"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/berth-project/berth/internal/problem"
)

// maxSourceBytes is more than the store could hold of a job or a volume.
const maxSourceBytes = 1 << 20

// Source is the text of a user's file, the same whichever editor saved it: UTF-8
// without a byte-order mark, with lines that end in a line feed.
type Source struct {
	Name string
	Text []byte
	// lineStarts holds the offset of each line.
	lineStarts []int
}

// NewSource checks that data is text, and evens out the ways of saving it.
func NewSource(name string, data []byte) (*Source, error) {
	if len(data) > maxSourceBytes {
		return nil, problem.New(problem.Invalid, "%s: the file is larger than 1 MiB; is it the right one?", name)
	}
	text := bytes.ReplaceAll(bytes.TrimPrefix(data, []byte("\uFEFF")), []byte("\r\n"), []byte("\n"))
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	s := &Source{Name: name, Text: text, lineStarts: []int{0}}
	for offset := 0; offset < len(text); {
		r, size := utf8.DecodeRune(text[offset:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			return nil, problem.New(problem.Invalid, "%s: this is not UTF-8 text; save the file as UTF-8", s.Place(offset))
		}
		offset += size
		if r == '\n' {
			s.lineStarts = append(s.lineStarts, offset)
		}
	}
	return s, nil
}

// Place returns the place of the byte at that offset of Text.
func (s *Source) Place(offset int) Place {
	line, _ := slices.BinarySearch(s.lineStarts, offset+1)
	return Place{File: s.Name, Line: line, Column: offset - s.lineStarts[line-1] + 1}
}

// LooksLikeJSON reports whether the name says so, or the text opens with a brace,
// as no HCL file does.
func (s *Source) LooksLikeJSON() bool {
	return path.Ext(s.Name) == ".json" || bytes.HasPrefix(bytes.TrimSpace(s.Text), []byte("{"))
}

// quotedCharacter is the part of a JSON syntax error that comes from the file.
var quotedCharacter = regexp.MustCompile(`^invalid character '.+?' `)

// CheckJSON reports the first syntax error, without quoting any of the text.
func (s *Source) CheckJSON() error {
	err := json.Unmarshal(s.Text, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return problem.New(problem.Invalid, "%s: invalid JSON: %s; check the commas, quotes and brackets up to here",
			s.Place(max(int(syntax.Offset)-1, 0)), quotedCharacter.ReplaceAllString(syntax.Error(), "unexpected character "))
	}
	return err
}
