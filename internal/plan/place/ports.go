package place

import (
	"cmp"
	"hash/fnv"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Dynamic ports lie below those that the kernel hands out.
const (
	firstDynamicPort = 20000
	dynamicPorts     = 12000
)

// ports gives each of the group's ports a number on the node. An allocation that is
// being stopped still holds its ports, except against its own replacement, which the
// node starts only afterwards.
func (j *jobPlan) ports(group *model.Group, a *model.Alloc, node model.NodeID) ([]model.Port, *problem.Problem) {
	if len(group.Network.Ports) == 0 {
		return nil, nil
	}
	holders := map[int]*model.Alloc{}
	for other := range j.draft.NodeAllocs(node) {
		if !j.draft.Status(other.ID).Phase.Final() && !j.precedes(other, a) {
			for _, port := range other.Ports {
				holders[port.Host] = other
			}
		}
	}
	ports := slices.Clone(group.Network.Ports)
	for _, port := range ports {
		if holder := holders[port.Host]; holder != nil && port.Host != 0 {
			return nil, problem.New(problem.NoNode, "port %d is taken by allocation %s of job %q", port.Host, holder.ID.Short(), holder.Job.ID)
		}
		holders[port.Host] = a
	}
	// Starting from the name keeps a port from one version of a job to the next.
	start := fnv.New32a()
	_, _ = start.Write([]byte(a.Name())) // A hash never fails.
	tried := 0
	for i := range ports {
		for ; ports[i].Host == 0; tried++ {
			if tried == dynamicPorts {
				return nil, problem.New(problem.NoNode, "it has no dynamic port left")
			}
			if number := firstDynamicPort + (int(start.Sum32()%dynamicPorts)+tried)%dynamicPorts; holders[number] == nil {
				ports[i].Host = number
			}
		}
		ports[i].To = cmp.Or(ports[i].To, ports[i].Host)
	}
	return ports, nil
}

// precedes reports whether a replaces the other allocation, directly or in turn.
func (j *jobPlan) precedes(other, a *model.Alloc) bool {
	for ; other != nil; other = j.draft.Alloc(other.Next) {
		if other.ID == a.Previous {
			return true
		}
	}
	return false
}
