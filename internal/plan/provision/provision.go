// Package provision decides how a volume comes to exist, changes and goes. The API
// records the intent, the leader makes the calls, and every transition of a
// [model.Volume] is in this package. It does no I/O.
package provision

import (
	"cmp"
	"fmt"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// patience is how many failures in a row pass before the caller hears of them.
	patience = 5
	// failureGrace is how long a failure stays for its caller to read.
	failureGrace = time.Minute
)

// Calls starts the controller calls that the stored volumes are owed, and says when
// a retry falls due.
func Calls(s model.State, calls model.Calls, now time.Time) (started []model.Call, wake time.Time) {
	for v := range s.BusyVolumes() {
		if v.Work == nil && v.Storage == nil || s.Recovery() != nil || v.Deleting() && s.Occupied(v.Handle()) {
			continue
		}
		work := cmp.Or(v.Work, &model.VolumeWork{ID: fmt.Sprint(v.Generation), Spec: v.Spec})
		if v.Spec.Trial && work.Step == model.StepCreate && work.Stalled {
			continue
		}
		errand := Errand(v, work.Spec)
		errand.Linked = calls.Linked
		node, controller, why := s.ControllerFor(errand)
		if why != nil {
			continue
		}
		call := model.Call{Step: cmp.Or(work.Step, adjustment(s, v, controller)), Volume: v, Node: node.ID}
		if call.Step == "" {
			continue
		}
		if v.Deleting() && v.Storage == nil {
			// An unfinished create may have made storage. Only repeating it tells the ID.
			call.Step = model.StepCreate
		}
		var present model.Credentials
		present, call.Lacks = s.Credentials(v.Key.Namespace, &work.Spec)
		call.Volume = withSecrets(v, present.Secrets)
		call.Request = fmt.Sprint(call.Step, work.ID, controller.Epoch(), present.Index)
		ok, retry := calls.Start(call, now)
		if ok {
			started = append(started, call)
		}
		wake = model.Earliest(wake, retry)
	}
	return started, wake
}

// withSecrets returns a copy for a call, which is never stored.
func withSecrets(v *model.Volume, secrets model.Secrets) *model.Volume {
	sent := *v
	if sent.Spec.Secrets = secrets; v.Work != nil {
		sent.Work = new(*v.Work)
		sent.Work.Spec.Secrets = secrets
	}
	return &sent
}

// Succeed records that a call has succeeded.
func Succeed(draft *model.Draft, call model.Call, reply model.Reply, now time.Time) {
	if call.Volume.Work == nil {
		adjusted(draft, call, reply, now)
		return
	}
	v, current := subject(draft, call)
	if !current {
		return
	}
	switch {
	case call.Step == model.StepDelete:
		draft.Delete(v)
		draft.Delete(draft.Guard(v.Handle()))
		draft.Delete(draft.Fill(v.Handle()))
		for other := range draft.HandleVolumes(v.Handle()) {
			gone := *other
			gone.Storage, gone.Work, gone.GoneWith, gone.Changed = nil, nil, v.Key.ID, now
			draft.Put(&gone)
		}
	case v.Deleting():
		v.Storage = reply.Storage
		deleteFound(draft, v, now)
	default:
		if why := cmp.Or(borrowed(draft.State, v, reply.Storage), confineOutcome(draft, v, reply.Storage)); why != nil {
			giveUp(draft, v, why.At(v.Key.ID, "", string(call.Step)), now)
			return
		}
		if call.Step == model.StepValidate {
			if why := protect(draft, call.Handle(), v.Work.Spec); why != nil {
				giveUp(draft, v, why.At(v.Key.ID, "", ""), now)
				return
			}
		}
		adopt(v, v.Work.Spec, reply.Storage, now)
		draft.Put(v)
	}
}

// borrowed keeps a plugin check from storage that another volume names, as when a parameter
// makes the plugin give every create the same directory. The check would delete it (G7).
func borrowed(s model.State, v *model.Volume, storage *model.Storage) *problem.Problem {
	if !v.Spec.Trial || v.Storage != nil {
		return nil
	}
	for range s.HandleVolumes(model.Handle{Plugin: v.Spec.Plugin, External: storage.External}) {
		return NotNew(storage.External, "another volume names it")
	}
	return nil
}

// NotNew refuses storage that a plugin check has asked to be created, but that existed before.
func NotNew(id model.ExternalID, evidence string) *problem.Problem {
	return problem.New(problem.Conflict, "the plugin answered with storage %q, which is not new: %s", id, evidence).
		Fix("It is neither written to nor deleted. Take out of the spec any parameter that names existing storage.")
}

// deleteFound goes on with a delete that has just learnt the storage's ID. The plugin
// may have answered with storage that another volume names, which is not this one's to delete.
func deleteFound(draft *model.Draft, v *model.Volume, now time.Time) {
	draft.TakeGuard(v.Handle())
	for range draft.HandleVolumes(v.Handle()) {
		draft.Delete(v)
		return
	}
	v.Work, v.Changed = &model.VolumeWork{ID: v.Work.ID, Step: model.StepDelete, Spec: v.Work.Spec}, now
	draft.Put(v)
}

// Fail records that a call has failed for the given time in a row. Work that may have
// had an effect is never given up, and a create is never undone unasked: the name could
// be that of storage with data on it (G7).
func Fail(draft *model.Draft, call model.Call, failure *problem.Problem, failures int, now time.Time) {
	if call.Volume.Work == nil {
		setBack(draft, call, failure, failures)
		return
	}
	v, current := subject(draft, call)
	if !current {
		return
	}
	failure = failure.At(v.Key.ID, "", string(call.Step))
	refused := failure.Code == problem.PluginRefused || failure.Code == problem.VolumeUnconfirmed
	work := *v.Work
	work.Uncertain = work.Uncertain || leavesDoubt(call.Step, failure.Code)
	work.Stalled = refused || failures >= patience || v.Spec.Trial && work.Step == model.StepCreate
	work.Problem = failure.Fix("%s", wayOn(v, refused))
	switch {
	case work.Stalled && call.Step == model.StepValidate:
		giveUp(draft, v, failure.Fix("%s", problem.VolumeUnconfirmed.WayOut()), now)
	case !work.Stalled || work.Uncertain:
		if !problem.Equal(work.Problem, v.Work.Problem) || work.Stalled != v.Work.Stalled || work.Uncertain != v.Work.Uncertain {
			v.Work = &work
			draft.Put(v)
		}
	case call.Step == model.StepDelete:
		giveUp(draft, v, failure.Fix("The volume stays; `berth volume deregister` forgets it without deleting it."), now)
	case v.Deleting():
		draft.Delete(v) // No create has had an effect, so there is nothing to delete.
	default:
		giveUp(draft, v, failure.Fix("Correct that, and create it again."), now)
	}
}

// leavesDoubt reports whether a call that failed so may have had an effect. A delete
// that was answered with an error counts as having had none, so that it cannot happen
// long after its caller was told that it failed.
func leavesDoubt(step model.Step, code problem.Code) bool {
	return code == problem.PluginUnanswered || step == model.StepCreate && code == problem.PluginFailed
}

// Resume marks all work as uncertain, since an earlier leader may have had a call in
// flight. It reports whether there is more to mark than the draft holds.
func Resume(draft *model.Draft) (more bool) {
	for v := range draft.BusyVolumes() {
		if draft.Full() {
			return true
		}
		if v.Work != nil && !v.Work.Uncertain {
			doubted := *v
			doubted.Work = new(*v.Work)
			doubted.Work.Uncertain = true
			draft.Put(&doubted)
		}
	}
	return false
}

// wayOn is the advice while work stands. It never suggests a delete, which destroys
// whatever the plugin holds under the name, even if that was there before.
func wayOn(v *model.Volume, refused bool) string {
	advice := "`berth volume deregister` gives up, and may leave storage behind."
	if !v.Deleting() {
		advice = "Create it again to correct the spec; " + advice
	}
	if !refused {
		advice = "Berth keeps trying. " + advice
	}
	return advice
}

// subject returns a copy of the call's volume, and whether its work is still the call's.
func subject(draft *model.Draft, call model.Call) (*model.Volume, bool) {
	v := draft.Volume(call.Volume.Key)
	if v == nil || v.Work == nil || v.Work.ID != call.Volume.Work.ID {
		return nil, false
	}
	return new(*v), true
}

func giveUp(draft *model.Draft, v *model.Volume, why *problem.Problem, now time.Time) {
	v.Failure = &model.VolumeFailure{Work: v.Work.ID, At: now, Problem: *why}
	v.Work = nil
	draft.Put(v)
}

// adopt makes the spec the volume's. What the plugin once returned is kept, except
// for a registration's context, which is its user's to correct.
func adopt(v *model.Volume, spec model.VolumeSpec, storage *model.Storage, now time.Time) {
	if v.Storage == nil {
		v.Storage = storage
	} else if !v.Storage.Made {
		kept := *v.Storage
		kept.Context = spec.Context
		v.Storage = &kept
	}
	v.Spec, v.Work, v.Failure, v.Setback, v.Changed = spec, nil, nil, nil, now
	v.Generation++
}

// Collect forgets the failures that have had time to be read, and says when the next is due.
func Collect(draft *model.Draft, now time.Time) (wake time.Time) {
	for v := range draft.BusyVolumes() {
		if v.Failure == nil || v.Work != nil || draft.Full() {
			continue
		}
		switch due := v.Failure.At.Add(failureGrace); {
		case now.Before(due):
			wake = model.Earliest(wake, due)
		case v.Exists():
			cleared := *v
			cleared.Failure = nil
			draft.Put(&cleared)
		default:
			draft.Delete(v)
		}
	}
	return wake
}
