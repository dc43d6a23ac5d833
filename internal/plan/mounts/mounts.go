// Package mounts decides a node's next call for one attachment: stage, publish, their
// reverses, or expand. It also judges probes, and a plugin's failures. It does no I/O.
package mounts

import (
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Level is what the node knows of a stage or a publication.
type Level int

// The levels.
const (
	// Absent was never asked for, or undone and seen to be gone.
	Absent Level = iota
	// Uncertain was asked for, with no success since. It must be repeated or undone.
	// Everything in the journal starts here after a restart.
	Uncertain
	// Done is what the plugin has said. The kernel is still asked before each start.
	Done
	// Spoiled is done by the plugin's word, but not by the kernel's. It is undone and made again.
	Spoiled
	// Dead is a publication whose tasks are being stopped for a repair. Nothing is published
	// from its stage until it is undone, so that the stage can be undone too.
	Dead
)

// Action is one step, for one allocation unless it is a stage, an unstage or an expand.
type Action struct {
	Step  model.Step
	Alloc model.AllocID
}

// Have is what is, or may be, mounted for an attachment.
type Have struct {
	Stage Level
	// Published has no entry for what is absent.
	Published map[model.AllocID]Level
	Attempts  map[Action]model.Attempt
	// Grown is the size of the last extension that is done.
	Grown int64
}

// NewHave returns the knowledge that nothing is mounted.
func NewHave() Have {
	return Have{Published: map[model.AllocID]Level{}, Attempts: map[Action]model.Attempt{}}
}

// Nothing reports whether nothing is left to undo.
func (h *Have) Nothing() bool { return h.Stage == Absent && len(h.Published) == 0 }

// Want is what should be mounted for an attachment.
type Want struct {
	// Attached is false once the attachment is being released, or is unknown to the servers.
	Attached bool
	// Users are the allocations that the servers allow, and that have tasks left to run.
	Users []model.AllocID
	// Running are the allocations with a process that may be using the mount. Nothing
	// is undone beneath one, whatever the servers say.
	Running map[model.AllocID]bool
	// Stages is whether the plugin has a stage step.
	Stages bool
	// Once allows no second try of a stage or a publish.
	Once bool
	// Request changes with whatever could turn a refusal into success.
	Request string
	// Grow is the extension that the node owes, or zero.
	Grow model.Extension
	// Writers are the users whose targets can be written to, and WritableStage is whether
	// the staging directory is a filesystem that can.
	Writers       []model.AllocID
	WritableStage bool
}

// Next returns the first action that is due. Otherwise wake is when a retry falls
// due, or zero.
func Next(have *Have, want Want, now time.Time) (action Action, ok bool, wake time.Time) {
	for _, action := range Owed(have, want) {
		if want.Once && !action.Step.Undoes() && len(have.Attempts) > 0 {
			continue
		}
		due, retry := have.Attempts[action].Due(want.RequestFor(action), now)
		if due && action.Step == model.StepPublish {
			due, retry = have.Attempts[Action{model.StepVerify, action.Alloc}].Due(want.Request, now)
		}
		if due {
			return action, true, time.Time{}
		}
		wake = model.Earliest(wake, retry)
	}
	return Action{}, false, wake
}

// Owed lists the actions that may come next (G5), undoing first. One that keeps
// failing does not hold up the others.
func Owed(have *Have, want Want) []Action {
	var owed []Action
	for _, id := range slices.Sorted(maps.Keys(have.Published)) {
		wanted := want.Attached && slices.Contains(want.Users, id)
		if !want.Running[id] && (!wanted || have.Published[id] == Spoiled || have.Published[id] == Dead) {
			owed = append(owed, Action{model.StepUnpublish, id})
		}
	}
	if len(have.Published) == 0 && (have.Stage == Spoiled || have.Stage != Absent && !want.Attached) {
		return []Action{{Step: model.StepUnstage}}
	}
	if !want.Attached || have.Stage != Absent && have.Repairing() {
		return owed
	}
	for _, id := range want.Users {
		switch level := have.Published[id]; {
		case level == Done, level == Dead, level == Spoiled && !want.Running[id]:
		case want.Stages && have.Stage != Done:
			return append(owed, Action{Step: model.StepStage})
		default:
			owed = append(owed, Action{model.StepPublish, id})
		}
	}
	if _, ok := GrowsAt(have, want); ok {
		owed = append(owed, Expand)
	}
	return owed
}

// Begin records that the action is about to be asked for. Whatever it touches is
// uncertain until it succeeds.
func (h *Have) Begin(action Action) {
	switch action.Step {
	case model.StepStage:
		h.Stage = Uncertain
	case model.StepPublish:
		h.Published[action.Alloc] = Uncertain
	case model.StepUnpublish:
		h.Published[action.Alloc] = max(h.Published[action.Alloc], Spoiled)
	case model.StepUnstage:
		h.Stage = Spoiled
	default:
	}
}

// Succeed records that the action has succeeded.
func (h *Have) Succeed(action Action) {
	delete(h.Attempts, action)
	switch action.Step {
	case model.StepStage:
		h.Stage = Done
	case model.StepPublish:
		if h.Published[action.Alloc] != Dead {
			h.Published[action.Alloc] = Done
		}
	case model.StepUnpublish:
		if h.Published[action.Alloc] == Dead && h.Stage != Absent {
			h.Stage = Spoiled
		}
		delete(h.Published, action.Alloc)
		delete(h.Attempts, Action{model.StepPublish, action.Alloc})
	case model.StepUnstage:
		h.Stage = Absent
	default:
	}
}

// Fail records that the action has failed.
func (h *Have) Fail(action Action, request string, why *problem.Problem, now time.Time) {
	h.Attempts[action] = h.Attempts[action].Fail(request, why, now)
	switch {
	case action.Step == model.StepVerify:
		h.Published[action.Alloc] = Spoiled
		if h.Stage != Absent {
			h.Stage = Spoiled
		}
	case action.Step == model.StepPublish && why.Code == problem.PluginPrecondition && h.Stage == Done:
		h.Stage = Uncertain // The plugin may be saying that it has lost the stage.
	}
}
