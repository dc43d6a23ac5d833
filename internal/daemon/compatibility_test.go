package daemon

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem/userfile"
	"github.com/berth-project/berth/internal/syntax"
	"github.com/berth-project/berth/test/manual"
)

// trySetting reads a configuration in which only the key at the route is set, to true.
func trySetting(route ...string) *configReader {
	var build func(s setting, route []string) setting
	build = func(s setting, route []string) setting {
		if len(route) == 0 {
			s.kind, s.text = syntax.Text, "true"
		} else {
			s.kind, s.items = syntax.Object, []setting{build(s.child(route[0], userfile.Place{}), route[1:])}
		}
		return s
	}
	r := &configReader{config: DefaultConfig()}
	r.agentKeys()(build(setting{}, route))
	return r
}

// keysAt returns the keys of the block at the route, and none for a value.
func keysAt(route []string) []string {
	unknown, _ := errors.AsType[unknownKeyError](errors.Join(trySetting(append(slices.Clone(route), "?")...).errors...))
	return unknown.known
}

func listKeys(table *manual.Table, route []string) {
	var blocks [][]string
	for _, key := range keysAt(route) {
		at := append(slices.Clone(route), key)
		status := manual.Supported
		if slices.ContainsFunc(trySetting(at...).warnings, func(warning string) bool { return strings.Contains(warning, strings.Join(at, ".")+": ") }) {
			status = manual.Noticed
		} else if keysAt(at) != nil {
			blocks = append(blocks, at)
			continue
		} else if labelled := append(slices.Clone(at), "NAME"); keysAt(labelled) != nil {
			blocks = append(blocks, labelled)
			continue
		}
		table.Add(cmp.Or(strings.Join(route, "."), "the top"), key, status)
	}
	for _, block := range blocks {
		listKeys(table, block)
	}
}

func TestEveryAgentKeyIsListed(t *testing.T) {
	var table manual.Table
	listKeys(&table, nil)
	drivers := []model.DriverName{model.Exec, model.RawExec, model.Docker, model.Containerd}
	require.ElementsMatch(t, drivers, slices.Collect(maps.Keys(nodeConfig(DefaultConfig(), t.TempDir(), nil).Drivers)), "the page needs each driver's block")
	for _, driver := range drivers {
		listKeys(&table, []string{"plugin", string(driver)})
	}
	table.Check(t, "agent")
}
