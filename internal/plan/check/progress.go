package check

import (
	"cmp"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/problem"
)

// Ready returns what the plugin says of itself on the node, or why it cannot be checked there.
func Ready(s model.State, node *model.Node, plugin model.PluginID) (none model.PluginInfo, _ *problem.Problem) {
	instance, why := model.NodeService(s.NodePlugins(node), plugin)
	if why != nil {
		return none, why
	}
	switch _, controller, why := s.Controller(plugin); {
	case why != nil:
		return none, why
	case !controller.Info.Creates:
		return none, CannotCreate()
	}
	return instance.Info, nil
}

var (
	wayUp   = []model.Step{model.StepCreate, model.StepAttach, model.StepStage, model.StepPublish, model.StepVerify, model.StepWrite, model.StepRead}
	wayDown = []model.Step{model.StepUnpublish, model.StepUnstage, model.StepDetach, model.StepDelete}
	undoing = map[model.Step]model.Step{
		model.StepUnpublish: model.StepPublish, model.StepUnstage: model.StepStage, model.StepDetach: model.StepAttach, model.StepDelete: model.StepCreate,
	}
)

// Progress follows one check through the states of a cluster, and tells of each step once.
// It may miss states, since a later step shows that the earlier ones have passed.
type Progress struct {
	Job  model.JobKey
	Node model.NodeID
	// Stages is whether the node's plugin has that step.
	Stages bool
	Tell   func(model.CheckEvent)

	// up and down are the current steps, as indexes of wayUp and wayDown.
	up, down int
	begun    model.Step
	// made and attaches are what has been seen of the volume.
	made, attaches bool
	// spared is set if the storage is not to be deleted.
	spared bool
	// failed holds the undos whose failure has been told.
	failed []model.Step
}

// Step is the current step of the way up.
func (p *Progress) Step() model.Step { return wayUp[min(p.up, len(wayUp)-1)] }

// Begin tells that the step is under way, unless it has just done so.
func (p *Progress) Begin(step model.Step) {
	if step != p.begun {
		p.begun = step
		p.Tell(model.CheckEvent{Kind: model.CheckWaiting, Step: step})
	}
}

// Volume returns the check's volume, or nil.
func (p *Progress) Volume(s model.State) *model.Volume {
	for v := range s.EphemeralVolumes(p.Job) {
		return v
	}
	return nil
}

// Alloc returns the check's allocation, or nil.
func (p *Progress) Alloc(s model.State) *model.Alloc {
	for a := range s.JobAllocs(p.Job) {
		return a
	}
	return nil
}

// Rise tells how far the volume has come, and reports whether the check goes on.
func (p *Progress) Rise(s model.State) bool {
	v := p.Volume(s)
	if v != nil && v.Storage != nil {
		if p.made, p.attaches = true, v.Storage.NeedsAttach; p.up == 0 {
			p.up++
			for _, event := range Created(v.Spec, v.Storage) {
				p.Tell(event)
			}
		}
		if at := s.Attachment(v.Handle(), p.Node); at != nil && at.Phase == model.Attached {
			p.reach(model.StepStage)
		}
	}
	why := p.obstacle(s, v)
	if why != nil {
		p.Fail(why)
	}
	return why == nil
}

func (p *Progress) obstacle(s model.State, v *model.Volume) *problem.Problem {
	var waits []problem.Problem
	switch job, a := s.Job(p.Job), p.Alloc(s); {
	case a != nil && s.Down(a.Node):
		return problem.New(problem.NodeDown, "the node has gone down")
	case job == nil || job.Stopped:
		return Interrupted()
	case v != nil && v.Failure != nil:
		return &v.Failure.Problem
	case v != nil && v.Work != nil:
		return v.Work.Problem
	case a != nil:
		waits = attach.Waits(s, a)
	default:
		for eval := range s.JobEvals(p.Job) {
			for _, blocked := range eval.Blocked {
				waits = append(waits, blocked.Problem)
			}
		}
	}
	for _, wait := range waits {
		if wait.Code != problem.StepRunning && wait.Code != problem.VolumeNotReady {
			return &wait
		} else if wait.Code == problem.StepRunning {
			p.reach(model.Step(wait.Step))
		}
	}
	return nil
}

// reach tells of the steps before this one, which have passed.
func (p *Progress) reach(step model.Step) {
	for ; p.up < slices.Index(wayUp, step); p.up++ {
		if p.has(wayUp[p.up]) {
			p.Tell(model.CheckEvent{Kind: model.CheckPassed, Step: wayUp[p.up]})
		} else {
			p.Tell(Unneeded(wayUp[p.up]))
		}
	}
}

func (p *Progress) has(step model.Step) bool {
	return (step != model.StepAttach || p.attaches) && (step != model.StepStage || p.Stages)
}

// Fail tells that the way up has ended at the problem's step, or else at the current one.
func (p *Progress) Fail(why *problem.Problem) {
	p.reach(model.Step(why.Step))
	step := p.Step()
	if why.Step == string(model.StepPlace) && p.made {
		step = model.StepPlace
	}
	p.Tell(Failure(step, why))
}

// Hear passes on an event of the node, which has the volume mounted, and reports whether
// the check goes on.
func (p *Progress) Hear(event model.CheckEvent) bool {
	p.reach(cmp.Or(event.Step, model.StepVerify))
	p.Tell(event)
	if event.Step == p.Step() && (event.Kind == model.CheckPassed || event.Kind == model.CheckSkipped) {
		p.up++
	}
	return event.Kind != model.CheckFailed && p.up < len(wayUp)
}

// Descend tells how far the clean-up has come. It returns the step that is under way with
// its last failure, or no step once nothing is left.
func (p *Progress) Descend(s model.State) (step model.Step, why *problem.Problem) {
	step, why = p.remains(s)
	for ; p.down < len(wayDown) && wayDown[p.down] != step; p.down++ {
		done := wayDown[p.down]
		switch {
		case step != "" && slices.Index(wayDown, step) < p.down:
			return step, why
		case done == model.StepDelete && (!p.made || p.spared):
		case slices.Index(wayUp, undoing[done]) <= p.up && p.has(undoing[done]):
			p.Tell(Undone(done, slices.Contains(p.failed, done)))
		}
	}
	// A create that is repeated only to learn what to delete has been told of already.
	if why != nil && !slices.Contains(p.failed, step) && (p.made || step != model.StepDelete) {
		p.failed = append(p.failed, step)
		p.Tell(Failure(step, why))
	}
	return step, why
}

// Undone is the event for a step of the clean-up that is behind the check.
func Undone(step model.Step, failed bool) model.CheckEvent {
	if failed {
		return Event(model.CheckNotice, step, "the clean-up has got past it")
	}
	return model.CheckEvent{Kind: model.CheckPassed, Step: step}
}

func (p *Progress) remains(s model.State) (model.Step, *problem.Problem) {
	if a := p.Alloc(s); a != nil && !s.Over(a) {
		for _, wait := range s.Status(a.ID).Waits {
			if wait.Step == string(model.StepUnpublish) && wait.Code != problem.StepRunning {
				return model.StepUnpublish, &wait
			}
		}
		return model.StepUnpublish, nil
	}
	v := p.Volume(s)
	if v == nil || !v.Exists() {
		return "", nil
	}
	p.made, p.spared = p.made || v.Storage != nil, v.Spec.Protect
	switch at := s.Attachment(v.Handle(), p.Node); {
	case v.Storage != nil && at != nil && at.Phase != model.Stale:
		step := model.StepUnstage
		if at.Phase == model.Detaching || at.Phase == model.Attaching {
			step = model.StepDetach
		}
		if why := at.Problem; why != nil && why.Code != problem.StepRunning && model.Step(why.Step).Undoes() {
			return model.Step(why.Step), why
		}
		return step, nil
	case p.spared && (v.Work == nil || v.Work.Stalled):
		return "", nil
	case v.Deleting():
		return model.StepDelete, v.Work.Problem
	case v.Failure != nil:
		return model.StepDelete, &v.Failure.Problem
	default:
		return model.StepDelete, nil
	}
}
