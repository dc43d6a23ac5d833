package templates

import (
	"strings"

	"github.com/hashicorp/consul-template/dependency"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat/templating"
	"github.com/berth-project/berth/internal/wire"
)

func (l *library) variablePath(argument string) (string, error) {
	path, namespace := templating.SplitPath(argument)
	if namespace != "" && namespace != l.Namespace {
		return "", otherNamespace
	}
	return path, nil
}

func toVariable(v wire.Variable) *dependency.NomadVariable {
	return dependency.NewNomadVariable(templating.Variable(&model.Variable{
		Revision: model.Revision{CreateIndex: v.CreateIndex, ModifyIndex: v.ModifyIndex}, Key: v.Key, Items: v.Items, Created: v.Created, Modified: v.Modified,
	}))
}

func (l *library) nomadVar(argument string) (*dependency.NomadVarItems, error) {
	path, err := l.variablePath(argument)
	if err != nil || path == "" {
		return nil, err
	}
	n := need{wire.OneVariable, path}
	if found := l.read(n).Variables; len(found) > 0 {
		return &toVariable(found[0]).Items, nil
	}
	l.require(n, false)
	return nil, nil
}

func (l *library) nomadVarExists(argument string) (bool, error) {
	path, err := l.variablePath(argument)
	return path != "" && len(l.read(need{wire.OneVariable, path}).Variables) > 0, err
}

// nomadVarList makes a function that, if safe, waits for a list that is not empty.
func (l *library) nomadVarList(safe bool) func(...string) ([]*dependency.NomadVarMeta, error) {
	return func(arguments ...string) ([]*dependency.NomadVarMeta, error) {
		if len(arguments) > 1 {
			return nil, badNotation
		}
		// The namespace "*" stands for all that the task may read.
		argument := strings.TrimSuffix(strings.Join(arguments, ""), "@*")
		if _, err := l.variablePath(argument); err != nil {
			return nil, err
		}
		prefix, _, _ := strings.Cut(strings.TrimLeft(argument, "/"), "@")
		n, list := need{wire.VariableList, prefix}, []*dependency.NomadVarMeta{}
		for _, v := range l.read(n).Variables {
			list = append(list, toVariable(v).Metadata())
		}
		l.require(n, !safe || len(list) > 0)
		return list, nil
	}
}

func (l *library) findKey(name string) (value string, found bool, _ error) {
	if name == "" {
		return "", false, nil
	}
	if _, err := dependency.NewKVGetQuery(name); err != nil {
		return "", false, badNotation
	}
	if pairs := l.read(need{consulKey, name}).Pairs; len(pairs) > 0 {
		return pairs[0].Value, true, nil
	}
	return "", false, nil
}

func (l *library) key(name string) (string, error) {
	value, found, err := l.findKey(name)
	l.require(need{consulKey, name}, found || name == "" || err != nil)
	return value, err
}

func (l *library) keyExists(name string) (bool, error) {
	_, found, err := l.findKey(name)
	return found, err
}

func (l *library) keyOrDefault(name, fallback string) (string, error) {
	value, _, err := l.findKey(name)
	if value == "" {
		value = fallback
	}
	return value, err
}

func isChild(key string) bool { return key != "" && !strings.Contains(key, "/") }
func isLeaf(key string) bool  { return key != "" && !strings.HasSuffix(key, "/") }

// pairs makes a function that lists keys and, if safe, waits until there are some.
func (l *library) pairs(listed func(key string) bool, safe bool) func(string) ([]*dependency.KeyPair, error) {
	return func(prefix string) ([]*dependency.KeyPair, error) {
		n, list := need{consulTree, prefix}, []*dependency.KeyPair{}
		if prefix == "" {
			return list, nil
		}
		if _, err := dependency.NewKVListQuery(prefix); err != nil {
			return nil, badNotation
		}
		for _, pair := range l.read(n).Pairs {
			if listed(pair.Key) {
				list = append(list, pair)
			}
		}
		l.require(n, !safe || len(list) > 0)
		return list, nil
	}
}
