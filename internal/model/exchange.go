package model

import (
	"encoding/json"
	"time"
)

// Exchange is one CSI call as a trace shows it. It holds no secret and no value of a
// mount flag (G10).
type Exchange struct {
	// At is when the call began, by the clock of its node.
	At     time.Time
	Node   string
	Plugin PluginID
	Method string
	// Request and Reply are JSON objects, with the field names of the specification.
	Request json.RawMessage
	Reply   json.RawMessage `json:",omitempty"`
	// Code is gRPC's name for the outcome, or else [InFlight] or [Interrupted].
	Code     string
	Error    string `json:",omitempty"`
	Duration time.Duration
	// Periodic marks a call that only looks, and is made by the clock.
	Periodic bool `json:",omitempty"`
	// Repeats counts the like calls before this one that it stands for.
	Repeats int `json:",omitempty"`
}

// The codes of a call that has no outcome.
const (
	InFlight    = "InFlight"
	Interrupted = "Interrupted"
)

// Traced is a volume as a trace knows it. Storage that is yet to be made has only a name, and
// storage that no volume points at has only a handle.
type Traced struct {
	Volume VolumeKey `json:",omitzero"`
	Handle Handle    `json:",omitzero"`
}

// Meets reports whether the two have the same name or the same storage.
func (t Traced) Meets(other Traced) bool {
	return t.Volume.ID != "" && t.Volume == other.Volume || t.Handle.External != "" && t.Handle == other.Handle
}

// Trace is the recent calls for a volume on all nodes.
type Trace struct {
	// Calls are oldest first.
	Calls []Exchange
	// Unreached names the nodes whose calls are missing.
	Unreached []string
}
