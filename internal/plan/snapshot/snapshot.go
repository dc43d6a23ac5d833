// Package snapshot decides how snapshots of volumes are made, scheduled and deleted. The API
// records the intent, the leader makes the calls, and every transition of a [model.Snapshot]
// is in this package. It does no I/O.
package snapshot

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// patience is how many failures in a row pass before the caller hears of them.
const patience = 5

// Calls starts the controller calls that the stored snapshots are owed, and says when a
// retry falls due.
func Calls(s model.State, calls model.Calls, now time.Time) (started []model.Call, wake time.Time) {
	if s.Recovery() != nil {
		return nil, wake
	}
	for snap := range s.BusySnapshots() {
		errand := snap.Errand()
		errand.Linked = calls.Linked
		node, controller, why := s.ControllerFor(errand)
		if snap.Step() == "" || why != nil {
			continue
		}
		sent, generation := withSecrets(s, snap)
		call := model.Call{Step: snap.Step(), Snapshot: sent, Node: node.ID}
		call.Request = fmt.Sprint(call.Step, snap.Life, snap.Effort.Request, generation, controller.Epoch())
		ok, retry := calls.Start(call, now)
		if ok {
			started = append(started, call)
		}
		wake = model.Earliest(wake, retry)
	}
	return started, wake
}

// withSecrets returns a copy whose Secrets are those to send, and a number that changes when they may have.
// While its volume exists, a snapshot follows that volume's; a group keeps one set (CSI, Secrets). If a
// variable is gone, the secrets of the time of the request remain.
func withSecrets(s model.State, snap *model.Snapshot) (_ *model.Snapshot, generation uint64) {
	sent, member := *snap, snap.Members[0]
	for _, path := range snap.SecretsFrom {
		if v := s.Variable(model.VariableKey{Namespace: snap.Namespace, Path: path}); v != nil {
			sent.Secrets, generation = sent.Secrets.With(v.Items), generation+uint64(v.ModifyIndex)
		}
	}
	v := s.Volume(model.VolumeKey{Namespace: snap.Namespace, ID: member.Volume})
	if !snap.Group && v != nil && v.Handle() == (model.Handle{Plugin: snap.Key.Plugin, External: member.Source}) {
		if present, why := s.Credentials(snap.Namespace, &v.Spec); why == nil {
			sent.Secrets, generation = present.Secrets, v.Generation+present.Index
		}
	}
	sent.Secrets = sent.Secrets.With(snap.Given)
	if snap.Removal != nil {
		sent.Secrets = sent.Secrets.With(snap.Removal.Secrets)
	}
	return &sent, generation
}

// Finish records the outcome of a call.
func Finish(draft *model.Draft, call model.Call, reply model.Reply, failure *problem.Problem) {
	stored := draft.Snapshot(call.Snapshot.Key)
	if stored == nil || stored.Life != call.Snapshot.Life || stored.Step() != call.Step && failure != nil {
		return
	}
	switch snap := new(*stored); {
	case failure != nil:
		fail(draft, snap, call, failure)
	case call.Step == model.StepSnapshot:
		cut(draft, snap, reply.Snapshots)
	case snap.Failure != nil && !snap.Removal.ByUser:
		giveUp(draft, snap, snap.Failure)
	default:
		draft.Delete(snap)
	}
}

// Unready says that a call which succeeded must be made again, or returns nil. Passed to
// [model.Calls.End], it spaces out the repeats.
func Unready(call model.Call, reply model.Reply) *problem.Problem {
	if call.Step == model.StepSnapshot && !reply.Snapshots[0].Ready {
		return problem.New(problem.SnapshotNotReady, "the plugin is still processing it")
	}
	return nil
}

func cut(draft *model.Draft, snap *model.Snapshot, found []model.FoundSnapshot) {
	if snap.IsCut() && !found[0].Ready && snap.Effort.Problem == nil {
		return
	}
	snap.Members = slices.Clone(snap.Members)
	for i := range snap.Members {
		m := &snap.Members[i]
		m.ID, m.Bytes, m.Cut, m.Topologies = found[i].ID, found[i].Bytes, found[i].Cut, found[i].Topologies
	}
	// A snapshot that was doomed before it was ready never becomes one to fall back on.
	snap.GroupID, snap.Ready = found[0].GroupID, found[0].Ready && snap.Removal == nil
	snap.Effort = model.Effort{Request: snap.Effort.Request}
	draft.Put(snap)
}

// fail never gives up on what may exist at the plugin: it is deleted there, or stays listed.
func fail(draft *model.Draft, snap *model.Snapshot, call model.Call, failure *problem.Problem) {
	before, effort := snap.Effort, &snap.Effort
	unanswered, making := failure.Code == problem.PluginUnanswered, call.Step == model.StepSnapshot
	// A refusal of secrets that have been replaced since says nothing of the new ones.
	if call.Snapshot.Effort.Request != before.Request && failure.Code == problem.PluginRefused {
		return
	}
	// Calls that did not get through do not count towards the plugin's own verdict.
	if before.Problem != nil && !verdict(before.Problem) && verdict(failure) {
		effort.Failures = 0
	}
	effort.Failures = min(effort.Failures+1, patience)
	effort.Stalled = failure.Code == problem.PluginRefused || effort.Failures == patience
	effort.Uncertain = effort.Uncertain || unanswered || making && failure.Code == problem.PluginFailed
	failure = about(snap, call.Step, failure)
	effort.Problem = failure.Fix("%s", wayOn(snap, failure))
	ruledOut := failure.Code == problem.SnapshotFailed
	switch {
	case making && !snap.IsCut() && (ruledOut || effort.Stalled && !effort.Uncertain):
		if snap.Removal != nil {
			draft.Delete(snap)
		} else {
			giveUp(draft, snap, failure.Fix("%s", problem.SnapshotFailed.WayOut()))
		}
	case making && snap.IsCut() && (ruledOut || effort.Stalled && verdict(failure)):
		// Processing has failed, and what was cut is of no use (CSI, CreateSnapshot).
		snap.Failure, snap.Removal, snap.Effort = failure.Fix("%s", problem.SnapshotFailed.WayOut()), &model.Removal{}, model.Effort{}
		draft.Put(snap)
	case !making && snap.Ready && snap.Removal.ByUser && effort.Stalled && !effort.Uncertain:
		// A delete must not happen long after its caller was told that it failed.
		snap.Removal, snap.Effort = nil, model.Effort{Problem: failure.Fix("The snapshot stays; correct that, and delete it again.")}
		draft.Put(snap)
	case effort.Failures != before.Failures || effort.Uncertain != before.Uncertain || !problem.Equal(effort.Problem, before.Problem):
		draft.Put(snap)
	}
}

// verdict reports whether the plugin itself has said that the operation failed.
func verdict(failure *problem.Problem) bool {
	return failure.Code == problem.PluginFailed || failure.Code == problem.PluginPrecondition
}

// giveUp leaves a record of a snapshot of which nothing is at the plugin.
func giveUp(draft *model.Draft, snap *model.Snapshot, why *problem.Problem) {
	snap.Members = slices.Clone(snap.Members)
	for i, m := range snap.Members {
		snap.Members[i] = model.Member{Volume: m.Volume, Source: m.Source}
	}
	snap.Failure, snap.GroupID, snap.Removal, snap.Effort, snap.Secrets, snap.Given = why, "", nil, model.Effort{}, nil, nil
	draft.Put(snap)
}

// about makes a problem name the snapshot.
func about(snap *model.Snapshot, step model.Step, why *problem.Problem) *problem.Problem {
	named := why.At(snap.Members[0].Volume, why.Node, string(step))
	named.Message = fmt.Sprintf("snapshot %q: %s", snap.Key.Name, why.Message)
	return named
}

func wayOn(snap *model.Snapshot, failure *problem.Problem) string {
	advice := "Berth keeps trying"
	if failure.Code == problem.PluginRefused {
		advice = "Repeat the command with the right `-secret`, or correct the plugin's job"
	}
	return fmt.Sprintf("%s. `berth volume snapshot delete -forget %s %s` gives up, and may leave it behind.", advice, snap.Key.Plugin, snap.Key.Name)
}

// Wait says why the snapshot is not simply ready, or returns nil.
func Wait(s model.State, snap *model.Snapshot) *problem.Problem {
	if snap.Step() == "" {
		if snap.Failure != nil {
			return snap.Failure
		}
		return snap.Effort.Problem
	}
	_, _, why := s.ControllerFor(snap.Errand())
	switch {
	case s.Recovering() != nil:
		why = s.Recovering()
	case why != nil:
	case snap.Effort.Problem != nil:
		return snap.Effort.Problem
	case snap.IsCut() && snap.Removal == nil:
		why = problem.New(problem.SnapshotNotReady, "it is cut, and the plugin is still processing it")
	default:
		why = problem.New(problem.StepRunning, "waiting for plugin %q", snap.Key.Plugin)
	}
	return about(snap, snap.Step(), why)
}

// Resume marks all work as uncertain, since an earlier leader may have had a call in
// flight. It reports whether there is more to mark than the draft holds.
func Resume(draft *model.Draft) (more bool) {
	for snap := range draft.BusySnapshots() {
		if draft.Full() {
			return true
		}
		if snap.Step() != "" && !snap.Effort.Uncertain {
			doubted := *snap
			doubted.Effort.Uncertain = true
			draft.Put(&doubted)
		}
	}
	return false
}
