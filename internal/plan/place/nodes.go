package place

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

type rejection struct {
	node *model.Node
	why  *problem.Problem
}

// chooseNode returns the best node for the allocation. A system job names the only one to
// try, and object may rule out further nodes.
func (j *jobPlan) chooseNode(group *model.Group, a *model.Alloc, only model.NodeID, object func(*model.Node) *problem.Problem) (model.NodeID, *problem.Problem) {
	j.draft.ReadsEverything()
	var rejected []rejection
	for node := range j.candidates(group, a, only) {
		why := j.unsuited(group, node)
		if why == nil {
			why = j.unable(group, a, node)
		}
		if why == nil && object != nil {
			why = object(node)
		}
		if why == nil {
			return node.ID, nil
		}
		rejected = append(rejected, rejection{node, why})
	}
	// The reason must not change with the load.
	slices.SortFunc(rejected, func(x, y rejection) int { return cmp.Compare(x.node.ID, y.node.ID) })
	return "", summarize(rejected)
}

// unsuited says why the group is not meant for the node, whatever runs there.
func (j *jobPlan) unsuited(group *model.Group, node *model.Node) *problem.Problem {
	if !slices.ContainsFunc(j.spec.Datacenters, func(pattern string) bool {
		matched, err := path.Match(pattern, node.Datacenter)
		return pattern == node.Datacenter || matched && err == nil
	}) {
		return problem.New(problem.NoNode, "it is in datacenter %q, and the job asks for %q", node.Datacenter, j.spec.Datacenters)
	}
	if has, wants := cmp.Or(node.Pool, model.DefaultPool), cmp.Or(j.spec.Pool, model.DefaultPool); wants != has && wants != model.AllPools {
		return problem.New(problem.NoNode, "it is in node pool %q, and the job asks for %q", has, wants)
	}
	for _, c := range group.Constraints {
		if !satisfies(node, c) {
			return problem.New(problem.NoNode, "it fails the constraint %s", strings.TrimSpace(fmt.Sprint(c.Left, " ", c.Operator, " ", c.Right)))
		}
	}
	return nil
}

// unable says why the node cannot take the allocation just now.
func (j *jobPlan) unable(group *model.Group, a *model.Alloc, node *model.Node) *problem.Problem {
	if why := j.away(group, node.ID); why != nil {
		return why
	}
	if why := j.closed(group, j.draft.Alloc(a.Previous), node.ID); why != nil {
		return why
	}
	for i := range group.Tasks {
		name := group.Tasks[i].Driver
		if info := node.Drivers[name]; !info.Healthy {
			return problem.New(problem.NoNode, "driver %q cannot be used: %s", name, cmp.Or(info.Reason, "the node does not have it"))
		}
	}
	if group.Network.Bridge && node.NoBridge != "" {
		return problem.New(problem.NoNode, "it has no bridge network: %s", node.NoBridge)
	}
	if why := j.alike(group, a, node); why != nil {
		return why
	}
	for _, request := range group.HostVolumes {
		switch offered, ok := node.HostVolumes[request.SourceFor(a.Index)]; {
		case !ok:
			return problem.New(problem.NoNode, "its configuration has no host_volume %q", request.SourceFor(a.Index))
		case offered.ReadOnly && !request.ReadOnly:
			return problem.New(problem.NoNode, "its host_volume %q is read-only, and the job does not set read_only", request.SourceFor(a.Index))
		}
	}
	if why := j.crowded(group, a, node); why != nil {
		return why
	}
	if _, why := j.ports(group, a, node.ID); why != nil {
		return why
	}
	for _, claim := range a.Claims {
		if why := j.unreachable(claim, node, a); why != nil {
			return why.At(claim.Volume.ID, node.Name, string(model.StepPlace))
		}
	}
	return nil
}

// alike says which of the node's properties too many of the job's allocations have already.
func (j *jobPlan) alike(group *model.Group, a *model.Alloc, node *model.Node) *problem.Problem {
	for _, c := range group.Constraints {
		if c.Operator != model.OpDistinctProperty && c.Operator != model.OpDistinctPropertyInJob {
			continue
		}
		value, _ := operand(node, c.Left)
		room, _ := strconv.Atoi(c.Right) // Submission has checked it.
		for other := range j.draft.JobAllocs(a.Job) {
			if other.ID == a.Previous || !j.draft.Live(other) || c.Operator == model.OpDistinctProperty && other.Group != a.Group {
				continue
			}
			if there := j.draft.Node(other.Node); there != nil {
				if theirs, ok := operand(there, c.Left); ok && theirs == value {
					room--
				}
			}
		}
		if room <= 0 {
			return problem.New(problem.NoNode, "its %s is %q, and distinct_property allows only %s there", c.Left, value, c.Right)
		}
	}
	return nil
}

// crowded says which of the node's other allocations leave no room.
func (j *jobPlan) crowded(group *model.Group, a *model.Alloc, node *model.Node) *problem.Problem {
	for _, c := range group.Constraints {
		if c.Operator != model.OpDistinctHosts && c.Operator != model.OpDistinctInJob {
			continue
		}
		for other := range j.draft.JobAllocs(a.Job) {
			if other.Node == node.ID && other.ID != a.Previous && j.draft.Live(other) &&
				(c.Operator == model.OpDistinctInJob || other.Group == a.Group) {
				return problem.New(problem.NoNode, "it runs allocation %s, and the job asks for distinct hosts", other.ID.Short())
			}
		}
	}
	used := j.fleet.usage(j.draft.State, node.ID)
	free := model.Resources{CPUMHz: node.Capacity.CPUMHz - used.CPUMHz, MemoryMiB: node.Capacity.MemoryMiB - used.MemoryMiB}
	if previous := j.draft.Alloc(a.Previous); previous != nil && previous.Node == node.ID && j.draft.Live(previous) {
		free = free.Add(previous.Resources)
	}
	switch {
	case a.Resources.MemoryMiB > free.MemoryMiB:
		return problem.New(problem.NoNode, "memory is exhausted: the group needs %d MiB, and %d are free", a.Resources.MemoryMiB, free.MemoryMiB)
	case a.Resources.CPUMHz > free.CPUMHz:
		return problem.New(problem.NoNode, "cpu is exhausted: the group needs %d MHz, and %d are free", a.Resources.CPUMHz, free.CPUMHz)
	}
	return nil
}

// summarize makes one problem of the reasons against each node. A node that only a
// volume keeps out came closest, so its reason is the one worth acting on, unless
// the volume simply lies elsewhere.
func summarize(rejected []rejection) *problem.Problem {
	const mostNodes = 3
	if len(rejected) == 0 {
		return problem.New(problem.NoNode, "no node has joined")
	}
	var reasons []string
	for _, r := range rejected {
		if r.why.Volume != "" && (r.why.Code != problem.NoNode || len(rejected) == 1) {
			return r.why
		}
		reasons = append(reasons, r.node.Name+": "+r.why.Message)
	}
	if more := len(reasons) - mostNodes; more > 0 {
		reasons = append(reasons[:mostNodes], fmt.Sprintf("and %d more", more))
	}
	return problem.New(problem.NoNode, "no node fits (%s)", strings.Join(reasons, "; "))
}
