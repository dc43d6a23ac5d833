package place

import (
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/problem"
)

// Preview plans one job for as long as it can go on without hearing from a node, and
// says how the result differs from the state before.
func Preview(in Input, key model.JobKey) *model.Preview {
	before := in.State
	for {
		p := newPass(in, new(fleet))
		p.planJob(in.State.Job(key))
		if in.State = p.draft.State; !p.draft.Full() || p.draft.Empty() {
			break
		}
	}
	after, job := in.State, in.State.Job(key)
	spec := after.Spec(key, job.Version)
	preview := &model.Preview{Groups: map[string]*model.Effects{}}
	for _, group := range spec.Groups {
		preview.Groups[group.Name] = new(model.Effects)
	}
	for a := range after.JobAllocs(key) {
		if preview.Groups[a.Group] == nil {
			preview.Groups[a.Group] = new(model.Effects)
		}
		countEffect(preview.Groups[a.Group], before, a)
		if a.Held != nil || before.Alloc(a.ID) == nil && a.Previous == "" {
			preview.Waits = append(preview.Waits, attach.Waits(after, a)...)
		}
	}
	for _, blocked := range after.Eval(job.Eval).Blocked {
		e := preview.Groups[blocked.Group]
		vacant := max(spec.Group(blocked.Group).Count-e.Create-e.Replace-e.InPlace-e.Move-e.Ignore, 0)
		replaced := min(max(blocked.Count-vacant, 0), e.Ignore)
		e.Create, e.Replace, e.Ignore = e.Create+blocked.Count-replaced, e.Replace+replaced, e.Ignore-replaced
		if blocked.Problem.Code == problem.VolumeNotReady {
			preview.Waits = append(preview.Waits, blocked.Problem)
		} else {
			preview.Blocked = append(preview.Blocked, blocked)
		}
	}
	return preview
}

func countEffect(e *model.Effects, before model.State, a *model.Alloc) {
	was, previous := before.Alloc(a.ID), before.Alloc(a.Previous)
	switch {
	case was == nil && a.Canary:
		e.Canary++
	case was == nil && (previous == nil || !before.Live(previous)):
		e.Create++
	case was == nil && previous.JobVersion == a.JobVersion:
		e.Move++
	case was == nil:
		e.Replace++
	case was.Stop || a.Next != "":
	case a.Stop || a.Held != nil:
		if before.Live(was) {
			e.Destroy++
		}
	case was.JobVersion != a.JobVersion:
		e.InPlace++
	default:
		e.Ignore++
	}
}
