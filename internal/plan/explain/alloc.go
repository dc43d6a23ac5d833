package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/problem"
)

// Alloc explains an allocation.
func Alloc(s model.State, a *model.Alloc, sees Sight) *Answer {
	summary := "it runs, and each of its volumes was there when its tasks started"
	switch {
	case !s.Live(a):
		summary = "it has ended, and holds no volume"
	case len(a.Claims) == 0:
		summary = "it runs"
	}
	return answer(Answer{Kind: OfAlloc, Namespace: a.Job.Namespace, ID: string(a.ID), Summary: summary}, slices.Values(newInquiry(s, sees).allocPaths(a)))
}

// allocPaths has one path for each of the allocation's volumes, or one without.
func (q *inquiry) allocPaths(a *model.Alloc) (paths []Path) {
	waits := attach.Waits(q.State, a)
	if len(a.Claims) == 0 {
		return []Path{q.allocPath(a, nil, waits)}
	}
	for i := range a.Claims {
		paths = append(paths, q.allocPath(a, &a.Claims[i], waits))
	}
	return paths
}

// allocPath follows the claim, which may be nil. The waits are all of the allocation's.
func (q *inquiry) allocPath(a *model.Alloc, claim *model.Claim, waits []problem.Problem) Path {
	p := Path{Job: a.Job.ID, Alloc: a.ID, Node: q.NodeName(a.Node), NodeID: a.Node, Notices: notices(q.Status(a.ID))}
	p.Title = fmt.Sprintf("%s (%s) on node %s", a.Name(), a.ID.Short(), p.Node)
	at := scene{namespace: a.Job.Namespace, alloc: a, claim: claim}
	if claim != nil {
		p.Volume, p.Plugin = claim.Volume.ID, claim.Handle.Plugin
	}
	own, others := sortWaits(q.State, a, claim, waits)
	switch failed := q.Status(a.ID).Phase == model.Failed; {
	case q.Live(a):
		q.wayUp(&p, at, own, others)
	case failed && len(waits) == 0:
		p.Steps = q.stepsUp(a.Node, nil)
		p.holdAt(StepStart, q.orFull(at, q.taskCauses(a))...)
	default:
		q.wayDown(&p, at, own, others)
	}
	return p
}

// sortWaits parts the waits that are about the claim's storage from the others.
func sortWaits(s model.State, a *model.Alloc, claim *model.Claim, waits []problem.Problem) (own, others []problem.Problem) {
	for _, wait := range waits {
		// A wait that names none of the allocation's volumes is about another name for one.
		foreign := !slices.ContainsFunc(a.Claims, func(c model.Claim) bool { return c.Volume.ID == wait.Volume })
		if claim != nil && wait.Volume != "" && (wait.Volume == claim.Volume.ID || foreign && namesStorage(s, claim.Handle, wait.Volume)) {
			own = append(own, wait)
		} else {
			others = append(others, wait)
		}
	}
	return own, others
}

func namesStorage(s model.State, h model.Handle, id string) bool {
	for v := range s.HandleVolumes(h) {
		if v.Key.ID == id {
			return true
		}
	}
	return false
}

// stepsUp lists the way up as if it were all done.
func (q *inquiry) stepsUp(node model.NodeID, claim *model.Claim) []Step {
	place, start := Step{model.StepPlace, Done, "on node " + q.NodeName(node)}, Step{StepStart, Done, "its tasks run"}
	if claim == nil {
		return []Step{place, start}
	}
	attaches, stages := q.has(node, claim.Handle)
	publish, verify := "for writing", "the kernel showed the mount"
	if claim.ReadOnly {
		publish = "read-only"
	}
	if claim.Capability.Attachment == model.BlockDevice {
		verify = "the kernel showed the device"
	} else if uuid := q.Guard(claim.Handle).Filesystem; uuid != "" {
		verify += " of filesystem " + uuid
	}
	return []Step{
		origin(q.Volume(claim.Volume)), place, {StepGuard, Done, "held as " + string(claim.Capability.Access)},
		optional(model.StepAttach, attaches), optional(model.StepStage, stages),
		{model.StepPublish, Done, publish}, {model.StepVerify, Done, verify}, start,
	}
}

// origin is the first step of a volume, which may be nil.
func origin(v *model.Volume) Step {
	if v == nil || v.Storage == nil {
		return Step{Name: model.StepCreate, State: Done}
	}
	detail := fmt.Sprintf("%s at plugin %s", v.Storage.External, v.Spec.Plugin)
	if v.Storage.Bytes > 0 {
		detail += ", " + humanize.IBytes(uint64(v.Storage.Bytes))
	}
	if !v.Storage.Made {
		detail += ", registered"
	}
	return Step{model.StepCreate, Done, detail}
}

func optional(name model.Step, taken bool) Step {
	if taken {
		return Step{Name: name, State: Done}
	}
	return Step{name, Skipped, "the plugin has no such step"}
}

// has says which of the optional steps the storage takes on the node. In doubt it takes them.
func (q *inquiry) has(node model.NodeID, h model.Handle) (attaches, stages bool) {
	at := q.Attachment(h, node)
	attaches, stages = at == nil || at.NeedsAttach, true
	for n, instance := range q.Instances(h.Plugin) {
		if n.ID == node && instance.Type.Serves(model.NodePlugin) && instance.Info.Name != "" {
			stages = instance.Info.Stages
		}
	}
	return attaches, stages
}

func (q *inquiry) wayUp(p *Path, at scene, own, others []problem.Problem) {
	a, status := at.alloc, q.Status(at.alloc.ID)
	p.Steps = q.stepsUp(a.Node, at.claim)
	reached := q.reached(a, at.claim)
	if len(own) > 0 {
		p.holdAt(stepOf(own[0], reached), q.follow(at, own)...)
		return
	}
	causes := q.follow(scene{namespace: at.namespace, alloc: a}, others[:min(len(others), 1)])
	if len(causes) == 0 {
		causes = q.orFull(at, q.taskCauses(a))
	}
	if len(causes) == 0 {
		return
	}
	p.holdAt(StepStart, causes...)
	// A node speaks of a mount only when it goes wrong, so it takes a start to show that it is there.
	if at.claim != nil && !started(status) {
		p.doubt(p.index(reached), p.index(StepStart))
	}
}

// reached is the first step of the way up that the servers do not know to be done.
func (q *inquiry) reached(a *model.Alloc, claim *model.Claim) model.Step {
	if claim == nil {
		return StepStart
	}
	switch at := q.Attachment(claim.Handle, a.Node); {
	case at == nil || !at.Serves(a.ID):
		return StepGuard
	case at.Phase == model.Attaching:
		return model.StepAttach
	default:
		return model.StepStage
	}
}

// stepOf is the step of the way up at which a wait about the volume stands.
func stepOf(wait problem.Problem, reached model.Step) model.Step {
	step := model.Step(wait.Step)
	switch {
	case reached == StepGuard && (wait.Code == problem.VolumeInUse || wait.Code == problem.Unfenced):
		return StepGuard
	case reached != model.StepStage:
		return model.StepAttach
	case step == model.StepStage || step == model.StepPublish:
		return step
	default:
		return model.StepVerify
	}
}

// orFull adds to the causes of a task, if any, that a volume which it writes to has no room left.
// A task that fails is far more likely to fail of that than of anything else.
func (q *inquiry) orFull(at scene, causes []Cause) []Cause {
	if len(causes) > 0 && causes[0].Code == problem.StepRunning {
		return causes
	}
	for _, claim := range at.alloc.Claims {
		why := fullness(q.State, claim.Volume.ID, claim.Handle)
		if why == nil || claim.ReadOnly || len(causes) == 0 && claim.Handle != at.claim.Handle {
			continue
		}
		full := Cause{Problem: *why}
		if len(causes) > 0 {
			full.Look = causes[0].Look
		}
		return append(causes, full)
	}
	return causes
}

func (q *inquiry) wayDown(p *Path, at scene, own, others []problem.Problem) {
	a := at.alloc
	p.Steps = []Step{{StepStop, Done, cmp.Or(a.StopReason, "its tasks have ended")}}
	if at.claim != nil {
		attaches, stages := q.has(a.Node, at.claim.Handle)
		p.Steps = append(p.Steps, Step{Name: model.StepUnpublish, State: Done}, optional(model.StepUnstage, stages), optional(model.StepDetach, attaches))
	}
	step := q.descended(a, at.claim)
	switch {
	case step == "":
	case len(own) > 0:
		if named := model.Step(own[0].Step); named.Undoes() {
			step = named
		}
		p.holdAt(step, q.follow(at, own)...)
	case len(others) > 0:
		p.holdAt(step, q.follow(scene{namespace: at.namespace, alloc: a}, others[:1])...)
	default:
		why := problem.New(problem.StepRunning, "waiting for the node to %s it", step).At(p.Volume, p.Node, "").
			Fix("A task has until its kill_timeout to end, and the rest follows by itself.")
		p.holdAt(step, q.remedy(at, *why))
	}
}

// descended is the first step of the way down that is not done, or "".
func (q *inquiry) descended(a *model.Alloc, claim *model.Claim) model.Step {
	switch {
	case claim == nil && q.Over(a), claim != nil && !q.Holds(a, claim.Handle):
		return ""
	case claim == nil || !a.Lost && !q.Status(a.ID).Phase.Final():
		return StepStop
	}
	switch at := q.Attachment(claim.Handle, a.Node); {
	case at != nil && at.Phase == model.Detaching:
		return model.StepDetach
	case q.Status(a.ID).Released:
		return model.StepUnstage
	default:
		return model.StepUnpublish
	}
}
