package nomadcompat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// JobView is one version of a job as the API shows it. Like every view, it embeds
// Nomad's struct, fills in all that Nomad's clients read without a nil check, and
// adds fields that those clients ignore.
type JobView struct {
	api.Job
	// Evaluated is whether the scheduler has answered the last submission or stop.
	Evaluated bool
	// Waits say why groups have no place.
	Waits []problem.Problem
}

// NewJobView shows a version of the job: the submitted document, and what has become of it.
func NewJobView(s model.State, job *model.Job, spec *model.JobSpec) (*JobView, error) {
	v := new(JobView)
	if err := json.Unmarshal(spec.Document, &v.Job); err != nil {
		return nil, fmt.Errorf("read the stored job %q: %w", job.Key.ID, err)
	}
	v.Canonicalize()
	v.Version, v.Stable = new(spec.Version), new(s.Stable(job.Key, spec.Version))
	v.SubmitTime = new(viewTime(spec.Submitted))
	v.CreateIndex = new(uint64(job.CreateIndex))
	v.ModifyIndex, v.JobModifyIndex = new(uint64(spec.CreateIndex)), new(uint64(spec.CreateIndex))
	v.Status = new(viewJobStatus(s, job))
	if spec.Version != job.Version {
		return v, nil
	}
	v.Stop = new(job.Stopped)
	v.ModifyIndex, v.JobModifyIndex = new(uint64(job.ModifyIndex)), new(uint64(job.ModifyIndex))
	if eval := s.Eval(job.Eval); eval != nil {
		v.Evaluated, v.Waits = eval.Done, viewBlocked(eval)
	}
	v.StatusDescription = new(cmp.Or(viewFirstWait(v.Waits), viewSkipped(s, job)))
	return v, nil
}

// JobStubView is a job in a listing.
type JobStubView struct {
	api.JobListStub
	Waits []problem.Problem
}

// NewJobStubView shows the job in a listing.
func NewJobStubView(s model.State, job *model.Job) *JobStubView {
	spec := s.Spec(job.Key, job.Version)
	waits := viewBlocked(s.Eval(job.Eval))
	return &JobStubView{Waits: waits, JobListStub: api.JobListStub{
		ID:                job.Key.ID,
		Namespace:         job.Key.Namespace,
		Name:              spec.Name,
		ParentID:          spec.Parent(),
		Periodic:          spec.Periodic != nil,
		ParameterizedJob:  spec.Parameterized,
		Datacenters:       spec.Datacenters,
		Type:              string(spec.Type),
		Priority:          spec.Priority,
		Stop:              job.Stopped,
		Status:            viewJobStatus(s, job),
		StatusDescription: viewFirstWait(waits),
		JobSummary:        NewJobSummaryView(s, job),
		CreateIndex:       uint64(job.CreateIndex),
		ModifyIndex:       uint64(job.ModifyIndex),
		JobModifyIndex:    uint64(job.ModifyIndex),
		SubmitTime:        viewTime(spec.Submitted),
	}}
}

// NewJobSummaryView counts the job's allocations by group and phase.
func NewJobSummaryView(s model.State, job *model.Job) *api.JobSummary {
	groups, modified := map[string]api.TaskGroupSummary{}, job.ModifyIndex
	for _, group := range s.Spec(job.Key, job.Version).Groups {
		groups[group.Name] = api.TaskGroupSummary{}
	}
	if eval := s.Eval(job.Eval); eval != nil {
		modified = max(modified, eval.ModifyIndex)
		for _, blocked := range eval.Blocked {
			groups[blocked.Group] = api.TaskGroupSummary{Queued: groups[blocked.Group].Queued + blocked.Count}
		}
	}
	for a := range s.JobAllocs(job.Key) {
		modified = max(modified, a.ModifyIndex, s.Status(a.ID).ModifyIndex)
		counts := groups[a.Group]
		switch viewClientStatus(s, a) {
		case api.AllocClientStatusPending:
			counts.Starting++
		case api.AllocClientStatusRunning:
			counts.Running++
		case api.AllocClientStatusComplete:
			counts.Complete++
		case api.AllocClientStatusFailed:
			counts.Failed++
		case api.AllocClientStatusLost:
			counts.Lost++
		case api.AllocClientStatusUnknown:
			counts.Unknown++
		}
		groups[a.Group] = counts
	}
	return &api.JobSummary{
		JobID: job.Key.ID, Namespace: job.Key.Namespace, Summary: groups, Children: viewChildren(s, job),
		CreateIndex: uint64(job.CreateIndex), ModifyIndex: uint64(modified),
	}
}

func viewJobStatus(s model.State, job *model.Job) string {
	if !job.Stopped && s.Spec(job.Key, job.Version).IsParent() {
		return "running"
	}
	placed := false
	for a := range s.JobAllocs(job.Key) {
		if !a.Lost && !s.Status(a.ID).Phase.Final() {
			return "running"
		}
		placed = true
	}
	eval := s.Eval(job.Eval)
	queued := eval != nil && (!eval.Done || len(eval.Blocked) > 0)
	if job.Stopped || placed && !queued {
		return "dead"
	}
	return "pending"
}

// SubmittedView answers a submission.
type SubmittedView struct {
	api.JobRegisterResponse
	JobVersion uint64
}

// viewFirstWait fills the description fields, where Nomad's clients can show a wait.
func viewFirstWait(waits []problem.Problem) string {
	if len(waits) == 0 {
		return ""
	}
	return waits[0].Error()
}

// viewTime is nanoseconds since 1970, or zero for a time that is not set.
func viewTime(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}
