package mounts

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

const (
	// A mount is probed every probePause, and every suspectPause while it may be dead.
	probePause   = 3 * time.Second
	suspectPause = time.Second
	// These are how many rounds in a row must agree before users are stopped.
	deadRounds         = 2
	inaccessibleRounds = 5
	failingRounds      = 15
	// The first repair restarts its users at once. Each further one waits twice as long as
	// the last, until there has been none for repairMemory.
	firstRepairDelay = 2 * time.Second
	lastRepairDelay  = 5 * time.Minute
	repairMemory     = 10 * time.Minute
)

// Seen is one publication as the host finds it, and as its allocation's tasks do.
type Seen struct{ Host, Task model.Sight }

// Round is one probe of each publication that is under a live task.
type Round struct {
	Seen map[model.AllocID]Seen
	// Inaccessible is the node plugin's word on the volume.
	Inaccessible bool
	// Unanswered is set if the plugin gave no word when last asked, which takes nothing back.
	Unanswered bool
	// Futile is set while a new mount could not be made: the plugin is down, or cannot reach its back end.
	Futile bool
	// Leased mounts must stay where the lease's watchdog can find them.
	Leased bool
}

// Vigil is what is remembered between rounds.
type Vigil struct {
	// Suspect counts the latest rounds that found something which a repair could mend.
	Suspect int
	// Heeded is set once the plugin's word alone has caused a repair, until it takes that back.
	Heeded  bool
	Repairs int
	Last    time.Time
}

// Verdict is what follows from a round.
type Verdict struct {
	// Worst is the worst that the kernel showed.
	Worst model.Sight
	// Repair are the allocations whose tasks must stop, and start again after Delay.
	Repair []model.AllocID
	Delay  time.Duration
	// Pause is the time until the next round.
	Pause time.Duration
}

// Judge decides whether to repair (G8). What a task itself sees counts first, so one whose own
// mount works is not stopped for the host's. A hung mount is never repaired: it cannot be
// unmounted or mounted while its server is away, and it works again once that is back.
func (v *Vigil) Judge(round Round, now time.Time) Verdict {
	verdict, needed := Verdict{Pause: probePause}, 0
	v.Heeded = v.Heeded && (round.Inaccessible || round.Unanswered)
	var suspects []model.AllocID
	for _, id := range slices.Sorted(maps.Keys(round.Seen)) {
		seen := round.Seen[id]
		verdict.Worst = verdict.Worst.Worse(seen.Task).Worse(seen.Host)
		if rounds := v.patience(seen, round); rounds > 0 {
			suspects, needed = append(suspects, id), min(cmp.Or(needed, rounds), rounds)
		}
	}
	if len(suspects) == 0 {
		v.Suspect = 0
		return verdict
	}
	verdict.Pause = suspectPause
	if v.Suspect++; v.Suspect >= needed && !round.Futile {
		v.Suspect, v.Heeded = 0, round.Inaccessible
		verdict.Repair, verdict.Delay = suspects, v.Repair(now)
	}
	return verdict
}

// patience is how many rounds it takes to repair the publication, or zero if that would not help.
func (v *Vigil) patience(seen Seen, round Round) int {
	state := cmp.Or(seen.Task.State, seen.Host.State)
	switch {
	case state == model.MountDead, state == model.MountGone, round.Leased && seen.Host.State == model.MountGone:
		return deadRounds
	case state == model.MountHung:
		return 0
	case round.Inaccessible && !v.Heeded:
		return inaccessibleRounds
	case state == model.MountFailing:
		return failingRounds
	default:
		return 0
	}
}

// Repair counts a repair, and returns how long its users wait before they start again.
func (v *Vigil) Repair(now time.Time) (delay time.Duration) {
	if now.Sub(v.Last) > repairMemory {
		v.Repairs = 0
	}
	if v.Repairs > 0 {
		delay = min(firstRepairDelay<<min(v.Repairs-1, 16), lastRepairDelay)
	}
	v.Repairs, v.Last = v.Repairs+1, now
	return delay
}

// Condemn has the publication undone once its tasks have ended, and then the stage.
func (h *Have) Condemn(id model.AllocID) {
	if h.Published[id] != Absent {
		h.Published[id] = Dead
	}
}

// Repairing reports whether a dead publication has yet to be undone.
func (h *Have) Repairing() bool {
	return slices.Contains(slices.Collect(maps.Values(h.Published)), Dead)
}

// Blocked records that a stage or a publish has failed on a dead mount at its own path, which
// no repetition would get past. What no task is using is undone first.
func (h *Have) Blocked(action Action, want Want) {
	if action.Step == model.StepStage {
		h.Stage = Spoiled
	} else {
		// An unpublish forgets the publish's failures, but not these, so the back-off lasts.
		verify, failed := Action{model.StepVerify, action.Alloc}, h.Attempts[action]
		h.Attempts[verify] = h.Attempts[verify].Fail(failed.Request, failed.Problem, failed.At)
	}
	for id := range h.Published {
		if !want.Running[id] && (action.Alloc == "" || action.Alloc == id) {
			h.Condemn(id)
		}
	}
}
