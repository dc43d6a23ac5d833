package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// volume is an agent's knowledge of one storage, as in the node's volume manager.
type volume struct {
	record  mountRecord
	have    mounts.Have
	vigil   mounts.Vigil
	calling bool
	// filesystem is the UUID that the last check found.
	filesystem *string
}

// recoverVolume takes all that the record holds as uncertain.
func recoverVolume(record mountRecord) *volume {
	v := &volume{record: record, have: mounts.NewHave()}
	if record.staged {
		v.have.Stage = mounts.Uncertain
	}
	for _, id := range record.targets {
		v.have.Published[id] = mounts.Uncertain
	}
	return v
}

func (v *volume) handle() model.Handle { return v.record.attachment.Handle }

func (v *volume) publishes(id model.AllocID) bool { return v.have.Published[id] != mounts.Absent }

func (a *agent) volume(h model.Handle) *volume {
	if i := slices.IndexFunc(a.volumes, func(v *volume) bool { return v.handle() == h }); i >= 0 {
		return a.volumes[i]
	}
	return nil
}

func (a *agent) assigned(h model.Handle) wire.AssignedAttachment {
	if a.assignment == nil {
		return wire.AssignedAttachment{}
	}
	for _, assigned := range a.assignment.Attachments {
		if assigned.Attachment.Handle == h {
			return assigned
		}
	}
	return wire.AssignedAttachment{}
}

// want says what should be mounted, and whether there is a plugin to ask.
func (a *agent) want(v *volume) (want mounts.Want, callable bool) {
	want.Running = map[model.AllocID]bool{}
	plugin, why := model.NodeService(a.plugins(), pluginID)
	if why == nil {
		want.Stages, want.Request = plugin.Info.Stages, plugin.Epoch()
	}
	for _, r := range a.runners {
		want.Running[r.alloc.ID] = r.leased
	}
	if at := a.assigned(v.handle()).Attachment; at != nil && at.ID == v.record.attachment.ID {
		want.Attached = at.Phase == model.Attached
		want.Request += fmt.Sprint(at.Generation, at.Abandon, at.Users, a.revivals)
		for _, id := range at.Users {
			if r := a.runner(id); r != nil && !r.phase.Final() && !a.lapsed(at.Handle) {
				want.Users = append(want.Users, id)
			}
		}
		a.wantGrowth(v, &want)
	}
	return want, why == nil
}

// work begins the volume's next action, or says when a retry falls due.
func (a *agent) work(v *volume) time.Time {
	if v.calling {
		return time.Time{}
	}
	if at := a.assigned(v.handle()).Attachment; v.have.Nothing() && at == nil {
		a.volumes = slices.DeleteFunc(a.volumes, func(other *volume) bool { return other == v })
		return time.Time{}
	} else if v.have.Nothing() && at.ID != v.record.attachment.ID {
		*v = *recoverVolume(mountRecord{attachment: at})
	}
	if !a.heedLease(v) {
		return time.Time{}
	}
	want, callable := a.want(v)
	action, ok, wake := mounts.Next(&v.have, want, a.clock.read())
	if ok && callable && action == mounts.Expand {
		a.expand(v, want)
	} else if ok && callable {
		v.have.Begin(action)
		a.perform(v, action, want.Request)
	}
	return wake
}

// perform makes one call. The journal gains a mount before the call that makes it,
// and loses it only after the kernel shows it gone.
func (a *agent) perform(v *volume, action mounts.Action, attempt string) {
	r := &request{step: action.Step, handle: v.handle(), host: a.host, attachment: v.record.attachment, alloc: action.Alloc}
	after := v.record
	after.targets = slices.DeleteFunc(slices.Clone(after.targets), func(id model.AllocID) bool { return id == action.Alloc })
	if action.Alloc == "" {
		after.staged = action.Step == model.StepStage
	}
	if action.Step == model.StepPublish {
		after.targets = append(after.targets, action.Alloc)
		claims := a.runner(action.Alloc).alloc.Claims
		r.use.readOnly = claims[slices.IndexFunc(claims, func(c model.Claim) bool { return c.Handle == r.handle })].ReadOnly
	}
	if !action.Step.Undoes() {
		r.use.access = a.assigned(r.handle).Attachment.Capability.Access
		v.record = after
		a.journal.put(after)
		a.guard(a.assigned(r.handle).Attachment)
	}
	r.done = func(_ model.Reply, why *problem.Problem) {
		v.calling = false
		if why == nil && action.Step.Undoes() && a.backend.mounted(r) {
			why = problem.New(problem.StillMounted, "the host still sees a mount")
		}
		if why != nil {
			a.decide.mountFailed(&v.have, action, attempt, why, a.clock.read())
			if a.backend.disk(r.handle).blocked(r) {
				want, _ := a.want(v)
				v.have.Blocked(action, want)
			}
			return
		}
		v.record, a.unchecked = after, true
		a.journal.put(after)
		v.have.Succeed(action)
		if after.empty() {
			a.endWatch(r.handle)
		}
	}
	v.calling = true
	a.requests = append(a.requests, r)
}

// acquire reports whether the kernel shows every volume of the allocation to be there.
func (a *agent) acquire(alloc *model.Alloc) bool {
	ready := func() bool {
		return !slices.ContainsFunc(alloc.Claims, func(c model.Claim) bool { return !a.ready(alloc.ID, c.Handle) })
	}
	if !ready() {
		return false
	}
	for _, claim := range alloc.Claims {
		v, action := a.volume(claim.Handle), mounts.Action{Step: model.StepVerify, Alloc: alloc.ID}
		if d := a.backend.disk(claim.Handle); a.decide.verify(d.publication(a.host, alloc.ID)) {
			v.have.Succeed(action)
			v.filesystem = &d.filesystem
			continue
		}
		a.note("finds no volume mounted for %s", alloc.ID)
		want, _ := a.want(v)
		a.decide.mountFailed(&v.have, action, want.Request, problem.New(problem.PhantomMount, "nothing is there"), a.clock.read())
	}
	return ready()
}

func (a *agent) ready(id model.AllocID, h model.Handle) bool {
	v, assigned := a.volume(h), a.assigned(h)
	return v != nil && assigned.Attachment != nil && assigned.Attachment.ID == v.record.attachment.ID &&
		assigned.Attachment.Serves(id) && v.have.Published[id] == mounts.Done && !a.lapsed(h) && !a.growing(v) &&
		(v.filesystem == nil || *v.filesystem == assigned.Guard.Filesystem)
}
