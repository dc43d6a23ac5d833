package sim

import (
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/plan/snapshot"
	"github.com/berth-project/berth/internal/problem"
)

var lifeSabotages = []sabotage{
	{"an offline growth waits for the detach", rightOrder, func(d *decisions) {
		d.volumeCalls = func(s model.State, calls model.Calls, now time.Time) ([]model.Call, time.Time) {
			return provision.Calls(showVolumes(s, func(v *model.Volume) { v.GrowsOffline = false }), calls, now)
		}
	}},
	{"a node's growth is remembered", nothingSticks, func(d *decisions) {
		d.succeed = func(draft *model.Draft, call model.Call, reply model.Reply, now time.Time) {
			reply.NodeMustGrow = false
			provision.Succeed(draft, call, reply, now)
		}
	}},
	{"a failed snapshot may exist", nothingSticks, func(d *decisions) {
		d.finishSnapshot = func(draft *model.Draft, call model.Call, reply model.Reply, failure *problem.Problem) {
			if failure != nil {
				failure = problem.New(problem.PluginRefused, "refused")
			}
			snapshot.Finish(draft, call, reply, failure)
		}
	}},
	{"only a snapshot that is ready replaces an older one", nothingDestroyed, func(d *decisions) {
		d.schedule = func(draft *model.Draft, now time.Time, newID func() string) time.Time {
			for snap := range draft.BusySnapshots() {
				shown := *snap
				shown.Ready = snap.IsCut()
				draft.State = draft.With(&shown)
			}
			return snapshot.Plan(draft, now, newID)
		}
	}},
	{"a delete heeds protection", nothingDestroyed, func(d *decisions) {
		d.delete = func(draft *model.Draft, v *model.Volume, secrets model.Secrets, work string) *problem.Problem {
			draft.State = showVolumes(draft.State, func(v *model.Volume) { v.Spec.Protect = false })
			return provision.Delete(draft, draft.Volume(v.Key), secrets, work)
		}
	}},
	{"a delete looks for copies under way", nothingDestroyed, func(d *decisions) {
		d.delete = func(draft *model.Draft, v *model.Volume, secrets model.Secrets, work string) *problem.Problem {
			for snap := range draft.Snapshots() {
				draft.State = draft.Without(snap.Path())
			}
			return provision.Delete(draft, v, secrets, work)
		}
	}},
	{"a dead mount is repaired", nothingSticks, func(d *decisions) {
		d.judge = func(v *mounts.Vigil, round mounts.Round, now time.Time) mounts.Verdict {
			round.Futile = true
			return v.Judge(round, now)
		}
	}},
}

// showVolumes returns a state in which each volume is changed.
func showVolumes(s model.State, change func(*model.Volume)) model.State {
	for v := range s.Volumes() {
		shown := *v
		change(&shown)
		s = s.With(&shown)
	}
	return s
}
