// Package provision decides how a volume comes to exist, changes and goes. The API
// records the intent, the leader makes the calls, and every transition of a
// [model.Volume] is in this package. It does no I/O.
package provision

import (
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
		if v.Work == nil {
			continue
		}
		node, controller, why := s.Controller(v.Spec.Plugin)
		if why != nil {
			continue
		}
		call := model.Call{Step: v.Work.Step, Volume: v, Node: node.ID}
		if v.Deleting() && v.Storage == nil {
			// An unfinished create may have made storage. Only repeating it tells the ID.
			call.Step = model.StepCreate
		}
		call.Request = fmt.Sprint(call.Step, v.Work.ID, controller.Epoch())
		ok, retry := calls.Start(call, now)
		if ok {
			started = append(started, call)
		}
		wake = model.Earliest(wake, retry)
	}
	return started, wake
}

// Succeed records that a call has succeeded.
func Succeed(draft *model.Draft, call model.Call, reply model.Reply, now time.Time) {
	v, current := subject(draft, call)
	if !current {
		return
	}
	switch {
	case call.Step == model.StepDelete:
		draft.Delete(v)
		draft.Delete(draft.Guard(v.Handle()))
	case v.Deleting():
		v.Storage = reply.Storage
		deleteFound(draft, v, now)
	default:
		adopt(v, v.Work.Spec, reply.Storage, now)
		draft.Put(v)
	}
}

// deleteFound goes on with a delete that has just learnt the storage's ID. The plugin
// may have answered with storage that another volume names, which is not this one's to delete.
func deleteFound(draft *model.Draft, v *model.Volume, now time.Time) {
	draft.TakeGuard(v.Handle())
	for range draft.HandleVolumes(v.Handle()) {
		draft.Delete(v)
		return
	}
	v.Changed = now
	draft.Put(v)
}

// Fail records that a call has failed for the given time in a row. A create that
// may have had an effect is never given up, and never undone unasked: the name could
// be that of storage with data on it (G7).
func Fail(draft *model.Draft, call model.Call, failure *problem.Problem, failures int, now time.Time) {
	v, current := subject(draft, call)
	if !current {
		return
	}
	failure = failure.At(v.Key.ID, "", string(call.Step))
	refused := failure.Code == problem.PluginRefused || failure.Code == problem.PluginUnsupported
	exhausted := failures >= patience
	harmless := refused || failure.Code == problem.PluginPrecondition
	switch {
	case call.Step == model.StepCreate && harmless && (refused || exhausted) && v.Deleting():
		draft.Delete(v)
	case call.Step == model.StepCreate && harmless && (refused || exhausted) && !v.Work.Uncertain:
		giveUp(draft, v, failure.Fix("Correct that, and create it again."), now)
	case call.Step == model.StepValidate && (refused || exhausted || failure.Code == problem.VolumeUnconfirmed):
		giveUp(draft, v, failure.Fix("%s", problem.VolumeUnconfirmed.WayOut()), now)
	case call.Step == model.StepDelete && (refused || failure.Code == problem.PluginPrecondition ||
		exhausted && failure.Code != problem.PluginUnanswered):
		giveUp(draft, v, failure.Fix("The volume stays; `berth volume deregister` forgets it without deleting it."), now)
	default:
		work := *v.Work
		work.Problem, work.Stalled = failure.Fix("%s", keepsTrying(v, refused)), refused || exhausted
		work.Uncertain = work.Uncertain || !harmless
		if !problem.Equal(work.Problem, v.Work.Problem) || work.Stalled != v.Work.Stalled {
			v.Work = &work
			draft.Put(v)
		}
	}
}

func keepsTrying(v *model.Volume, refused bool) string {
	switch {
	case v.Deleting():
		return "Berth keeps trying; `berth volume deregister` gives up, and may leave the storage behind."
	case refused:
		return "Create it again with a corrected spec, or give up with `berth volume delete`."
	default:
		return "Berth keeps trying; create it again with a corrected spec, or give up with `berth volume delete`."
	}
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
	v.Spec, v.Work, v.Failure, v.Changed = spec, nil, nil, now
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
