package syntax

import (
	"github.com/hashicorp/hcl/hcl/scanner"
	"github.com/hashicorp/hcl/hcl/token"

	"github.com/berth-project/berth/internal/problem/userfile"
)

// ParseUnfinished is [Parse] for a file that may end in a key and its "=". It leaves that key out, and names it.
func ParseUnfinished(name string, data []byte) (root Node, unfinished string, err error) {
	if root, err = Parse(name, data); err == nil {
		return root, "", nil
	}
	if finished, key := cutLastKey(name, data); key != "" {
		if root, again := Parse(name, finished); again == nil {
			return root, key, nil
		}
	}
	return Node{}, "", err
}

// cutLastKey returns no key unless the text ends in one without a value.
func cutLastKey(name string, data []byte) (before []byte, key string) {
	source, err := userfile.NewSource(name, data)
	if err != nil || source.LooksLikeJSON() {
		return nil, ""
	}
	scan := scanner.New(source.Text)
	scan.Error = func(token.Pos, string) {} // They are counted all the same.
	var previous, last token.Token
	for next := scan.Scan(); next.Type != token.EOF && scan.ErrorCount == 0; next = scan.Scan() {
		if next.Type != token.COMMENT {
			previous, last = last, next
		}
	}
	if scan.ErrorCount > 0 || last.Type != token.ASSIGN || previous.Type != token.IDENT && previous.Type != token.STRING {
		return nil, ""
	}
	return source.Text[:previous.Pos.Offset], previous.Text
}
