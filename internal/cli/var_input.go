package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl"
	"github.com/hashicorp/hcl/hcl/parser"
	"github.com/hashicorp/nomad/api"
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
		content, err = io.ReadAll(r.stdin)
		r.stdin = nil
	case strings.HasPrefix(arg, `\@`):
		content = content[1:]
	case strings.HasPrefix(arg, "@"):
		if content, err = os.ReadFile(arg[1:]); err != nil {
			return "", fmt.Errorf(`cannot read the file after the @: %w; a value that begins with @ is written \@`, errors.Unwrap(err))
		}
	}
	if err == nil && !utf8.Valid(content) {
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
		var spec struct {
			Namespace   string            `hcl:"namespace"`
			Path        string            `hcl:"path"`
			ModifyIndex int64             `hcl:"modify_index"`
			Items       map[string]string `hcl:"items"`
		}
		if err := hcl.Decode(&spec, text); err != nil {
			where := ""
			if located, ok := errors.AsType[*parser.PosError](err); ok {
				where = fmt.Sprintf(", at line %d", located.Pos.Line)
			}
			return nil, fmt.Errorf(`the spec is not HCL of the form items { KEY = "VALUE" }%s`, where)
		}
		return &api.Variable{Namespace: spec.Namespace, Path: spec.Path, ModifyIndex: uint64(spec.ModifyIndex), Items: spec.Items}, nil
	default:
		return nil, fmt.Errorf("-in takes hcl or json, not %q", format)
	}
}
