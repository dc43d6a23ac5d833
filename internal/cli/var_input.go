package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/problem/userfile"
	"github.com/berth-project/berth/internal/syntax"
)

// readVariable makes a variable of the arguments of `var put`. Any of them may be a
// secret, so errors give positions and quote nothing.
func (c *client) readVariable() (v *api.Variable, err error) {
	args, next, path := c.cmd.Args().Slice(), 0, ""
	isSpec := func(arg string) bool { return arg == "-" || strings.HasPrefix(arg, "@") }
	if !isSpec(args[0]) {
		if strings.Contains(args[0], "=") {
			return nil, usageError(c.cmd, "the variable's path must come before its items")
		}
		path, next = args[0], 1
	}
	v, input := &api.Variable{}, &valueReader{stdin: c.stdin}
	if next < len(args) && isSpec(args[next]) {
		text, err := input.read(args[next])
		if err == nil {
			v, err = parseVariableSpec(strings.TrimPrefix(text, "\ufeff"), args[next], c.cmd.String("in"))
		}
		if err != nil {
			return nil, err
		}
		next++
	}
	if v.Items == nil {
		v.Items = api.VariableItems{}
	}
	for ; next < len(args); next++ {
		key, value, ok := strings.Cut(args[next], "=")
		if !ok || key == "" {
			return nil, usageError(c.cmd, "argument %d is not of the form KEY=VALUE", next+1)
		}
		if v.Items[key], err = input.read(value); err != nil {
			return nil, fmt.Errorf("item %q: %w", key, err)
		}
	}
	if path != "" && v.Path != "" && strings.Trim(path, "/") != v.Path {
		v.ModifyIndex = 0 // It is that of the variable that is being copied.
	}
	v.Path, err = variablePath(cmp.Or(path, v.Path))
	return v, err
}

// valueReader resolves "-" and "@FILE". Its stdin is nil once that has been read.
type valueReader struct{ stdin io.Reader }

func (r *valueReader) read(arg string) (text string, err error) {
	content := []byte(arg)
	switch {
	case arg == "-" && r.stdin == nil:
		return "", errors.New("standard input can be read only once")
	case arg == "-":
		content, err = readBounded(r.stdin)
		r.stdin = nil
	case strings.HasPrefix(arg, `\@`):
		content = content[1:]
	case strings.HasPrefix(arg, "@"):
		if content, err = readFile(arg[1:]); err != nil {
			return "", fmt.Errorf(`cannot read the file after the @: %w; a value that begins with @ is written \@`, errors.Unwrap(err))
		}
	}
	if len(content) == maxInput {
		err = errors.New("it is far larger than a variable may be")
	} else if err == nil && !utf8.Valid(content) {
		err = errors.New("it is not UTF-8 text; encode it, as with base64")
	}
	return string(content), err
}

func parseVariableSpec(text, name, format string) (*api.Variable, error) {
	if format == "" && strings.HasSuffix(name, ".hcl") {
		format = "hcl"
	}
	v := &api.Variable{}
	switch format {
	case "", "json":
		if json.Unmarshal([]byte(text), v) != nil {
			return nil, errors.New(`the spec is not JSON of the form {"Items": {"KEY": "VALUE"}}; for HCL, add -in=hcl`)
		}
		return v, nil
	case "hcl":
		return parseVariableHCL(text, name)
	default:
		return nil, fmt.Errorf("-in takes hcl or json, not %q", format)
	}
}

// parseVariableHCL passes over any other key, such as the times that the nomad CLI prints.
func parseVariableHCL(text, arg string) (*api.Variable, error) {
	name, isFile := strings.CutPrefix(arg, "@")
	if !isFile {
		name = stdinName
	}
	root, err := syntax.Parse(name, []byte(text))
	if err != nil {
		return nil, err
	}
	var mistakes userfile.Mistakes
	v := &api.Variable{Items: api.VariableItems{}}
	for _, member := range root.Children {
		switch strings.ToLower(member.Key) {
		case "namespace":
			v.Namespace = member.Scalar(&mistakes)
		case "path":
			v.Path = member.Scalar(&mistakes)
		case "modify_index":
			if v.ModifyIndex, err = strconv.ParseUint(member.Text, 0, 64); err != nil {
				mistakes.Add(member.Place, "modify_index must be a whole number")
			}
		case "items":
			member.AddPairs(v.Items, &mistakes)
		}
	}
	return v, mistakes.Err()
}
