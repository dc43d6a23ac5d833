package place

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
)

// volumeKey is the volume that the allocation gets for the request. An ephemeral one that
// is yet to be made has no ID.
func (j *jobPlan) volumeKey(request model.VolumeRequest, a *model.Alloc) model.VolumeKey {
	key := model.VolumeKey{Namespace: a.Job.Namespace}
	if request.Create == nil || !request.Create.Ephemeral {
		key.ID = request.VolumeID(a.Index)
		return key
	}
	for v := range j.draft.EphemeralVolumes(a.Job) {
		if *v.Origin == j.origin(request, a) && !v.Deleting() {
			return v.Key
		}
	}
	return key
}

func (j *jobPlan) origin(request model.VolumeRequest, a *model.Alloc) model.Origin {
	return model.Origin{Job: a.Job, Version: j.spec.Version, Group: a.Group, Name: request.Name, Index: a.Index, Ephemeral: request.Create.Ephemeral}
}

// makeVolumes has the volumes made that the allocation lacks, where it could run. It says
// what the allocation waits for, or returns nil once all exist.
func (j *jobPlan) makeVolumes(group *model.Group, a *model.Alloc) *problem.Problem {
	if !slices.ContainsFunc(group.Volumes, func(r model.VolumeRequest) bool { return r.Create != nil }) {
		return nil
	}
	var unmade []model.VolumeRequest
	trial := *a
	for _, request := range group.Volumes {
		key := j.volumeKey(request, a)
		if v := j.draft.Volume(key); request.Create != nil && (v == nil || v.Storage == nil && v.Gone() == nil && !v.Deleting()) {
			unmade = append(unmade, request)
		} else if claim, why := j.claim(key, request, a.Previous); why != nil {
			return why.At(key.ID, "", string(model.StepPlace))
		} else {
			trial.Claims = append(trial.Claims, claim)
		}
	}
	if len(unmade) == 0 {
		return nil
	}
	var why *problem.Problem
	trial.Node, why = j.chooseNode(group, &trial, "", func(node *model.Node) *problem.Problem { return j.unfitToMake(unmade, &trial, node) })
	if why != nil {
		return why
	}
	j.reserve(&trial)
	for _, request := range unmade {
		why = cmp.Or(why, j.makeVolume(request, &trial))
	}
	return why
}

// unfitToMake says why the volumes could not be made for use on the node.
func (j *jobPlan) unfitToMake(unmade []model.VolumeRequest, a *model.Alloc, node *model.Node) *problem.Problem {
	for _, request := range unmade {
		instance, why := j.service(node, request.Create.Spec.Plugin)
		v := j.draft.Volume(j.volumeKey(request, a))
		switch {
		case why != nil:
		case instance.Info.MaxVolumes > 0 && j.volumesWith(a, node.ID, instance.ID) >= instance.Info.MaxVolumes:
			why = instance.Full()
		case v != nil && v.Work != nil && v.Spec.Topology != nil && len(v.Spec.Topology.Required) > 0 && !instance.Info.Topology.Within(v.Spec.Topology.Required...):
			why = problem.New(problem.NoNode, "the volume is being made in %v", v.Spec.Topology.Required)
		case v == nil || v.Work == nil:
			why = provision.OutOfReach(j.draft.State, a.Job.Namespace, request.Create.Spec, instance.Info.Topology)
		}
		if why != nil {
			return why.At(request.VolumeID(a.Index), node.Name, string(model.StepPlace))
		}
	}
	return nil
}

// makeVolume starts the create unless one stands, and says how far it is. One that failed
// is repeated when its failure has been forgotten, or the job has changed.
func (j *jobPlan) makeVolume(request model.VolumeRequest, a *model.Alloc) *problem.Problem {
	key, origin := j.volumeKey(request, a), j.origin(request, a)
	v := j.draft.Volume(key)
	corrected := v != nil && v.Origin != nil && v.Origin.Job == a.Job && v.Origin.Version != origin.Version && (v.Work == nil || v.Work.Stalled)
	switch {
	case corrected:
	case v != nil && v.Work != nil && v.Work.Problem != nil:
		return v.Work.Problem
	case v != nil && v.Work == nil && v.Failure != nil:
		return new(v.Failure.Problem)
	case v != nil && v.Work != nil:
		return beingCreated(key)
	}
	spec := request.Create.Spec
	if key.ID == "" {
		key.ID = fmt.Sprintf("%s-%s", request.VolumeID(a.Index), model.Digest(j.NewID())[:8])
	}
	// A plugin knows no namespaces, and takes one name for one volume.
	if spec.Name = key.ID; key.Namespace != model.DefaultNamespace {
		spec.Name += "-" + model.Digest(key.Namespace)[:8]
	}
	if instance, _ := j.service(j.draft.Node(a.Node), spec.Plugin); len(instance.Info.Topology) > 0 {
		here := []model.Topology{instance.Info.Topology}
		spec.Topology = &model.TopologyRequest{Required: here, Preferred: here}
	}
	if why := provision.Apply(j.draft, provision.Request{Key: key, Spec: spec, Origin: &origin, Work: j.NewID(), Now: j.Now}); why != nil {
		return why
	}
	j.draft.DependOn(j.job)
	return beingCreated(key)
}

func beingCreated(key model.VolumeKey) *problem.Problem {
	return problem.New(problem.VolumeNotReady, "it is still being created").At(key.ID, "", string(model.StepPlace))
}

// reserve lets the rest of the job be planned as if the allocation were placed, so that
// its volumes are not all made in one spot. It is never written.
func (j *jobPlan) reserve(a *model.Alloc) {
	a.ID = model.AllocID(fmt.Sprintf("waiting %s %d", a.Group, a.Index))
	j.draft.State = j.draft.With(a)
	j.reserved = append(j.reserved, a)
	j.fleet.recount(a.Node)
}

func (j *jobPlan) unreserve() {
	for _, a := range j.reserved {
		j.draft.State = j.draft.Without(a.Path())
		j.fleet.recount(a.Node)
	}
}

// bind gives the allocation its ephemeral volumes for good.
func (j *jobPlan) bind(group *model.Group, a *model.Alloc) {
	for _, request := range group.Volumes {
		if request.Create != nil && request.Create.Ephemeral {
			bound := *j.draft.Volume(a.Claim(request.Name).Volume)
			bound.Origin = new(*bound.Origin)
			bound.Origin.Alloc = a.ID
			j.draft.Put(&bound)
		}
	}
}

// collectEphemeral deletes an ephemeral volume whose allocation has ended, or will never
// come. A delete that failed is repeated when its failure has been forgotten.
func (p *pass) collectEphemeral(v *model.Volume) {
	if v.Origin != nil && v.Origin.Ephemeral && !v.Deleting() && v.Failure == nil && v.Exists() && (!p.wanted(v.Origin) || p.stranded(v)) {
		_ = provision.Delete(p.draft, v, nil, p.NewID()) // Whatever is in the way wakes the scheduler when it goes.
	}
}

// stranded reports whether the volume has had no allocation, and is only within reach of nodes that take none.
func (p *pass) stranded(v *model.Volume) (closed bool) {
	if v.Origin.Alloc != "" || v.Storage == nil || len(v.Storage.Topologies) == 0 {
		return false
	}
	for node, instance := range p.draft.Instances(v.Spec.Plugin) {
		if instance.Type.Serves(model.NodePlugin) && instance.Info.Topology.Within(v.Storage.Topologies...) {
			if closed = p.draft.Order(node.ID).Ineligible; !closed {
				return false
			}
		}
	}
	return closed
}

func (p *pass) wanted(origin *model.Origin) bool {
	if origin.Alloc != "" {
		a := p.draft.Alloc(origin.Alloc)
		return a != nil && !p.draft.Settled(a)
	}
	job := p.draft.Job(origin.Job)
	if job == nil || job.Stopped || job.Version != origin.Version && !p.draft.DeploymentOf(job.Key, job.Version).Holds(origin.Group) {
		return false
	}
	// The slot may have been filled without it, as by a node that came back.
	eval := p.draft.Eval(job.Eval)
	return eval == nil || !eval.Done || slices.ContainsFunc(eval.Blocked, func(b model.Blocked) bool { return b.Group == origin.Group })
}
