package explain

import (
	"iter"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/problem"
)

// Trouble is one thing that needs attention.
type Trouble struct {
	Kind      Kind
	Namespace string `json:",omitempty"`
	ID        string
	// Name is what people call it.
	Name    string
	Problem problem.Problem
}

// Troubles lists all that waits or is broken, each problem once for each thing that has it.
// Unlike an [Answer], it does not follow them, and leaves out a start or stop that is going well.
func Troubles(s model.State) iter.Seq[Trouble] {
	return func(yield func(Trouble) bool) {
		more := true
		tell := func(t Trouble, all ...*problem.Problem) {
			for i, why := range all {
				if why != nil && more && !slices.ContainsFunc(all[:i], func(p *problem.Problem) bool { return p != nil && problem.Alike(*p, *why) && p.Node == why.Node }) {
					t.Problem = *why
					more = yield(t)
				}
			}
		}
		for _, look := range []func(model.State, teller){nodeTroubles, pluginTroubles, volumeTroubles, jobTroubles} {
			if more {
				look(s, tell)
			}
		}
	}
}

// teller takes the problems of one thing, of which any may be nil.
type teller func(Trouble, ...*problem.Problem)

func nodeTroubles(s model.State, tell teller) {
	for absence := range s.Absences() {
		if n := s.Node(absence.Node); n != nil && absence.Down && !absence.Fenced {
			tell(Trouble{Kind: OfNode, ID: string(n.ID), Name: n.Name},
				problem.New(problem.NodeDown, "the node is down").At("", n.Name, "").Dated(absence.Since))
		}
	}
	for n := range s.Unreported() {
		tell(Trouble{Kind: OfNode, ID: string(n.ID), Name: n.Name},
			problem.New(problem.Recovering, "the state was restored, and nothing changes until this node has reported or is fenced").At("", n.Name, ""))
	}
}

func pluginTroubles(s model.State, tell teller) {
	for id := range s.PluginIDs() {
		var all []*problem.Problem
		for n, instance := range s.Instances(id) {
			if why, _ := instanceProblem(s, n, instance); why != nil && s.Absence(n.ID) == nil {
				all = append(all, why)
			}
		}
		tell(Trouble{Kind: OfPlugin, ID: string(id), Name: string(id)}, all...)
	}
}

func volumeTroubles(s model.State, tell teller) {
	for v := range s.Volumes() {
		var all []*problem.Problem
		for _, wait := range allVolumeWaits(s, v) {
			if !harmless(wait) {
				all = append(all, &wait)
			}
		}
		if v.Storage != nil && hasWriter(s, v.Handle()) {
			all = append(all, fullness(s, v.Key.ID, v.Handle()))
		}
		tell(Trouble{Kind: OfVolume, Namespace: v.Key.Namespace, ID: v.Key.ID, Name: v.Key.ID}, all...)
	}
}

func hasWriter(s model.State, h model.Handle) bool {
	for a, claim := range s.Claims(h) {
		if !claim.ReadOnly && s.Live(a) {
			return true
		}
	}
	return false
}

func jobTroubles(s model.State, tell teller) {
	for job := range s.Jobs() {
		var all []*problem.Problem
		if eval := s.Eval(job.Eval); eval != nil {
			for i := range eval.Blocked {
				all = append(all, &eval.Blocked[i].Problem)
			}
		}
		if held := heldDeployment(s, job, s.DeploymentOf(job.Key, job.Version)); held != nil {
			all = append(all, &held.Problem)
		}
		tell(Trouble{Kind: OfJob, Namespace: job.Key.Namespace, ID: job.Key.ID, Name: job.Key.ID}, all...)
		for a := range s.JobAllocs(job.Key) {
			if s.Live(a) || matters(s, job, a) {
				allocTroubles(s, a, tell)
			}
		}
	}
}

func allocTroubles(s model.State, a *model.Alloc, tell teller) {
	var all []*problem.Problem
	for _, wait := range attach.Waits(s, a) {
		all = append(all, &wait)
	}
	if len(all) == 0 && !a.Stop {
		why, _ := taskProblem(s, a)
		all = append(all, why)
	}
	tell(Trouble{Kind: OfAlloc, Namespace: a.Job.Namespace, ID: string(a.ID), Name: a.Name()}, all...)
}
