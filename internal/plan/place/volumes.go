package place

import (
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// claims resolves the group's volumes for a new allocation. Only live allocations
// stand in its way: one that is ending delays the attachment, not the placement.
func (j *jobPlan) claims(group *model.Group, a *model.Alloc) ([]model.Claim, *problem.Problem) {
	var claims []model.Claim
	for _, request := range group.Volumes {
		key := j.volumeKey(request, a)
		claim, why := j.claim(key, request, a.Previous)
		if i := slices.IndexFunc(claims, func(c model.Claim) bool { return c.Handle == claim.Handle }); why == nil && i >= 0 {
			why = problem.New(problem.VolumeMismatch, "it is the same storage as volume %q of the same group", claims[i].Volume.ID).
				Fix("Ask for it once, and mount it twice.")
		}
		if why != nil {
			return nil, why.At(key.ID, "", string(model.StepPlace))
		}
		claims = append(claims, claim)
	}
	return claims, nil
}

func (j *jobPlan) claim(key model.VolumeKey, request model.VolumeRequest, replaces model.AllocID) (model.Claim, *problem.Problem) {
	v := j.draft.Volume(key)
	switch {
	case v == nil || !v.Exists():
		return model.Claim{}, problem.New(problem.VolumeMissing, "there is no such volume")
	case v.Gone() != nil:
		return model.Claim{}, v.Gone()
	case v.Deleting() || v.Storage != nil && j.draft.Deleting(v.Handle()) != nil:
		return model.Claim{}, problem.New(problem.VolumeNotReady, "it is being deleted")
	case v.Storage == nil:
		return model.Claim{}, problem.New(problem.VolumeNotReady, "it is still being created")
	case v.Work != nil:
		return model.Claim{}, problem.New(problem.VolumeNotReady, "its new spec is being validated")
	}
	if why := request.Mismatch(v); why != nil {
		return model.Claim{}, why
	}
	claim := model.Claim{
		Name: request.Name, Volume: key, Handle: v.Handle(),
		Capability: v.Spec.Capability(request.Use, request.Options),
		ReadOnly:   request.ReadOnly || request.Use.Access.ReaderOnly(),
	}
	for other, held := range j.draft.Claims(claim.Handle) {
		if claim.Excludes(held) && j.inTheWay(other, replaces) {
			return model.Claim{}, held.InUseBy(other, j.draft.NodeName(other.Node), key)
		}
	}
	return claim, j.rivalImport(claim)
}

// inTheWay reports whether another allocation's claims count against a new one. Those
// that this version of the job replaces do not, or each would wait for the others.
func (j *jobPlan) inTheWay(other *model.Alloc, replaces model.AllocID) bool {
	if other.ID == replaces || !j.draft.Live(other) {
		return false
	}
	if j.beside || other.Job != j.job.Key || other.JobVersion == j.spec.Version {
		return true
	}
	group := j.spec.Group(other.Group)
	return group != nil && other.Index < group.Count && j.unchanged(group, other)
}

// deadlocks reports whether an outdated allocation that does not run claims what one of the
// current version needs. Each may hold a volume that the other waits for, so it must go even
// though its own replacement has no place.
func (j *jobPlan) deadlocks(old *model.Alloc) bool {
	return old.JobVersion != j.spec.Version && j.obstructs(old) && j.draft.Status(old.ID).Phase == model.Pending
}

// service returns the node's plugin if it takes new users.
func (j *jobPlan) service(node *model.Node, id model.PluginID) (*model.PluginInstance, *problem.Problem) {
	instance, why := model.NodeService(node.Plugins, id)
	if why == nil && !j.staying(instance) {
		return nil, problem.New(problem.PluginMissing, "plugin %q is stopping, and takes no new users", id)
	}
	return instance, why
}

// unreachable says why the claim cannot be met on the node, or returns nil.
func (j *jobPlan) unreachable(claim model.Claim, node *model.Node, a *model.Alloc) *problem.Problem {
	instance, why := j.service(node, claim.Handle.Plugin)
	if why != nil {
		return why
	}
	if limit := instance.Info.MaxVolumes; limit > 0 && j.volumesWith(a, node.ID, instance.ID) > limit {
		return instance.Full()
	}
	storage := j.draft.Volume(claim.Volume).Storage
	if len(storage.Topologies) > 0 && !instance.Info.Topology.Within(storage.Topologies...) {
		return problem.New(problem.NoNode, "the volume is reachable from %v, and the node is in %v", storage.Topologies, instance.Info.Topology)
	}
	if why := j.draft.Twin(node.ID, instance); why != nil && storage.NeedsAttach && j.draft.Attachment(claim.Handle, node.ID) == nil {
		return why
	}
	for other, held := range j.draft.Claims(claim.Handle) {
		if other.Node == node.ID && !held.Capability.Equal(claim.Capability) && j.inTheWay(other, a.Previous) {
			return problem.New(problem.VolumeInUse, "allocation %s of job %q has it mounted as %q, and a node mounts a volume in one way only",
				other.ID.Short(), other.Job.ID, held.Capability).
				Fix("Give both jobs the same access mode and mount options, or stop that job.")
		}
	}
	return nil
}

// volumesWith counts the plugin's volumes that the node would have with the allocation.
func (j *jobPlan) volumesWith(a *model.Alloc, node model.NodeID, plugin model.PluginID) int64 {
	claims := slices.Clone(a.Claims)
	for other := range j.draft.NodeAllocs(node) {
		if len(other.Claims) > 0 && j.inTheWay(other, a.Previous) {
			claims = append(claims, other.Claims...)
		}
	}
	handles := map[model.Handle]bool{}
	for _, claim := range claims {
		if claim.Handle.Plugin == plugin {
			handles[claim.Handle] = true
		}
	}
	return int64(len(handles))
}
