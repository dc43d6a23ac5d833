package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/plan/snapshot"
	"github.com/berth-project/berth/internal/problem"
)

// Volume explains a volume, even one whose creation was just refused or that a job waits for.
// It returns nil if nothing is known of the name.
func Volume(s model.State, key model.VolumeKey, sees Sight) *Answer {
	q, v := newInquiry(s, sees), s.Volume(key)
	var paths []Path
	summary := "it is ready, and no job uses it"
	if v != nil && v.Storage != nil {
		for a, claim := range s.Holders(v.Handle()) {
			paths, summary = append(paths, q.holderPath(a, claim, key)), "it is mounted for each of its users"
		}
	}
	for job, blocked := range s.BlockedOn(key) {
		paths = append(paths, q.blockedPath(job, blocked))
	}
	if v != nil {
		paths = append(paths, q.storagePaths(v, paths)...)
	}
	if len(paths) == 0 {
		return nil
	}
	return answer(Answer{Kind: OfVolume, Namespace: key.Namespace, ID: key.ID, Summary: summary}, slices.Values(paths))
}

// holderPath keeps what another namespace's tasks do to that namespace.
func (q *inquiry) holderPath(a *model.Alloc, claim model.Claim, key model.VolumeKey) Path {
	if a.Job.Namespace != key.Namespace {
		node := q.NodeName(a.Node)
		return Path{Title: "a user in another namespace, on node " + node, Node: node, NodeID: a.Node, Volume: key.ID, Steps: []Step{origin(q.Volume(key))}}
	}
	return q.allocPath(a, &claim, attach.Waits(q.State, a))
}

// storagePaths has a path for each wait of the volume's own that none of the others tells of.
// A volume that has no other path gets one even if it is well.
func (q *inquiry) storagePaths(v *model.Volume, others []Path) (paths []Path) {
	fresh := func() Path {
		return Path{Title: fmt.Sprintf("volume %q", v.Key.ID), Volume: v.Key.ID, Plugin: v.Spec.Plugin, Steps: []Step{origin(v)}}
	}
	idle := fresh()
	if full := fullness(q.State, v.Key.ID, v.Handle()); full != nil {
		idle.Notices = append(idle.Notices, full.Error())
	}
	for _, wait := range allVolumeWaits(q.State, v) {
		if harmless(wait) {
			idle.Notices = append(idle.Notices, wait.Summary())
			continue
		}
		if slices.ContainsFunc(slices.Concat(others, paths), func(p Path) bool { return told(p.Causes, wait) }) {
			continue
		}
		p, step := fresh(), cmp.Or(model.Step(wait.Step), model.StepHealth)
		if v.Storage == nil {
			step = model.StepCreate
		} else if step != model.StepCreate {
			p.Steps = append(p.Steps, Step{Name: step})
		}
		p.holdAt(step, q.follow(scene{namespace: v.Key.Namespace}, []problem.Problem{wait})...)
		paths = append(paths, p)
	}
	if len(others)+len(paths) == 0 && v.Exists() {
		return []Path{idle}
	}
	return paths
}

// harmless reports whether the wait only says what the next mount will do.
func harmless(wait problem.Problem) bool { return wait.Code == problem.Unapplied && wait.WayOut == "" }

func allVolumeWaits(s model.State, v *model.Volume) []problem.Problem {
	if why := workWait(s, v); why != nil {
		return append([]problem.Problem{*why}, VolumeWaits(s, v)...)
	}
	return VolumeWaits(s, v)
}

// workWait says why a create, a registration or a delete has not ended well, or returns nil.
func workWait(s model.State, v *model.Volume) *problem.Problem {
	if v.Work == nil {
		if v.Failure != nil && !v.Exists() {
			given := v.Failure.Problem.Dated(v.Failure.At)
			given.Retry = time.Time{}
			return given
		}
		return nil
	}
	_, _, why := s.ControllerFor(provision.Errand(v, v.Work.Spec))
	switch {
	case why == nil && v.Work.Problem != nil:
		return v.Work.Problem
	case why == nil:
		why = problem.New(problem.StepRunning, "waiting for plugin %q to answer", v.Spec.Plugin)
	}
	return why.At(v.Key.ID, "", string(v.Work.Step)).Dated(v.Changed)
}

// VolumeWaits lists what is wrong with the volume itself, whoever uses it.
func VolumeWaits(s model.State, v *model.Volume) (waits []problem.Problem) {
	add := func(all ...*problem.Problem) {
		for _, why := range all {
			if why != nil {
				waits = append(waits, *why)
			}
		}
	}
	if v.Work != nil {
		add(v.Work.Problem)
	}
	if v.Storage != nil {
		unapplied, _ := provision.Unapplied(s, v)
		add(unapplied)
		for at := range s.HandleAttachments(v.Handle()) {
			if why := attach.Wait(s, at); why != nil && (at.Problem != nil || why.Code == problem.Unfenced) {
				add(why)
			}
		}
		add(findings(s, v)...)
		add(snapshotWaits(s, v)...)
	}
	add(v.Gone())
	return waits
}

// findings are what controllers and nodes have found wrong with the storage.
func findings(s model.State, v *model.Volume) (all []*problem.Problem) {
	id, h := v.Key.ID, v.Handle()
	if said := s.Ailment(h).PluginSaid; said != "" {
		why := problem.New(problem.VolumeUnhealthy, "its controller says that it is not healthy").At(id, "", "")
		why.PluginSaid = said
		all = append(all, why)
	}
	if strangers := s.Strangers(h).CSINodes; len(strangers) > 0 {
		all = append(all, problem.New(problem.Stranger, "the plugin says that it is attached to %q, which Berth did not ask for", strangers).At(id, "", ""))
	}
	if guard := s.Guard(h); guard.Found != nil {
		all = append(all, problem.New(problem.FilesystemChanged, "the filesystem was %s, and is now %s", guard.Filesystem, cmp.Or(*guard.Found, "gone")).
			At(id, "", string(model.StepVerify)).
			Fix("If the new filesystem is the one you want, run `berth volume accept %s`.", id))
	}
	return all
}

func snapshotWaits(s model.State, v *model.Volume) (all []*problem.Problem) {
	var lastGood time.Time
	for snap := range s.HandleSnapshots(v.Handle()) {
		all = append(all, snap.Effort.Problem)
		if snap.Ready && snap.Series == v.Series() && snap.Asked.After(lastGood) {
			lastGood = snap.Asked
		}
	}
	if v.Spec.Schedule.Cron == "" {
		return all
	}
	if runs := s.Runs(v.Key); runs != nil && runs.Failure != nil && runs.LastFailed.After(lastGood) {
		all = append(all, runs.Failure.Fix("Correct that; the schedule goes on with its next run.").Dated(runs.LastFailed))
	}
	if why := snapshot.Obstacle(s, v); why != nil && why.Code != problem.StepRunning {
		all = append(all, why)
	}
	return all
}

// fullness says that the last sample found no room, or returns nil.
func fullness(s model.State, id string, h model.Handle) *problem.Problem {
	sample := s.Fill(h).Sample
	exhausted := func(a model.Amount) bool { return a.Used > 0 && a.Total > 0 && a.Available == 0 && a.Used > a.Total/2 }
	var lacking string
	switch {
	case sample == nil:
		return nil
	case exhausted(sample.Bytes):
		lacking = "space"
	case exhausted(sample.Inodes):
		lacking = "inodes"
	default:
		return nil
	}
	return problem.New(problem.VolumeFull, "it has no %s left, so writes fail", lacking).At(id, "", "").Dated(sample.At).
		Fix("Delete files, or raise capacity_min in its spec and run `berth volume create` again.")
}
