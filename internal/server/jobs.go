package server

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/google/uuid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// CheckJob compares a job with the volumes that it names. One that does not exist
// yet is no error: the job waits for it.
func (s *Server) CheckJob(spec *model.JobSpec) (notices []string, err error) {
	return checkJob(s.State(), spec)
}

func checkJob(state model.State, spec *model.JobSpec) (notices []string, err error) {
	if why := state.LacksNamespace(spec.Key.Namespace); why != nil {
		return nil, why
	}
	for _, group := range spec.Groups {
		for _, request := range group.Volumes {
			noticed := false
			for index := 0; index < group.Count && (index == 0 || request.PerAlloc); index++ {
				v := state.Volume(model.VolumeKey{Namespace: spec.Key.Namespace, ID: request.VolumeID(index)})
				if v == nil || !v.Exists() {
					continue
				}
				if request.Create != nil && request.Create.Ephemeral {
					break
				}
				if why := request.Mismatch(v); why != nil {
					return nil, why
				}
				if !noticed && request.Create != nil && outgrown(v.Spec, request.Create.Spec) {
					noticed = true
					notices = append(notices, fmt.Sprintf("group %q: volume %q exists, and keeps its own spec where create differs; "+
						"`berth volume create` changes that", group.Name, v.Key.ID))
				}
				asCreated := v.Spec.Capability(request.Use, model.MountOptions{})
				if !noticed && !asCreated.Equal(v.Spec.Capability(request.Use, request.Options)) {
					noticed = true
					notices = append(notices, fmt.Sprintf("group %q: the job's mount_options for volume %q reach attach, stage and "+
						"publish, but create lacked them; a plugin may refuse that, so put them in the volume's spec too", group.Name, v.Key.ID))
				}
			}
		}
	}
	return append(notices, append(noticeNoConsul(state, spec), noticeNoKeys(state, spec)...)...), nil
}

// outgrown reports whether a create block asks for something that its volume lacks.
func outgrown(have, want model.VolumeSpec) bool {
	return have.Plugin != want.Plugin || have.MinBytes < want.MinBytes || !maps.Equal(have.Parameters, want.Parameters) || !maps.Equal(have.Reserved, want.Reserved)
}

// SubmitJob stores the spec as the job's next version, unless it is the current one
// and running. With checkIndex, the job's ModifyIndex must be that; zero means new.
func (s *Server) SubmitJob(ctx context.Context, spec *model.JobSpec, checkIndex *int64) (job *model.Job, notices []string, err error) {
	return s.ReviseJob(ctx, checkIndex, func(model.State) (*model.JobSpec, error) { return spec, nil })
}

// ReviseJob is [Server.SubmitJob] for a spec that derives from the job as it stands. It
// asks revise again if the job changes meanwhile.
func (s *Server) ReviseJob(ctx context.Context, checkIndex *int64, revise func(model.State) (*model.JobSpec, error)) (job *model.Job, notices []string, err error) {
	state, err := s.store.Update(ctx, func(draft *model.Draft) error {
		spec, err := revise(draft.State)
		if err == nil {
			err = enforceIndex(draft.Job(spec.Key), checkIndex)
		}
		if err == nil {
			job, notices, err = submit(draft, spec)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return stored(state, job), notices, nil
}

func submit(draft *model.Draft, spec *model.JobSpec) (job *model.Job, notices []string, err error) {
	if why := draft.Enter(spec.Key.Namespace); why != nil {
		return nil, nil, why
	}
	if notices, err = checkJob(draft.State, spec); err != nil {
		return nil, nil, err
	}
	current := draft.Job(spec.Key)
	job = &model.Job{Key: spec.Key}
	if current != nil {
		job.Version = current.Version + 1
	}
	if current != nil && alreadyRuns(draft.State, current, spec) {
		job.Version = current.Version
		// Terraform reads the source back, and would plan the same change for ever.
		if version := *draft.Spec(job.Key, job.Version); spec.Source != nil && !bytes.Equal(version.Source, spec.Source) {
			version.Source = spec.Source
			draft.Put(&version)
		}
	} else {
		version := *spec
		version.Revision, version.Version, version.Submitted = model.Revision{}, job.Version, time.Now()
		draft.Put(&version)
	}
	evaluate(draft, job)
	return job, notices, nil
}

func enforceIndex(job *model.Job, want *int64) error {
	var have int64
	if job != nil && !job.Purged {
		have = job.ModifyIndex
	}
	if want == nil || *want == have {
		return nil
	}
	return problem.New(problem.Conflict, "Enforcing job modify index %d: the job's index is %d", *want, have)
}

// alreadyRuns reports whether submitting the spec asks for nothing new. Submitting a
// finished batch job runs it again, and submitting any other replaces what has failed,
// or tries a failed deployment again.
func alreadyRuns(state model.State, job *model.Job, spec *model.JobSpec) bool {
	if job.Stopped || !bytes.Equal(state.Spec(job.Key, job.Version).Document, spec.Document) {
		return false
	}
	if d := state.DeploymentOf(job.Key, job.Version); d != nil && d.Status == model.DeploymentFailed {
		return false
	}
	var live, ended int
	for a := range state.JobAllocs(job.Key) {
		switch {
		case a.Stop:
		case state.Live(a):
			live++
		default:
			ended++
		}
	}
	return ended == 0 || spec.Type.Finite() && live > 0
}

// StopJob stops the job's allocations. With purge, it also forgets the job.
func (s *Server) StopJob(ctx context.Context, key model.JobKey, purge bool) (*model.Job, error) {
	return s.stopJob(ctx, key, purge, false)
}

// RushJob is StopJob without any shutdown_delay.
func (s *Server) RushJob(ctx context.Context, key model.JobKey, purge bool) (*model.Job, error) {
	return s.stopJob(ctx, key, purge, true)
}

func (s *Server) stopJob(ctx context.Context, key model.JobKey, purge, rushed bool) (*model.Job, error) {
	var job *model.Job
	state, err := s.store.Update(ctx, func(draft *model.Draft) error {
		current := draft.Job(key)
		if current == nil || current.Purged {
			return problem.New(problem.NotFound, "job %q not found", key.ID)
		}
		job = &model.Job{Key: key, Version: current.Version, Stopped: true, Rushed: rushed, Purged: purge}
		evaluate(draft, job)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return stored(state, job), nil
}

// evaluate writes the job with a new evaluation for the scheduler to answer.
func evaluate(draft *model.Draft, job *model.Job) {
	job.Eval = model.EvalID(uuid.NewString())
	draft.Put(job)
	draft.Put(&model.Evaluation{ID: job.Eval, Job: job.Key, Stop: job.Stopped, Created: time.Now()})
}

// stored returns the job as it was written, although it may have been replaced or
// purged since. Its evaluation, which outlasts it, tells the revision.
func stored(state model.State, job *model.Job) *model.Job {
	if current := state.Job(job.Key); current != nil && current.Eval == job.Eval {
		return current
	}
	written := *job
	written.ModifyIndex = state.Eval(job.Eval).CreateIndex
	return &written
}
