package model

import (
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
	// Node runs the controller.
	Node NodeID
	// Request identifies the call for its [Attempt].
	Request string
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
	// Published answers list, with the plugin's IDs of the nodes that each storage is attached to.
	Published map[ExternalID][]string `json:",omitempty"`
}

// Handle is the storage that the call is about. Storage that is yet to be created
// goes by its name, which no plugin ID can be mistaken for.
func (c Call) Handle() Handle {
	switch {
	case c.Attachment != nil:
		return c.Attachment.Handle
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

// Subject is the path of the record that the call works for.
func (c Call) Subject() string {
	if c.Attachment != nil {
		return c.Attachment.Path()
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
	if c.Running[call.Handle()] {
		return false, time.Time{}
	}
	started, retry = c.Attempts[call.Subject()].Due(call.Request, now)
	if started {
		c.Running[call.Handle()] = true
	}
	return started, retry
}

// End frees the call's storage and remembers its failure, if any.
func (c Calls) End(call Call, failure *problem.Problem, now time.Time) {
	delete(c.Running, call.Handle())
	if failure == nil {
		delete(c.Attempts, call.Subject())
		return
	}
	c.Attempts[call.Subject()] = c.Attempts[call.Subject()].Fail(call.Request, failure, now)
}
