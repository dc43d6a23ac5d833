package server

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/model"
)

// noticeNoConsul names the services that ask for Consul when no node has one.
func noticeNoConsul(state model.State, spec *model.JobSpec) []string {
	var names []string
	for _, group := range spec.Groups {
		for _, service := range group.Services {
			if name := fmt.Sprintf("%q", service.Name); service.Consul && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	if names == nil || slices.ContainsFunc(slices.Collect(state.Nodes()), func(n *model.Node) bool { return n.Consul }) {
		return nil
	}
	return []string{fmt.Sprintf("no node's agent has a consul block, so these services go to the built-in catalogue: %s; "+
		`provider = "nomad" asks for that`, strings.Join(names, ", "))}
}
