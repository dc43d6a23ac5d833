package explain

import (
	"fmt"
	"maps"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// taskCauses says what is wrong with the allocation's tasks, or that they have yet to start.
func (q *inquiry) taskCauses(a *model.Alloc) []Cause {
	why, task := taskProblem(q.State, a)
	if why == nil {
		why = starting(q.State, a)
	}
	if why == nil {
		return nil
	}
	cause := Cause{Problem: *why}
	if task != "" {
		cause.Look = []string{command(a.Job.Namespace, "alloc logs -stderr", a.ID.Short(), task)}
	}
	cause.Look = append(cause.Look, command(a.Job.Namespace, "alloc status", a.ID.Short()))
	return []Cause{cause}
}

// taskProblem is the first failure of a task or a check, with the task whose log may tell more.
func taskProblem(s model.State, a *model.Alloc) (why *problem.Problem, task string) {
	status := s.Status(a.ID)
	for _, name := range slices.Sorted(maps.Keys(status.Tasks)) {
		if why := failure(name, status.Tasks[name]); why != nil {
			return why.At("", s.NodeName(a.Node), ""), name
		}
	}
	if status.Phase == model.Failed {
		return problem.New(problem.TaskFailed, "the allocation has failed").At("", s.NodeName(a.Node), ""), ""
	}
	for _, service := range status.Services {
		for _, check := range service.Checks {
			if check.Health == model.CheckCritical {
				why := problem.New(problem.CheckFailing, "check %q of service %q fails: %s", check.Name, service.Name, check.Output)
				return why.At("", s.NodeName(a.Node), "").Dated(check.Since), service.Owner
			}
		}
	}
	return nil, ""
}

// failure is nil unless the task has failed for good, or waits to be restarted.
func failure(name string, task model.TaskStatus) *problem.Problem {
	if !task.Failed && (task.State != model.TaskPending || task.Restarts == 0) {
		return nil
	}
	for _, e := range slices.Backward(task.Events) {
		var why *problem.Problem
		switch e.Type {
		case model.EventTerminated:
			why = problem.New(problem.TaskFailed, "task %q has ended (%s)", name, e.Message)
			if e.Exit != nil && e.Exit.OOMKilled {
				why = why.Fix("Raise `memory` or `memory_max` in its resources.")
			}
		case model.EventDriverFailure, model.EventSetupFailure, model.EventFetchFailure:
			why = problem.New(problem.TaskFailed, "task %q could not be started: %s", name, e.Message).Fix("Correct that in the job or on the node.")
		default:
			continue
		}
		why = why.Dated(e.At)
		why.Retry = task.NextStart
		return why
	}
	return nil
}

// starting says what a main task that has not started is doing, or returns nil.
func starting(s model.State, a *model.Alloc) *problem.Problem {
	status, group := s.Status(a.ID), s.AllocGroup(a)
	pending := slices.IndexFunc(group.Tasks, func(t model.Task) bool {
		state := status.Tasks[t.Name].State
		return t.Hook == model.MainTask && state != model.TaskRunning && state != model.TaskDead
	})
	if pending < 0 {
		return nil
	}
	name := group.Tasks[pending].Name
	doing := "the node has not reported on it yet"
	if events := status.Tasks[name].Events; len(events) > 0 {
		doing = "its last event is: " + events[len(events)-1].Message
	}
	for i := range group.Tasks {
		if before := &group.Tasks[i]; before.Hook == model.Prestart && before.Once() && status.Tasks[before.Name].State != model.TaskDead {
			doing = fmt.Sprintf("its prestart task %q has not finished", before.Name)
		}
	}
	return problem.New(problem.StepRunning, "task %q has not started; %s", name, doing).At("", s.NodeName(a.Node), "").
		Fix("It goes on by itself.").Dated(a.Created)
}

func started(status *model.AllocStatus) bool {
	for _, task := range status.Tasks {
		if !task.Started.IsZero() {
			return true
		}
	}
	return false
}

// notices are what the node has remarked on the allocation's tasks.
func notices(status *model.AllocStatus) (all []string) {
	for _, name := range slices.Sorted(maps.Keys(status.Tasks)) {
		for _, e := range status.Tasks[name].Events {
			if e.Type == model.EventNotice && !slices.Contains(all, e.Message) {
				all = append(all, e.Message)
			}
		}
	}
	return all
}
