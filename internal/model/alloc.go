package model

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/problem"
)

// Alloc is one instance of a group on one node. The scheduler is its only writer,
// except that a node's admission may stop it, and a user may set Replace and Health; what
// the node says goes into [AllocStatus].
type Alloc struct {
	Revision
	ID         AllocID
	Job        JobKey
	JobVersion uint64
	Eval       EvalID
	Group      string
	Index      int
	Node       NodeID
	Created    time.Time
	Resources  Resources
	Claims     []Claim `json:",omitempty"`
	// Ports are the group's, each with a Host port and a To port.
	Ports []Port `json:",omitempty"`

	// Stop is never taken back.
	Stop       bool   `json:",omitempty"`
	StopReason string `json:",omitempty"`
	// Replace is the evaluation with which a user asked for another allocation in its place.
	Replace EvalID `json:",omitempty"`
	// Rushed is set with Replace, to skip any shutdown_delay.
	Rushed bool `json:",omitempty"`
	// Lost is set, for good, if the node was down before it had released an allocation that is over.
	Lost bool `json:",omitempty"`
	// Held is why a plugin that should stop still runs. It takes no new users.
	Held *problem.Problem `json:",omitempty"`

	// Deployment is the last that placed it or updated it in place. Health is that one's verdict.
	Deployment DeploymentID `json:",omitempty"`
	Health     *Verdict     `json:",omitempty"`
	// Canary is set while it runs beside the allocation of its index, until it is promoted.
	Canary bool `json:",omitempty"`

	Previous AllocID `json:",omitempty"`
	Next     AllocID `json:",omitempty"`
	// Reschedules are the failures that led here, oldest first.
	Reschedules []Reschedule `json:",omitempty"`
}

// Name is the allocation's name, such as "db.main[0]".
func (a *Alloc) Name() string { return fmt.Sprintf("%s.%s[%d]", a.Job.ID, a.Group, a.Index) }

// Claim returns the claim for the group's volume of that name, or nil.
func (a *Alloc) Claim(name string) *Claim {
	for i := range a.Claims {
		if a.Claims[i].Name == name {
			return &a.Claims[i]
		}
	}
	return nil
}

// Reschedule is one replacement of a failed allocation.
type Reschedule struct {
	At    time.Time
	Alloc AllocID
	Node  NodeID
}

// Phase is how far an allocation has come.
type Phase string

// The phases of an allocation. Complete and Failed are final: no task runs any more.
const (
	Pending  Phase = "pending"
	Running  Phase = "running"
	Complete Phase = "complete"
	Failed   Phase = "failed"
)

// Final reports whether every task has ended for good.
func (p Phase) Final() bool { return p == Complete || p == Failed }

// AllocStatus is what a node says about an allocation.
type AllocStatus struct {
	Revision
	ID      AllocID
	Phase   Phase
	Changed time.Time
	Tasks   map[string]TaskStatus `json:",omitempty"`
	// Services are those whose task or group runs, and is not about to stop.
	Services []ServiceStatus `json:",omitempty"`
	// Waits are the node's reasons for not having mounted or unmounted yet.
	Waits []problem.Problem `json:",omitempty"`
	// Released is the node's word that the tasks have ended and that the kernel
	// shows none of their volumes published. It is never taken back.
	Released bool `json:",omitempty"`
}

// Following returns the status as it may replace the known one. A final phase is never taken
// back, not even by a node whose journal is older than that, and a wait that lasts keeps its beginning.
func (s *AllocStatus) Following(known *AllocStatus) *AllocStatus {
	next := *s
	if known.Phase.Final() {
		next.Phase = known.Phase
	}
	next.Waits = slices.Clone(s.Waits)
	for i, wait := range s.Waits {
		next.Waits[i] = *wait.Continuing(known.Waits...).Dated(s.Changed)
	}
	return &next
}

// Finished is when the last task ended.
func (s *AllocStatus) Finished() time.Time {
	var last time.Time
	for _, task := range s.Tasks {
		if task.Finished.After(last) {
			last = task.Finished
		}
	}
	return last
}

// TaskState is whether a task's process runs.
type TaskState string

// The states of a task. A task leaves TaskDead only when its group starts over.
const (
	TaskPending TaskState = "pending"
	TaskRunning TaskState = "running"
	TaskDead    TaskState = "dead"
)

// TaskStatus is the history of one task of an allocation.
type TaskStatus struct {
	State       TaskState
	Failed      bool      `json:",omitempty"`
	Restarts    int       `json:",omitempty"`
	LastRestart time.Time `json:",omitzero"`
	// NextStart is when a pending task is restarted.
	NextStart time.Time `json:",omitzero"`
	Started   time.Time `json:",omitzero"`
	Finished  time.Time `json:",omitzero"`
	// Events are the most recent ones, oldest first.
	Events []TaskEvent `json:",omitempty"`
}

// EventType names a kind of task event, as Nomad's clients know it.
type EventType string

// The task events.
const (
	EventReceived      EventType = "Received"
	EventNotice        EventType = "Notice"
	EventDriver        EventType = "Driver"
	EventSetupFailure  EventType = "Setup Failure"
	EventDownloading   EventType = "Downloading Artifacts"
	EventFetchFailure  EventType = "Failed Artifact Download"
	EventTemplate      EventType = "Template"
	EventStarted       EventType = "Started"
	EventDriverFailure EventType = "Driver Failure"
	EventTerminated    EventType = "Terminated"
	EventRestarting    EventType = "Restarting"
	EventNotRestarting EventType = "Not Restarting"
	EventRestartSignal EventType = "Restart Signaled"
	EventSignaling     EventType = "Signaling"
	EventShutdownDelay EventType = "Waiting for shutdown delay"
	EventKilling       EventType = "Killing"
	EventKilled        EventType = "Killed"
)

// TaskEvent is something that happened to a task.
type TaskEvent struct {
	Type    EventType
	At      time.Time
	Message string
	Exit    *Exit `json:",omitempty"`
}

// Exit is how a task's process ended.
type Exit struct {
	// Code is 128 plus the signal when a signal ended the process.
	Code      int
	Signal    int  `json:",omitempty"`
	OOMKilled bool `json:",omitempty"`
	// Lost means that the process is gone and nothing recorded how, as after a reboot.
	Lost bool `json:",omitempty"`
	At   time.Time
}

// Success reports whether the process ended of its own accord with status 0.
func (e Exit) Success() bool { return e.Code == 0 && !e.Lost }

func (e Exit) String() string {
	switch {
	case e.Lost:
		return "The process is gone, and its exit was not recorded"
	case e.OOMKilled:
		return fmt.Sprintf("Exit Code: %d, killed for exceeding its memory limit", e.Code)
	case e.Signal != 0:
		return fmt.Sprintf("Exit Code: %d, Signal: %d", e.Code, e.Signal)
	default:
		return fmt.Sprintf("Exit Code: %d", e.Code)
	}
}
