package model

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/problem"
)

// Call is one call to a controller. Attach and detach have an Attachment; create,
// validate and delete have a Volume with Work; expand and modify, one with Storage; list has only a Plugin.
type Call struct {
	Step       Step
	Volume     *Volume     `json:",omitempty"`
	Attachment *Attachment `json:",omitempty"`
	Plugin     PluginID    `json:",omitempty"`
	// Patients are what health asks about.
	Patients []*Attachment `json:",omitempty"`
	// Snapshot is set for a snapshot's steps, and Inquiry for a listing of snapshots.
	Snapshot *Snapshot `json:",omitempty"`
	Inquiry  Inquiry   `json:",omitzero"`
	// Node runs the controller.
	Node NodeID
	// Request identifies the call for its [Attempt].
	Request string
	// Lacks is set if the call cannot be made, and so fails without reaching the plugin.
	Lacks *problem.Problem `json:"-"`
}

// Reply is what a controller returned.
type Reply struct {
	// Storage answers create and validate.
	Storage *Storage `json:",omitempty"`
	// PublishContext answers attach.
	PublishContext map[string]string `json:",omitempty"`
	// Bytes and NodeMustGrow answer expand.
	Bytes        int64 `json:",omitempty"`
	NodeMustGrow bool  `json:",omitempty"`
	// Ailments answers health, with "" for storage that is well.
	Ailments map[ExternalID]string `json:",omitempty"`
	// Snapshots and Volumes answer a user's listings. The first also answers snapshot, member by member.
	Snapshots []FoundSnapshot `json:",omitempty"`
	Volumes   []FoundVolume   `json:",omitempty"`
	// Published answers list, with the plugin's IDs of the nodes that each storage is attached to.
	Published map[ExternalID][]string `json:",omitempty"`
}

// Handle is the storage that the call is about. Storage that is yet to be created
// goes by its name, which no plugin ID can be mistaken for. So does a snapshot.
func (c Call) Handle() Handle {
	switch {
	case c.Attachment != nil:
		return c.Attachment.Handle
	case c.Snapshot != nil:
		return Handle{Plugin: c.Snapshot.Key.Plugin, External: ExternalID("\x01" + c.Snapshot.Key.Name)}
	case c.Plugin != "":
		return Handle{Plugin: c.Plugin}
	case c.Step == StepCreate:
		return Handle{Plugin: c.Volume.Spec.Plugin, External: ExternalID("\x00" + c.Volume.Work.Spec.Name)}
	case c.Volume.Storage == nil:
		return Handle{Plugin: c.Volume.Spec.Plugin, External: c.Volume.Work.Spec.External}
	default:
		return c.Volume.Handle()
	}
}

// Handles is all that the call needs to itself, in an order that is the same for every call.
// A snapshot needs its volumes only until it is cut.
func (c Call) Handles() []Handle {
	all := []Handle{c.Handle()}
	if c.Snapshot != nil && !c.Snapshot.IsCut() {
		for _, m := range c.Snapshot.Members {
			all = append(all, Handle{Plugin: c.Snapshot.Key.Plugin, External: m.Source})
		}
	}
	return all
}

// Subject is the path of the record that the call works for.
func (c Call) Subject() string {
	if c.Attachment != nil {
		return c.Attachment.Path()
	}
	if c.Snapshot != nil {
		return c.Snapshot.Path()
	}
	return c.Volume.Path()
}

// Calls is what the leader remembers of its calls to controllers.
type Calls struct {
	// Running holds the storage that has a call in flight (CSI, Concurrency).
	Running map[Handle]bool
	// Attempts go by [Call.Subject].
	Attempts map[string]Attempt
	// Linked holds the nodes that can be called. Nil stands for all that are present.
	Linked map[NodeID]bool
}

// NewCalls returns a memory of no calls.
func NewCalls() Calls { return Calls{Running: map[Handle]bool{}, Attempts: map[string]Attempt{}} }

// Start marks the call as running if its storage is free and its retry is due.
// If not, retry is when to ask again, or zero when only an event can help.
func (c Calls) Start(call Call, now time.Time) (started bool, retry time.Time) {
	if slices.ContainsFunc(call.Handles(), func(h Handle) bool { return c.Running[h] }) {
		return false, time.Time{}
	}
	started, retry = c.Attempts[call.Subject()].Due(call.Request, now)
	if started {
		for _, h := range call.Handles() {
			c.Running[h] = true
		}
	}
	return started, retry
}

// End frees the call's storage and remembers its failure, if any.
func (c Calls) End(call Call, failure *problem.Problem, now time.Time) {
	for _, h := range call.Handles() {
		delete(c.Running, h)
	}
	if failure == nil {
		delete(c.Attempts, call.Subject())
		return
	}
	c.Attempts[call.Subject()] = c.Attempts[call.Subject()].Fail(call.Request, failure, now)
}
