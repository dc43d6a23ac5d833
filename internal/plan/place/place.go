// Package place decides which allocations should exist, and on which nodes. It is
// the only writer of [model.Alloc] records, and does no I/O.
package place

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// slot is a position that one allocation at a time fills: a group's index or, for a
// system job, the group on a node.
type slot struct {
	group string
	index int
	node  model.NodeID
	// canary marks the slot beside that of the index.
	canary bool
}

// jobPlan is the work on one job.
type jobPlan struct {
	*pass
	job  *model.Job
	spec *model.JobSpec
	// latest is the last allocation placed in each slot, running or not.
	latest map[slot]*model.Alloc
	// kept are the allocations that fill a wanted slot. All others are retired.
	kept    map[model.AllocID]bool
	blocked []model.Blocked
	// reserved are allocations that wait for their volumes to be made.
	reserved []*model.Alloc
	// deployment is that of the current version, or nil.
	deployment *model.Deployment
	// flying caches [jobPlan.inFlight].
	flying map[string]int
	// beside is set while placing an allocation that the job's other versions do not make way for.
	beside bool
}

func (p *pass) planJob(job *model.Job) {
	j := &jobPlan{
		pass: p, job: job, spec: p.draft.Spec(job.Key, job.Version),
		latest: map[slot]*model.Alloc{}, kept: map[model.AllocID]bool{}, flying: map[string]int{},
	}
	j.openDeployment()
	if j.deployment.Active() {
		j.judge()
	}
	if j.endTransfer() {
		return
	}
	for a := range p.draft.JobAllocs(job.Key) {
		if a.Canary && a.JobVersion != job.Version {
			continue
		}
		if s := j.slotOf(a); a.Next == "" && (j.latest[s] == nil || j.latest[s].Created.Before(a.Created)) {
			j.latest[s] = a
		}
	}
	if !job.Stopped && !j.spec.IsParent() {
		for i := range j.spec.Groups {
			j.planGroup(&j.spec.Groups[i])
		}
		j.unreserve()
	}
	for a := range p.draft.JobAllocs(job.Key) {
		// A full draft has not looked at every slot, so kept is not complete.
		if p.draft.Full() {
			return
		}
		if !a.Stop && (!j.kept[a.ID] || j.deadlocks(a)) {
			j.retire(a)
		}
		j.giveUpOn(j.draft.Alloc(a.ID))
	}
	if !p.draft.Full() {
		j.advanceDeployment()
	}
	// After a revert, the job's evaluation is for the next pass to answer.
	if !p.draft.Full() && p.draft.Job(job.Key) == job {
		j.answerEvals()
		j.purge()
	}
}

func (j *jobPlan) slotOf(a *model.Alloc) slot {
	if j.spec.Type.PerNode() {
		return slot{group: a.Group, node: a.Node}
	}
	return slot{group: a.Group, index: a.Index, canary: a.Canary}
}

func (j *jobPlan) planGroup(group *model.Group) {
	if j.spec.Type.PerNode() {
		j.planSystemGroup(group)
		return
	}
	perAlloc := slices.ContainsFunc(group.Volumes, func(r model.VolumeRequest) bool { return r.PerAlloc }) ||
		slices.ContainsFunc(group.HostVolumes, func(r model.HostVolumeRequest) bool { return r.PerAlloc })
	j.planCanaries(group)
	fill := j.fill
	if j.deployment.Holds(group.Name) {
		fill = j.fillHeld
	}
	var noRoom *problem.Problem
	for index := 0; index < group.Count && !j.draft.Full(); index++ {
		s := slot{group: group.Name, index: index}
		alike := j.latest[s] == nil && !perAlloc
		if alike && noRoom != nil {
			j.block(group, noRoom)
		} else if why := fill(group, s); why != nil {
			j.block(group, why)
			if alike {
				noRoom = why
			}
		}
	}
}

// planSystemGroup gives the group a slot on each node that it is meant for.
func (j *jobPlan) planSystemGroup(group *model.Group) {
	if group.Count == 0 {
		return
	}
	var passedOver []rejection
	meant := false
	for node := range j.draft.Nodes() {
		if j.draft.Full() {
			return
		}
		s := slot{group: group.Name, node: node.ID}
		why := j.unsuited(group, node)
		if current := j.latest[s]; why == nil && (current == nil || current.Stop) {
			why = j.closed(group, nil, node.ID)
		}
		if why == nil && j.draft.Down(node.ID) {
			if current := j.latest[s]; current != nil {
				j.kept[current.ID] = !j.evicted(current)
			}
			why = j.away(group, node.ID)
		}
		if why != nil {
			passedOver = append(passedOver, rejection{node, why})
			continue
		}
		meant = true
		if why := j.fill(group, s); why != nil {
			j.block(group, why)
		}
	}
	if !meant {
		j.block(group, summarize(passedOver))
	}
}

// fill sees to it that the slot has an allocation of the current version, or says
// why not. An outdated one keeps running until its replacement has a place; one on
// a draining node does not.
func (j *jobPlan) fill(group *model.Group, s slot) *problem.Problem {
	current := j.latest[s]
	if current == nil || current.Stop {
		return j.place(group, s, current, nil)
	}
	if current.Replace != "" {
		return j.place(group, s, current, nil)
	}
	evicted := j.evicted(current) && !j.awaitsMigration(group, current)
	j.kept[current.ID] = !evicted
	status := j.draft.Status(current.ID)
	switch {
	case evicted && s.node != "" && current.JobVersion == j.spec.Version:
		return nil
	case evicted:
		return j.place(group, s, current, nil)
	case j.draft.Down(current.Node) && !status.Phase.Final():
		return j.rescue(group, s, current)
	case current.JobVersion == j.spec.Version && status.Phase == model.Failed:
		return j.reschedule(group, s, current)
	case status.Phase == model.Complete && !j.spec.Type.Finite():
		// Only a stop completes a service, so this stop is one that a restore has forgotten.
		return j.place(group, s, current, nil)
	case current.JobVersion == j.spec.Version && (current.Held == nil || status.Phase.Final()):
		return nil
	case !status.Phase.Final() && j.unchanged(group, current):
		updated := *current
		updated.JobVersion, updated.Eval, updated.Held = j.spec.Version, j.job.Eval, nil
		j.enrol(&updated)
		j.put(&updated)
		return nil
	default:
		return j.update(group, s, current)
	}
}

// unchanged reports whether the allocation already runs what the current version asks for.
func (j *jobPlan) unchanged(group *model.Group, a *model.Alloc) bool {
	spec := j.draft.Spec(a.Job, a.JobVersion)
	running := spec.Group(a.Group)
	return spec.Type == j.spec.Type && spec.Name == j.spec.Name &&
		reflect.DeepEqual(running.Tasks, group.Tasks) && reflect.DeepEqual(running.Volumes, group.Volumes) &&
		slices.Equal(running.HostVolumes, group.HostVolumes) && reflect.DeepEqual(running.Network, group.Network) &&
		j.unsuited(group, j.draft.Node(a.Node)) == nil
}

// place adds an allocation to the slot, and takes the guard of each of its volumes.
// The one before it is retired in the same transaction, so an attachment that both
// want is never without a user.
func (j *jobPlan) place(group *model.Group, s slot, previous *model.Alloc, history []model.Reschedule) *problem.Problem {
	a := &model.Alloc{
		Job: j.job.Key, JobVersion: j.spec.Version, Eval: j.job.Eval, Group: group.Name, Index: s.index,
		Created: j.Now, Resources: group.Resources(), Reschedules: history, Canary: s.canary,
	}
	j.enrol(a)
	if previous != nil {
		a.Previous, a.Eval = previous.ID, cmp.Or(previous.Replace, a.Eval)
	}
	why := j.makeVolumes(group, a)
	if why != nil {
		return why
	}
	if a.Claims, why = j.claims(group, a); why != nil {
		return why
	}
	if a.Node, why = j.chooseNode(group, a, s.node, nil); why != nil {
		return why
	}
	if a.Ports, why = j.ports(group, a, a.Node); why != nil {
		return why
	}
	a.ID = model.AllocID(j.NewID())
	j.put(a)
	j.bind(group, a)
	j.kept[a.ID] = true
	j.draft.DependOn(j.draft.Order(a.Node))
	for _, claim := range a.Claims {
		j.draft.DependOn(j.draft.Volume(claim.Volume))
		j.draft.TakeGuard(claim.Handle)
	}
	if previous != nil {
		j.succeed(previous, a)
	}
	return nil
}

func (j *jobPlan) succeed(previous, next *model.Alloc) {
	replaced := *previous
	replaced.Next = next.ID
	j.put(&replaced)
	if !replaced.Stop {
		j.retire(&replaced)
	}
}

func (j *jobPlan) put(a *model.Alloc) {
	j.draft.Put(a)
	j.draft.DependOn(j.job)
	j.fleet.recount(a.Node)
}

func (j *jobPlan) block(group *model.Group, why *problem.Problem) {
	const mostReasons = 32
	for i := range j.blocked {
		if b := &j.blocked[i]; b.Group == group.Name && (b.Problem == *why || len(j.blocked) >= mostReasons) {
			b.Count++
			return
		}
	}
	j.blocked = append(j.blocked, model.Blocked{Group: group.Name, Count: 1, Problem: *why})
}
