package model

import (
	"encoding/json"
	"time"

	"github.com/berth-project/berth/internal/problem"
)

// Job is what a user last asked of a job: which version should run, if any.
type Job struct {
	Revision
	Key     JobKey
	Version uint64
	Stopped bool
	// Rushed is a stop without any shutdown_delay.
	Rushed bool `json:",omitempty"`
	// Purged hides the job. Its records go once its allocations hold nothing.
	Purged bool
	// Eval is the evaluation of the last submission or stop.
	Eval EvalID
}

// JobType says when a job's allocations are done and where they run.
type JobType string

// The job types.
const (
	Service JobType = "service"
	Batch   JobType = "batch"
	System  JobType = "system"
)

// JobSpec is one version of a job. Once it is stored, only its Source changes.
type JobSpec struct {
	Revision
	Key       JobKey
	Version   uint64
	Submitted time.Time

	Name     string
	Type     JobType
	Priority int
	// Datacenters may hold the wildcard "*", alone or within a name.
	Datacenters []string
	// Pool is the node pool, or empty for the default one.
	Pool   string `json:",omitempty"`
	Groups []Group

	Periodic *Periodic `json:",omitempty"`
	// Parameterized is set on a job that only runs as the children that are dispatched from it.
	Parameterized bool `json:",omitempty"`
	// Launched is set in the child of a periodic or parameterized job.
	Launched bool `json:",omitempty"`
	// DispatchToken keeps a repeated dispatch from making a second child.
	DispatchToken string `json:",omitempty"`

	// Document is the job as the API received it, with defaults filled in.
	// Source is the file it came from. Both only go back to users.
	Document json.RawMessage `json:",omitempty"`
	Source   json.RawMessage `json:",omitempty"`
}

// Group returns the group of that name, or nil.
func (s *JobSpec) Group(name string) *Group {
	for i := range s.Groups {
		if s.Groups[i].Name == name {
			return &s.Groups[i]
		}
	}
	return nil
}

// Group is a set of tasks that run together on one node.
type Group struct {
	Name  string
	Count int
	// Constraints are those of the job, the group and its tasks together.
	Constraints []Constraint `json:",omitempty"`
	// So are Affinities and Spreads.
	Affinities []Affinity `json:",omitempty"`
	Spreads    []Spread   `json:",omitempty"`
	// Volumes and HostVolumes are sorted by name.
	Volumes     []VolumeRequest     `json:",omitempty"`
	HostVolumes []HostVolumeRequest `json:",omitempty"`
	Network     Network             `json:",omitzero"`
	Reschedule  ReschedulePolicy
	Update      UpdatePolicy  `json:",omitzero"`
	Migrate     MigratePolicy `json:",omitzero"`
	Tasks       []Task
	// StaysWhenLost leaves an allocation on a node that is down without a replacement.
	StaysWhenLost bool `json:",omitempty"`
	// ShutdownDelay passes between the withdrawal of its services and the stop of its tasks.
	ShutdownDelay time.Duration `json:",omitempty"`
	// Sticky keeps a replacement on the same node if it can, and hands it the data there.
	Sticky bool `json:",omitempty"`
	// Services are those of the group and its tasks together.
	Services []ServiceSpec `json:",omitempty"`
	// Transfer is set on a group that has no tasks, and holds its one volume for an export or import.
	Transfer Transfer `json:",omitempty"`
}

// VolumeRequest is a group's wish for a volume of the job's namespace.
type VolumeRequest struct {
	Name     string
	Source   string
	PerAlloc bool
	ReadOnly bool
	Use      Use
	Options  MountOptions
	// Create describes the volume, if it is to be made when missing. It implies PerAlloc.
	Create *Recipe `json:",omitempty"`
}

// HostVolumeRequest is a group's wish for a directory that a node's configuration offers.
type HostVolumeRequest struct {
	Name     string
	Source   string
	PerAlloc bool
	ReadOnly bool
}

// SourceFor is the host volume that the allocation with that index gets.
func (r HostVolumeRequest) SourceFor(index int) string {
	return VolumeRequest{Source: r.Source, PerAlloc: r.PerAlloc}.VolumeID(index)
}

// Constraint limits the nodes that a group may run on. Either side may be a
// reference such as ${attr.kernel.name}.
type Constraint struct {
	Left     string
	Operator Operator
	Right    string
}

// Affinity draws a group to the nodes that meet a constraint or, with a negative weight, away.
type Affinity struct {
	Constraint
	Weight int
}

// Spread shares a group's allocations out over the values of a node's attribute.
type Spread struct {
	Attribute string
	Weight    int
	// Percents go by value. Without any, the shares are even.
	Percents map[string]int `json:",omitempty"`
}

// Operator compares the two sides of a constraint.
type Operator string

// The operators, each in its one canonical spelling.
const (
	OpEqual          Operator = "="
	OpNotEqual       Operator = "!="
	OpLess           Operator = "<"
	OpLessOrEqual    Operator = "<="
	OpGreater        Operator = ">"
	OpGreaterOrEqual Operator = ">="
	OpRegexp         Operator = "regexp"
	OpVersion        Operator = "version"
	OpSemver         Operator = "semver"
	OpSetContains    Operator = "set_contains"
	OpSetContainsAny Operator = "set_contains_any"
	OpIsSet          Operator = "is_set"
	OpIsNotSet       Operator = "is_not_set"
	OpDistinctHosts  Operator = "distinct_hosts"
	OpDistinctInJob  Operator = "distinct_hosts_in_job" // distinct_hosts written at job level
	// OpDistinctProperty lets at most Right of a group's allocations share a value of Left.
	OpDistinctProperty      Operator = "distinct_property"
	OpDistinctPropertyInJob Operator = "distinct_property_in_job"
)

// MigratePolicy paces a group's way off draining nodes. The zero value moves all at once.
type MigratePolicy struct {
	MaxParallel     int
	ByChecks        bool
	MinHealthyTime  time.Duration
	HealthyDeadline time.Duration
}

// ReschedulePolicy says when a failed allocation is replaced. The zero value never does.
type ReschedulePolicy struct {
	Unlimited bool
	Attempts  int
	Interval  time.Duration
	Delay     time.Duration
	MaxDelay  time.Duration
	Growth    Growth
}

// Growth is how a reschedule delay lengthens with each failure.
type Growth string

// The kinds of growth.
const (
	Constant    Growth = "constant"
	Exponential Growth = "exponential"
	Fibonacci   Growth = "fibonacci"
)

// Evaluation records the scheduler's answer to one submission or stop. The job's
// latest evaluation stays up to date with what is still waiting.
type Evaluation struct {
	Revision
	ID      EvalID
	Job     JobKey
	Stop    bool
	Created time.Time
	// Deployment is set if an operator's change to that one called for the evaluation.
	Deployment DeploymentID `json:",omitempty"`
	Done       bool
	Blocked    []Blocked `json:",omitempty"`
}

// Blocked is a number of a group's allocations that have no place, and why.
type Blocked struct {
	Group   string
	Count   int
	Problem problem.Problem
}
