package nomadcompat

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/problem"
)

// options reads a driver's config block, or a block within it, whose values have
// the types of JSON. As in HCL, strings, numbers and booleans convert to one another.
// An option that is missing or refused reads as its zero value.
type options struct {
	at     field
	values map[string]any
}

// only refuses all other keys.
func (o options) only(what string, known ...string) {
	for _, name := range sortedKeys(o.values) {
		if !slices.Contains(known, name) {
			o.at.child(name).refuse("%s has no option %q%s", what, name, problem.Suggest(name, known))
		}
	}
}

// without refuses the keys as not supported, and returns a copy that lacks them.
func (o options) without(names ...string) options {
	rest, inUse := maps.Clone(o.values), map[string]bool{}
	for _, name := range names {
		_, inUse[name] = rest[name]
		delete(rest, name)
	}
	o.at.unsupported(inUse)
	return options{o.at, rest}
}

func (o options) has(name string) bool { return o.values[name] != nil && o.values[name] != "" }

func (o options) text(name string) string { return optionText(o.at.child(name), o.values[name]) }

func optionText(at field, value any) string {
	switch value := value.(type) {
	case nil:
	case string:
		return at.argument(value)
	case bool:
		return strconv.FormatBool(value)
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	default:
		at.refuse("%s takes a single value here, not a list or a block", at.name)
	}
	return ""
}

func (o options) texts(name string) []string {
	at := o.at.child(name)
	list, ok := o.values[name].([]any)
	if !ok && o.values[name] != nil {
		at.refuse(`%s must be a list; write it like ["a", "b"]`, name)
	}
	var texts []string
	for i, value := range list {
		texts = append(texts, optionText(at.index(i), value))
	}
	return texts
}

func (o options) flag(name string) bool {
	text := o.text(name)
	value, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		o.at.child(name).refuse("%s must be true or false", name)
	}
	return value
}

func (o options) size(name string) int64 { return o.amount(name, "bytes") }

func (o options) amount(name, unit string) int64 {
	text := o.text(name)
	value, err := strconv.ParseUint(text, 10, 63)
	if err != nil && text != "" {
		o.at.child(name).refuse("%s must be a whole number of %s, and not negative", name, unit)
	}
	return int64(value)
}

func (o options) duration(name string) time.Duration {
	text := o.text(name)
	value, err := time.ParseDuration(text)
	if err != nil && text != "" {
		o.at.child(name).refuse(`%s must be a duration; write it like "30s" or "5m"`, name)
	}
	return o.at.child(name).duration(value)
}

func (o options) absolutePath(name string) string {
	text := o.text(name)
	if text != "" && !mayBeAbsolute(text) {
		o.at.child(name).refuse("%s %q must be an absolute path", name, text)
	}
	return text
}

// mayBeAbsolute lets a path that starts with a reference pass: only the node can tell.
func mayBeAbsolute(text string) bool { return path.IsAbs(text) || strings.HasPrefix(text, "${") }

// pairs reads a map, or merges any number of blocks into one.
func (o options) pairs(name string) map[string]string {
	var pairs map[string]string
	for _, block := range o.blocks(name) {
		for _, key := range sortedKeys(block.values) {
			if pairs == nil {
				pairs = map[string]string{}
			}
			pairs[block.at.argument(key)] = block.text(key)
		}
	}
	return pairs
}

// blocks takes a lone object for a list of one.
func (o options) blocks(name string) []options {
	at := o.at.child(name)
	list, ok := o.values[name].([]any)
	if !ok && o.values[name] != nil {
		list = []any{o.values[name]}
	}
	var blocks []options
	for i, value := range list {
		if values, ok := value.(map[string]any); ok {
			blocks = append(blocks, options{at.index(i), values})
		} else {
			at.refuse("%s must be a block; write %[1]s { … }", name)
		}
	}
	return blocks
}

// block returns an empty block in place of a missing one.
func (o options) block(name string) options {
	blocks := o.blocks(name)
	if len(blocks) == 0 {
		return options{at: o.at.child(name)}
	}
	if len(blocks) > 1 {
		blocks[1].at.refuse("there is already a %s block here; merge the two", name)
	}
	return blocks[0]
}
