package templating

import (
	"slices"
	"strings"
	"text/template/parse"

	"github.com/berth-project/berth/internal/model"
)

// ConsulOnly are the functions for which Berth has no data of its own.
func ConsulOnly() []string {
	return []string{"key", "keyExists", "keyOrDefault", "ls", "safeLs", "safeTree", "tree"}
}

// MayCall reports whether the template mentions one of the functions. The text of a
// source is known only to the node, and may mention any.
func MayCall(template model.Template, functions ...string) bool {
	all, _ := callsOf(template)
	return template.Source != "" || slices.ContainsFunc(all, func(c call) bool { return slices.Contains(functions, c.Ident) })
}

// MayRead reports whether the template can ask for the variable. Of a path that it
// computes, only the beginning of a printf's format is known.
func MayRead(template model.Template, path string) bool {
	all, _ := callsOf(template)
	return template.Source != "" || slices.ContainsFunc(all, func(c call) bool {
		if c.Ident != "nomadVar" && c.Ident != "nomadVarExists" {
			return false
		}
		if literal, ok := c.argument.(*parse.StringNode); ok {
			named, _ := SplitPath(literal.Text)
			return named == path
		}
		prefix, _ := SplitPath(fixedPrefix(c.argument))
		return strings.HasPrefix(path, prefix)
	})
}

// SplitPath reads the argument of a function of variables: PATH, or PATH@NAMESPACE.
func SplitPath(argument string) (path, namespace string) {
	path, namespace, _ = strings.Cut(argument, "@")
	return strings.Trim(path, " \t\n/"), strings.TrimSuffix(strings.TrimSpace(namespace), ".global")
}

func fixedPrefix(argument parse.Node) string {
	pipe, ok := argument.(*parse.PipeNode)
	if !ok || len(pipe.Cmds) != 1 || len(pipe.Cmds[0].Args) < 2 || pipe.Cmds[0].Args[0].String() != "printf" {
		return ""
	}
	format, ok := pipe.Cmds[0].Args[1].(*parse.StringNode)
	if !ok {
		return ""
	}
	prefix, _, _ := strings.Cut(format.Text, "%")
	return prefix
}
