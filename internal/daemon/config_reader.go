package daemon

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/syntax"
)

// configReader applies files to a configuration, and collects every mistake in them.
type configReader struct {
	config Config
	// httpAddr is addresses.http, which wins over bind_addr wherever that is set.
	httpAddr string
	// expectsPeers is a bootstrap_expect above 1.
	expectsPeers *setting
	warnings     []string
	errors       []error
}

// configRule does what one key asks for.
type configRule func(setting)

// configRules are the keys that a block knows.
type configRules map[string]configRule

// readPath reads a file, or a directory's .hcl and .json files in the order of their names.
func (r *configReader) readPath(path string) {
	entries, err := os.ReadDir(path)
	if err != nil {
		r.readFile(path)
		return
	}
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool {
		ext := filepath.Ext(e.Name())
		return e.IsDir() || strings.HasPrefix(e.Name(), ".") || ext != ".hcl" && ext != ".json"
	})
	if len(entries) == 0 {
		r.warnings = append(r.warnings, path+": the directory has no .hcl or .json file")
	}
	for _, entry := range entries {
		r.readFile(filepath.Join(path, entry.Name()))
	}
}

func (r *configReader) readFile(path string) {
	source, err := os.ReadFile(path)
	if err != nil {
		r.errors = append(r.errors, fmt.Errorf("read the configuration: %w", err))
		return
	}
	root, unfinished, err := syntax.ParseUnfinished(path, source)
	if err != nil {
		r.errors = append(r.errors, err)
		return
	}
	if unfinished != "" { // Agents run with such files, so it must not stop one.
		r.warnings = append(r.warnings, fmt.Sprintf("%s: the file ends before %s has a value, so that key has no effect", path, unfinished))
	}
	r.agentKeys()(settingOf(setting{}, root))
}

func (r *configReader) refuse(s setting, format string, args ...any) {
	r.errors = append(r.errors, fmt.Errorf("%s: %s: %s", s.at, s.path, fmt.Sprintf(format, args...)))
}

// warn accepts a key, whatever it holds, and says why it changes nothing.
func (r *configReader) warn(why string) configRule {
	return func(s setting) { r.warnings = append(r.warnings, fmt.Sprintf("%s: %s: %s", s.at, s.path, why)) }
}

// each applies the rule to every key of a block. JSON may spell a block as a list of objects.
func (r *configReader) each(rule configRule) configRule {
	return func(s setting) {
		switch s.kind {
		case syntax.List:
			for _, element := range s.items {
				r.each(rule)(element)
			}
		case syntax.Object:
			for _, item := range s.items {
				rule(item)
			}
		default:
			r.refuse(s, "expected a block, as in `%s { … }`", s.key)
		}
	}
}

// block reads a block with the rules. The foreign keys are those that only Nomad acts on.
func (r *configReader) block(rules configRules, foreign string) configRule {
	for key := range strings.FieldsSeq(foreign) {
		rules[key] = r.warn("this Nomad setting has no effect in Berth")
	}
	return r.each(func(s setting) {
		if rule, ok := rules[s.key]; ok {
			rule(s)
		} else {
			r.errors = append(r.errors, unknownKeyError{s, slices.Sorted(maps.Keys(rules))})
		}
	})
}

// unknownKeyError is a key that is none of those that its block knows.
type unknownKeyError struct {
	setting
	known []string
}

func (e unknownKeyError) Error() string {
	return fmt.Sprintf("%s: %s: unknown key%s", e.at, e.path, problem.Suggest(e.key, e.known))
}

// configValue reads a scalar. Like Nomad, it takes "true" for true and "4646" for 4646.
func configValue[T any](r *configReader, target *T, parse func(string) (T, error)) configRule {
	return func(s setting) {
		if s.kind == syntax.List || s.kind == syntax.Object {
			r.refuse(s, "expected a single value, as in `%s = …`", s.key)
		} else if value, err := parse(s.text); err != nil {
			r.refuse(s, "%v", err)
		} else {
			*target = value
		}
	}
}

func (r *configReader) text(target *string) configRule {
	return configValue(r, target, func(text string) (string, error) { return text, nil })
}

func (r *configReader) flag(target *bool) configRule {
	return configValue(r, target, func(text string) (bool, error) {
		value, err := strconv.ParseBool(text)
		if err != nil {
			return false, fmt.Errorf("expected true or false, not %q", text)
		}
		return value, nil
	})
}

func (r *configReader) number(target *int, least, most int) configRule {
	return configValue(r, target, func(text string) (int, error) {
		value, err := strconv.Atoi(text)
		if err != nil || value < least || value > most {
			return 0, fmt.Errorf("expected a whole number from %d to %d, not %q", least, most, text)
		}
		return value, nil
	})
}

func (r *configReader) duration(target *time.Duration, least time.Duration) configRule {
	return configValue(r, target, func(text string) (time.Duration, error) {
		value, err := time.ParseDuration(text)
		if err != nil || value < least {
			return 0, fmt.Errorf("expected a duration with its unit, of %s or more, not %q", least, text)
		}
		return value, nil
	})
}

// list adds a list's elements to those that other keys and files have given.
func (r *configReader) list(target *[]string, parse func(string) (string, error)) configRule {
	return func(s setting) {
		if s.kind != syntax.List {
			r.refuse(s, "expected a list, as in `%s = [\"…\"]`", s.key)
			return
		}
		for _, element := range s.items {
			var value string
			if configValue(r, &value, parse)(element); value != "" && !slices.Contains(*target, value) {
				*target = append(*target, value)
			}
		}
	}
}

// pairs adds a block's keys to a map, so that several files can each give some.
func (r *configReader) pairs(target *map[string]string) configRule {
	return r.each(func(s setting) {
		var value string
		r.text(&value)(s)
		if *target == nil {
			*target = map[string]string{}
		}
		(*target)[s.key] = value
	})
}
