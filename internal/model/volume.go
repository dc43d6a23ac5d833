package model

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/problem"
)

// Volume is a user's name for storage. What the user wrote and what the plugin
// returned are kept apart, so that applying a spec again cannot erase the latter.
type Volume struct {
	Revision
	Key     VolumeKey
	Created time.Time
	Changed time.Time
	Spec    VolumeSpec
	// Generation counts the times that a spec was applied.
	Generation uint64
	// Storage is nil until the first create or register has succeeded.
	Storage *Storage `json:",omitempty"`
	// GoneWith is the other name through which the storage was deleted.
	GoneWith string `json:",omitempty"`
	// Work is the controller call that is owed, if any. The API sets it and the
	// leader clears it.
	Work *VolumeWork `json:",omitempty"`
	// GrowsOffline is set if the plugin grows the storage only while it is detached.
	GrowsOffline bool     `json:",omitempty"`
	Setback      *Setback `json:",omitempty"`
	// Origin is set on a volume that a job made.
	Origin *Origin `json:",omitempty"`
	// Failure is why the last work was given up. It is how the caller learns of it.
	Failure *VolumeFailure `json:",omitempty"`
}

// Exists reports whether users can see the volume. A record that only carries a
// refused or unfinished registration is not a volume yet.
func (v *Volume) Exists() bool {
	return v.Storage != nil || v.GoneWith != "" || v.Work != nil && v.Work.Step != StepValidate
}

// Deleting reports whether the storage is about to go.
func (v *Volume) Deleting() bool { return v.Work != nil && v.Work.Step == StepDelete }

// Gone says that the storage was deleted through another name, or returns nil.
func (v *Volume) Gone() *problem.Problem {
	if v.GoneWith == "" {
		return nil
	}
	return problem.New(problem.VolumeMissing, "its storage was deleted through volume %q", v.GoneWith).At(v.Key.ID, "", "")
}

// Handle identifies the storage. It is meaningful once Storage is set.
func (v *Volume) Handle() Handle {
	if v.Storage == nil {
		return Handle{Plugin: v.Spec.Plugin}
	}
	return Handle{Plugin: v.Spec.Plugin, External: v.Storage.External}
}

// VolumeSpec is the part of a volume that its user owns.
type VolumeSpec struct {
	Name   string
	Plugin PluginID
	// External and Context are given on registration only.
	External ExternalID        `json:",omitempty"`
	Context  map[string]string `json:",omitempty"`

	Uses     []Use
	Options  MountOptions
	MinBytes int64 `json:",omitempty"`
	MaxBytes int64 `json:",omitempty"`
	// Parameters go to the plugin. They hold none of Berth's reserved keys.
	Parameters map[string]string `json:",omitempty"`
	Mutable    map[string]string `json:",omitempty"`
	Secrets    Secrets           `json:",omitempty"`
	// Source is as the user wrote it, and matters only to the create.
	Source    Source    `json:",omitzero"`
	Ownership Ownership `json:",omitzero"`
	Schedule  Schedule  `json:",omitzero"`
	Protect   bool      `json:",omitempty"`
	// Reserved holds the "berth/" parameters as written, to be shown again.
	Reserved       map[string]string `json:",omitempty"`
	SkipValidation bool              `json:",omitempty"`
	// Lease lets the volume leave a silent node once that node's lease has run out.
	Lease bool `json:",omitempty"`
	// Trial marks the temporary volume of a plugin check. No step on its way up is tried twice.
	Trial bool `json:",omitempty"`
	// Topology is nil when the spec has no request. Its lists keep nil and empty apart.
	Topology *TopologyRequest `json:",omitempty"`
}

// Registered returns the storage that a registration describes.
func (s *VolumeSpec) Registered(needsAttach bool) *Storage {
	storage := &Storage{External: s.External, Context: s.Context, Granted: s.MinBytes, NeedsAttach: needsAttach}
	if s.Topology != nil {
		storage.Topologies = s.Topology.Required
	}
	return storage
}

// TopologyRequest says where a new volume must be, and should be, reachable from.
type TopologyRequest struct {
	Required  []Topology
	Preferred []Topology
}

// Equal reports whether two requests, either of which may be nil, ask for the same.
func (r *TopologyRequest) Equal(other *TopologyRequest) bool {
	a, b := cmp.Or(r, &TopologyRequest{}), cmp.Or(other, &TopologyRequest{})
	return slices.EqualFunc(a.Required, b.Required, maps.Equal) && slices.EqualFunc(a.Preferred, b.Preferred, maps.Equal)
}

// Topology is a place, as segments such as zone and rack.
type Topology map[string]string

// Storage is the part of a volume that its plugin owns.
type Storage struct {
	External ExternalID
	Context  map[string]string `json:",omitempty"`
	// Bytes is zero when the size is unknown.
	Bytes int64 `json:",omitempty"`
	// Granted is the largest capacity_min that the plugin has met, or a registration has stated.
	Granted int64 `json:",omitempty"`
	// Mutable are the mutable parameters that the plugin has taken.
	Mutable    map[string]string `json:",omitempty"`
	Topologies []Topology        `json:",omitempty"`
	// Made is true when Berth created the storage, and false when it was registered.
	Made bool
	// NeedsAttach remembers that the controller attaches, for times when it is away.
	NeedsAttach bool
}

// VolumeWork is the durable intent to create, validate or delete.
type VolumeWork struct {
	// ID ties the outcome to the request that asked for the work.
	ID   string
	Step Step
	// Spec is the spec to work with. It becomes the volume's when validation succeeds.
	Spec VolumeSpec
	// Source is the spec's, by the plugin's own IDs.
	Source Source `json:",omitzero"`
	Fit    Fit    `json:",omitzero"`
	// Site keeps a create with the controllers of one place. Repeated elsewhere, it could make a second volume.
	Site Topology `json:",omitempty"`
	// Shared lets a registration name storage that another namespace has.
	Shared bool `json:",omitempty"`
	// Problem is the last failure, and Stalled is set once retries have not helped.
	Problem *problem.Problem `json:",omitempty"`
	Stalled bool             `json:",omitempty"`
	// Uncertain is set once a call may have had an effect that no reply has told of.
	Uncertain bool `json:",omitempty"`
}

// VolumeFailure is work that was given up.
type VolumeFailure struct {
	Work    string
	At      time.Time
	Problem problem.Problem
}
