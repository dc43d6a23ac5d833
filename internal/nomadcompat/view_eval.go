package nomadcompat

import (
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// EvalView is an evaluation.
type EvalView struct {
	api.Evaluation
	Waits []problem.Problem
}

// NewEvalView shows the evaluation. Nomad has no field for a reason in words, so
// each one poses as a constraint, which the nomad CLI prints.
func NewEvalView(s model.State, eval *model.Evaluation) *EvalView {
	v := &EvalView{Waits: viewBlocked(eval), Evaluation: api.Evaluation{
		ID:           string(eval.ID),
		Namespace:    eval.Job.Namespace,
		JobID:        eval.Job.ID,
		TriggeredBy:  "job-register",
		DeploymentID: viewEvalDeployment(s, eval),
		Status:       api.EvalStatusPending,
		CreateIndex:  uint64(eval.CreateIndex),
		ModifyIndex:  uint64(eval.ModifyIndex),
		CreateTime:   viewTime(eval.Created),
		ModifyTime:   viewTime(eval.Created),
	}}
	v.StatusDescription = viewFirstWait(v.Waits)
	if eval.Stop {
		v.TriggeredBy = "job-deregister"
	}
	if eval.Done {
		v.Status = api.EvalStatusComplete
	}
	if job := s.Job(eval.Job); job != nil {
		spec := s.Spec(job.Key, job.Version)
		v.Type, v.Priority, v.JobModifyIndex = string(spec.Type), spec.Priority, uint64(eval.CreateIndex)
	}
	if len(eval.Blocked) == 0 {
		return v
	}
	nodes := 0
	for range s.Nodes() {
		nodes++
	}
	v.FailedTGAllocs, v.QueuedAllocations = map[string]*api.AllocationMetric{}, map[string]int{}
	for _, blocked := range eval.Blocked {
		if v.FailedTGAllocs[blocked.Group] == nil {
			v.FailedTGAllocs[blocked.Group] = &api.AllocationMetric{NodesEvaluated: nodes, NodesFiltered: nodes, ConstraintFiltered: map[string]int{}}
		}
		v.QueuedAllocations[blocked.Group] += blocked.Count
		metric := v.FailedTGAllocs[blocked.Group]
		metric.ConstraintFiltered[blocked.Problem.Error()] = nodes
		metric.CoalescedFailures = max(v.QueuedAllocations[blocked.Group]-1, 0)
	}
	return v
}

// viewBlocked lists an evaluation's reasons, each with the name of its group.
func viewBlocked(eval *model.Evaluation) []problem.Problem {
	if eval == nil {
		return nil
	}
	var waits []problem.Problem
	for _, blocked := range eval.Blocked {
		wait := blocked.Problem
		wait.Message = fmt.Sprintf("group %q has no place: %s", blocked.Group, wait.Message)
		waits = append(waits, wait)
	}
	return waits
}

// NewEvalViews is [NewEvalView] followed by its [NewBlockedEvalView], if it has one.
func NewEvalViews(s model.State, eval *model.Evaluation) []*EvalView {
	views := []*EvalView{NewEvalView(s, eval)}
	if blocked := NewBlockedEvalView(s, eval); blocked != nil {
		views = append(views, blocked)
	}
	return views
}

// NewBlockedEvalView is nil unless this is the job's latest evaluation, and a group still has no place.
// Nomad has a second evaluation for that wait, and without one `nomad job status` shows no reason.
// The first does not name it as its BlockedEval, which would make `nomad job restart -reschedule`
// give up on a replacement that only waits for its volume.
func NewBlockedEvalView(s model.State, eval *model.Evaluation) *EvalView {
	if eval == nil || len(eval.Blocked) == 0 {
		return nil
	}
	if job := s.Job(eval.Job); job == nil || job.Eval != eval.ID {
		return nil
	}
	v := NewEvalView(s, eval)
	v.ID, v.PreviousEval, v.Status, v.TriggeredBy = string(TwinEval(eval.ID)), v.ID, api.EvalStatusBlocked, "queued-allocs"
	v.FailedTGAllocs, v.DeploymentID = nil, ""
	return v
}

// TwinEval turns the ID of an evaluation into that of its blocked one, and back.
func TwinEval(id model.EvalID) model.EvalID {
	const digits = "0123456789abcdef"
	return model.EvalID(strings.Map(func(r rune) rune {
		if i := strings.IndexRune(digits, r); i >= 0 {
			return rune(digits[len(digits)-1-i])
		}
		return r
	}, string(id)))
}
