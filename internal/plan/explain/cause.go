package explain

import (
	"cmp"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Sight reports whether the reader of an answer may know about the jobs of a namespace. An answer
// tells of a plugin whose job is out of sight, and not of that job.
type Sight func(namespace string) bool

// Everything is the [Sight] of an operator.
func Everything(string) bool { return true }

// inquiry is the work on one answer.
type inquiry struct {
	model.State
	sees Sight
	// plugins holds the paths of those that were looked into. Many waits lead to the same one.
	plugins map[model.PluginID][]Path
}

func newInquiry(s model.State, sees Sight) *inquiry {
	return &inquiry{State: s, sees: sees, plugins: map[model.PluginID][]Path{}}
}

// scene is where a problem was met. Any of it may be absent.
type scene struct {
	namespace, job string
	alloc          *model.Alloc
	claim          *model.Claim
}

// volume is the one that the problem is about, or nil.
func (q *inquiry) volume(at scene, why problem.Problem) *model.Volume {
	if at.claim != nil {
		return q.Volume(at.claim.Volume)
	}
	return q.Volume(model.VolumeKey{Namespace: at.namespace, ID: why.Volume})
}

// follow makes causes of the waits, and goes on from the last to its root.
func (q *inquiry) follow(at scene, waits []problem.Problem) (causes []Cause) {
	for _, wait := range waits {
		if !told(causes, wait) {
			causes = append(causes, q.remedy(at, wait))
		}
	}
	if len(causes) == 0 {
		return nil
	}
	for _, deeper := range q.beneath(at, causes[len(causes)-1].Problem) {
		if last := &causes[len(causes)-1]; problem.Alike(last.Problem, deeper.Problem) {
			// The same words know better when they began, and what to do, where they come from.
			last.Since, last.Retry, last.WayOut = deeper.Since, deeper.Retry, deeper.WayOut
			last.Command, last.If, last.Look = deeper.Command, deeper.If, deeper.Look
		} else if !told(causes, deeper.Problem) {
			causes = append(causes, deeper)
		}
	}
	return causes
}

func told(causes []Cause, wait problem.Problem) bool {
	return slices.ContainsFunc(causes, func(c Cause) bool {
		return problem.Alike(c.Problem, wait) && (c.Node == wait.Node || c.Node == "" || wait.Node == "")
	})
}

// beneath lists the causes of a problem that is only a symptom.
func (q *inquiry) beneath(at scene, why problem.Problem) []Cause {
	v := q.volume(at, why)
	if v == nil {
		return nil
	}
	switch why.Code {
	case problem.PluginMissing, problem.PluginUnhealthy, problem.PluginIsolated, problem.NodeDown:
		return q.pluginCauses(v.Spec.Plugin, why)
	case problem.VolumeNotReady, problem.VolumeMissing:
		if work := workWait(q.State, v); work != nil && work.Code != problem.VolumeNotReady && work.Code != problem.VolumeMissing {
			return q.follow(at, []problem.Problem{*work})
		}
	default:
	}
	return nil
}

// pluginCauses are those of the instance that the problem quotes or, failing that, of the
// one on its node or one that has no node yet.
func (q *inquiry) pluginCauses(id model.PluginID, why problem.Problem) []Cause {
	var quoted, near, unplaced []Cause
	for _, p := range q.pluginPaths(id) {
		switch {
		case p.Root() == nil:
		case problem.Alike(p.Causes[0].Problem, why) && (quoted == nil || p.Node == why.Node):
			quoted = p.Causes
		case near == nil && p.Node != "" && (p.Node == why.Node || why.Node == "") && p.Root().Code != problem.PluginDegraded:
			near = p.Causes
		case unplaced == nil && p.Node == "":
			unplaced = p.Causes
		}
	}
	for _, causes := range [][]Cause{quoted, near, unplaced} {
		if causes != nil {
			return causes
		}
	}
	return nil
}

// dated gives a problem that has no beginning of its own the best that is known.
func (q *inquiry) dated(at scene, why problem.Problem) problem.Problem {
	if n := q.nodeNamed(why.Node); n != nil && (why.Code == problem.NodeDown || why.Code == problem.Unfenced) {
		return *why.Dated(cmp.Or(q.Absence(n.ID), &model.Absence{}).Since)
	}
	if a := at.alloc; a != nil && q.Live(a) && !started(q.Status(a.ID)) {
		return *why.Dated(a.Created)
	}
	if a := at.alloc; a != nil && !q.Live(a) {
		return *why.Dated(q.Status(a.ID).Finished())
	}
	return why
}

// nodeNamed finds an absent node. A machine that was set up anew may have left its name to
// several, of which one that is still to be fenced comes first.
func (q *inquiry) nodeNamed(name string) (found *model.Node) {
	for absence := range q.Absences() {
		if n := q.Node(absence.Node); n != nil && n.Name == name && (found == nil || absence.Down && !absence.Fenced) {
			found = n
		}
	}
	return found
}
