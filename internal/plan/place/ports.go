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

type hostSocket struct {
	address string
	port    int
}

// ports gives each of the group's ports a number on the node. An allocation that is
// being stopped still holds its ports, except against its own replacement, which the
// node starts only afterwards.
func (j *jobPlan) ports(group *model.Group, a *model.Alloc, node model.NodeID) ([]model.Port, *problem.Problem) {
	if len(group.Network.Ports) == 0 {
		return nil, nil
	}
	host := j.draft.Node(node)
	socket := func(port model.Port, number int) hostSocket {
		return hostSocket{cmp.Or(port.Address, host.Address), number}
	}
	holders := map[hostSocket]*model.Alloc{}
	for other := range j.draft.NodeAllocs(node) {
		if !j.draft.Status(other.ID).Phase.Final() && !j.precedes(other, a) {
			for _, port := range other.Ports {
				holders[socket(port, port.Host)] = other
			}
		}
	}
	ports := slices.Clone(group.Network.Ports)
	for i := range ports {
		port := &ports[i]
		if name, _ := operand(host, port.HostNetwork); port.HostNetwork != "" && name != "default" {
			if port.Address = host.HostNetworks[name]; port.Address == "" {
				return nil, problem.New(problem.NoNode, "it has no address in a host_network %q", cmp.Or(name, port.HostNetwork))
			}
		}
		switch holder := holders[socket(*port, port.Host)]; {
		case holder == nil || port.Host == 0 || port.Shared:
			holders[socket(*port, port.Host)] = a
		case holder == a:
			return nil, problem.New(problem.NoNode, "two of the group's ports would be %d on one address", port.Host)
		default:
			return nil, problem.New(problem.NoNode, "port %d is taken by allocation %s of job %q", port.Host, holder.ID.Short(), holder.Job.ID)
		}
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
			if number := firstDynamicPort + (int(start.Sum32()%dynamicPorts)+tried)%dynamicPorts; holders[socket(ports[i], number)] == nil {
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
