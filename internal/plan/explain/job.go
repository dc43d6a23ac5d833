package explain

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize/english"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Job explains a job, even a purged one that still holds volumes.
func Job(s model.State, job *model.Job, sees Sight) *Answer {
	live := 0
	for a := range s.JobAllocs(job.Key) {
		if s.Live(a) {
			live++
		}
	}
	summary := "it runs " + english.Plural(live, "allocation", "")
	switch {
	case live > 0:
	case job.Stopped:
		summary = "it is stopped, and holds no volume"
	default:
		summary = "it has nothing to run at the moment"
	}
	return answer(Answer{Kind: OfJob, Namespace: job.Key.Namespace, ID: job.Key.ID, Summary: summary}, newInquiry(s, sees).jobPaths(job))
}

// jobPaths lists what is nearest to a running task first, since that has the most to say.
func (q *inquiry) jobPaths(job *model.Job) iter.Seq[Path] {
	return func(yield func(Path) bool) {
		for _, live := range []bool{true, false} {
			for a := range q.JobAllocs(job.Key) {
				if q.Live(a) == live && (live || matters(q.State, job, a)) && !yieldAll(yield, q.allocPaths(a)) {
					return
				}
			}
		}
		if yieldAll(yield, q.unplacedPaths(job)) {
			yieldAll(yield, q.deploymentPaths(job))
		}
	}
}

func yieldAll(yield func(Path) bool, paths []Path) bool {
	return !slices.ContainsFunc(paths, func(p Path) bool { return !yield(p) })
}

// matters reports whether an allocation that has ended still holds something, or has failed
// with nothing in its place.
func matters(s model.State, job *model.Job, a *model.Alloc) bool {
	return !s.Settled(a) || s.Status(a.ID).Phase == model.Failed && !a.Stop && a.Next == "" && a.JobVersion == job.Version && !job.Stopped
}

func (q *inquiry) unplacedPaths(job *model.Job) (paths []Path) {
	eval := q.Eval(job.Eval)
	if eval == nil {
		return nil
	}
	if !eval.Done {
		why := q.Recovering()
		if why == nil {
			why = problem.New(problem.StepRunning, "the scheduler has not looked at it yet").Dated(eval.Created).
				Fix("If this lasts, check the servers with `berth server members`.")
		}
		return []Path{q.unplacedPath(job.Key, fmt.Sprintf("job %q", job.Key.ID), *why)}
	}
	for _, blocked := range eval.Blocked {
		paths = append(paths, q.blockedPath(job.Key, blocked))
	}
	return paths
}

func (q *inquiry) blockedPath(job model.JobKey, blocked model.Blocked) Path {
	title := fmt.Sprintf("%s.%s, %s without a place", job.ID, blocked.Group, english.Plural(blocked.Count, "allocation", ""))
	return q.unplacedPath(job, title, blocked.Problem)
}

func (q *inquiry) unplacedPath(job model.JobKey, title string, why problem.Problem) Path {
	p := Path{Title: title, Job: job.ID, Volume: why.Volume}
	names, step := []model.Step{model.StepPlace, StepStart}, model.StepPlace
	if why.Volume != "" {
		v := q.Volume(model.VolumeKey{Namespace: job.Namespace, ID: why.Volume})
		if v != nil {
			p.Plugin = v.Spec.Plugin
		}
		if v == nil || v.Storage == nil {
			step = model.StepCreate
		}
		p.Steps = []Step{origin(v)}
		names = []model.Step{model.StepPlace, StepGuard, model.StepAttach, model.StepStage, model.StepPublish, model.StepVerify, StepStart}
	}
	for _, name := range names {
		p.Steps = append(p.Steps, Step{Name: name, State: Ahead})
	}
	p.holdAt(step, q.follow(scene{namespace: job.Namespace, job: job.ID}, []problem.Problem{why})...)
	return p
}

func (q *inquiry) deploymentPaths(job *model.Job) []Path {
	d := q.DeploymentOf(job.Key, job.Version)
	cause := heldDeployment(q.State, job, d)
	if cause == nil {
		return nil
	}
	p := Path{Title: fmt.Sprintf("the deployment of version %d", d.Version), Job: job.Key.ID, Steps: []Step{{Name: StepDeploy}}}
	p.holdAt(StepDeploy, *cause)
	return []Path{p}
}

// heldDeployment says why the job's deployment, which may be nil, will not go on by itself.
func heldDeployment(s model.State, job *model.Job, d *model.Deployment) *Cause {
	if d == nil || job.Stopped {
		return nil
	}
	namespace, id := job.Key.Namespace, model.AllocID(d.ID).Short()
	held := func(what string) *Cause {
		why := problem.New(problem.DeploymentHeld, "the deployment of version %d %s", d.Version, what).Dated(d.Changed)
		return &Cause{Problem: *why, Look: []string{command(namespace, "deployment status", id)}}
	}
	var cause *Cause
	switch {
	case d.Status == model.DeploymentFailed:
		cause = held("has failed: " + d.Why)
		cause.WayOut = "Submit a corrected job, or revert it."
		if stable := s.LastStable(job.Key); stable != nil && stable.Version != job.Version {
			cause.Command = command(namespace, "job revert", job.Key.ID, strconv.FormatUint(stable.Version, 10))
			cause.If = "that version can use the data as it is now"
		}
	case d.Status == model.DeploymentPaused:
		cause = held("is paused")
		cause.Command = command(namespace, "deployment resume", id)
	case d.Active() && slices.ContainsFunc(slices.Collect(maps.Values(d.Groups)), awaitsPromotion):
		cause = held("waits for its canaries to be promoted")
		cause.Command, cause.If = command(namespace, "deployment promote", id), "the canaries are as you want them"
	case d.Active() && slices.ContainsFunc(slices.Collect(maps.Values(d.Groups)), awaitsVerdict):
		cause = held("waits to be told whether its allocations are healthy")
		cause.WayOut = "Its health_check is manual, so give the verdict with PUT /v1/deployment/allocation-health/" + string(d.ID) + "."
	}
	return cause
}

func awaitsPromotion(r model.Rollout) bool {
	return r.Unpromoted() && !r.Policy.AutoPromote && r.Healthy >= r.Canaries
}

func awaitsVerdict(r model.Rollout) bool {
	return r.Policy.HealthCheck == model.ByHand && r.Healthy+r.Unhealthy < r.Placed
}
