package model

import (
	"iter"
	"time"
)

// DeploymentID identifies a deployment. It is a UUID.
type DeploymentID string

// UpdatePolicy says how a group's new version replaces the old. The zero value replaces all at once.
type UpdatePolicy struct {
	MaxParallel int
	// Stagger is all that a system job heeds besides MaxParallel.
	Stagger          time.Duration `json:",omitempty"`
	HealthCheck      HealthCheck   `json:",omitempty"`
	MinHealthyTime   time.Duration `json:",omitempty"`
	HealthyDeadline  time.Duration `json:",omitempty"`
	ProgressDeadline time.Duration `json:",omitempty"`
	Canary           int           `json:",omitempty"`
	AutoPromote      bool          `json:",omitempty"`
	AutoRevert       bool          `json:",omitempty"`
}

// HealthCheck is what an allocation's health is judged by.
type HealthCheck string

// The ways to judge health.
const (
	ByChecks     HealthCheck = "checks"
	ByTaskStates HealthCheck = "task_states"
	ByHand       HealthCheck = "manual"
)

// Verdict is a deployment's last word on an allocation.
type Verdict struct {
	Healthy bool
	// Why is set if it is not healthy.
	Why string `json:",omitempty"`
	At  time.Time
}

// Healthy reports whether the allocation's deployment has found it healthy.
func (a *Alloc) Healthy() bool { return a.Health != nil && a.Health.Healthy }

// Unhealthy reports whether the allocation's deployment has given up on it.
func (a *Alloc) Unhealthy() bool { return a.Health != nil && !a.Health.Healthy }

// DeploymentStatus is how a deployment stands.
type DeploymentStatus string

// The statuses of a deployment. The last three are final.
const (
	DeploymentRunning    DeploymentStatus = "running"
	DeploymentPaused     DeploymentStatus = "paused"
	DeploymentSuccessful DeploymentStatus = "successful"
	DeploymentFailed     DeploymentStatus = "failed"
	DeploymentCancelled  DeploymentStatus = "cancelled"
)

// Deployment is the rollout of one version of a service job. Its times are only shown, never compared.
type Deployment struct {
	Revision
	ID      DeploymentID
	Job     JobKey
	Version uint64
	// Eval is the evaluation that began it.
	Eval    EvalID
	Created time.Time
	Changed time.Time
	Status  DeploymentStatus
	// Why is set once it has failed or been cancelled.
	Why string `json:",omitempty"`
	// RevertedTo is the stable version that its failure brought back.
	RevertedTo *uint64 `json:",omitempty"`
	// Groups holds those whose max_parallel is not zero.
	Groups map[string]Rollout
}

// Rollout is one group's part of a deployment.
type Rollout struct {
	Policy UpdatePolicy
	Total  int
	// Canaries is zero if there was nothing to replace.
	Canaries int  `json:",omitempty"`
	Promoted bool `json:",omitempty"`
	// The counts include allocations that have since been stopped.
	Placed, Healthy, Unhealthy int
}

// Unpromoted reports whether only canaries may run the new version.
func (r Rollout) Unpromoted() bool { return r.Canaries > 0 && !r.Promoted }

// Active reports whether the deployment has not ended.
func (d *Deployment) Active() bool {
	return d != nil && (d.Status == DeploymentRunning || d.Status == DeploymentPaused)
}

// Holds reports whether the group's allocations keep to the versions that they run.
func (d *Deployment) Holds(group string) bool {
	if d == nil {
		return false
	}
	rollout, takesPart := d.Groups[group]
	return takesPart && (rollout.Unpromoted() || d.Status == DeploymentPaused || d.Status == DeploymentFailed)
}

// Path implements [Record]. A version has at most one deployment.
func (d *Deployment) Path() string {
	return "deployment/" + d.Job.path() + "/" + padded(d.Version)
}

func (d *Deployment) indexes() []string {
	keys := []string{"deployment-ids/" + join(string(d.ID))}
	if d.Active() {
		keys = append(keys, "active-deployments/"+d.Job.path())
	}
	return keys
}

// Deployment returns a deployment.
func (s State) Deployment(id DeploymentID) *Deployment {
	for d := range list[*Deployment](s, "deployment-ids/"+join(string(id))) {
		return d
	}
	return nil
}

// DeploymentOf returns the deployment of a version of a job.
func (s State) DeploymentOf(key JobKey, version uint64) *Deployment {
	return get[*Deployment](s, (&Deployment{Job: key, Version: version}).Path())
}

// Deployments lists all deployments.
func (s State) Deployments() iter.Seq[*Deployment] { return list[*Deployment](s, "deployment") }

// JobDeployments lists a job's deployments, oldest first.
func (s State) JobDeployments(key JobKey) iter.Seq[*Deployment] {
	return list[*Deployment](s, "deployment/"+key.path())
}

// ActiveDeployments lists those of a job's deployments that have not ended.
func (s State) ActiveDeployments(key JobKey) iter.Seq[*Deployment] {
	return list[*Deployment](s, "active-deployments/"+key.path())
}

// Stable reports whether the version's deployment succeeded, unless a client has said otherwise.
func (s State) Stable(key JobKey, version uint64) bool {
	if stable, marked := s.Annals(key).Stable[version]; marked {
		return stable
	}
	d := s.DeploymentOf(key, version)
	return d != nil && d.Status == DeploymentSuccessful
}

// LastStable returns the newest stable version of the job, which is what a failure reverts to.
func (s State) LastStable(key JobKey) (last *JobSpec) {
	for spec := range s.Specs(key) {
		if s.Stable(key, spec.Version) {
			last = spec
		}
	}
	return last
}

// Revertible reports whether the version's spec and deployment must both be kept: it is the
// current one, the last stable one, or still being deployed. Any other deployment may go with its spec.
func (s State) Revertible(job *Job, version uint64) bool {
	stable := s.LastStable(job.Key)
	return version == job.Version || stable != nil && stable.Version == version || s.DeploymentOf(job.Key, version).Active()
}
