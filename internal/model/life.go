package model

import (
	"math"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/berth-project/berth/internal/problem"
)

// Source is what new storage is filled from. At most one field is set.
type Source struct {
	Snapshot string `json:",omitempty"`
	Clone    string `json:",omitempty"`
}

// Ownership is what a volume's files should have. What is nil is left as it is.
type Ownership struct {
	UID *int `json:",omitempty"`
	GID *int `json:",omitempty"`
	// Mode is the top directory's, with the bits of chmod(2).
	Mode *uint32 `json:",omitempty"`
}

// Schedule has snapshots taken by a cron expression, in UTC, and the newest few kept.
type Schedule struct {
	Cron string
	Keep int
}

// Recipe describes the volumes that a group has made for it, one for each index.
type Recipe struct {
	Spec VolumeSpec
	// Ephemeral volumes are made for one allocation, and deleted when it has ended.
	Ephemeral bool `json:",omitempty"`
}

// Origin is the place in a job for which a volume was made.
type Origin struct {
	Job     JobKey
	Version uint64
	Group   string
	// Name is that of the group's volume block.
	Name      string
	Index     int
	Ephemeral bool `json:",omitempty"`
	// Alloc is the one allocation of an ephemeral volume, once that is placed.
	Alloc AllocID `json:",omitempty"`
}

// Extension is a size that a node has yet to extend a volume's filesystem or device to (CSI,
// NodeExpandVolume). The zero value is none.
type Extension struct {
	Bytes int64
	Limit int64 `json:",omitempty"`
}

// Size is the largest capacity that the storage is known to have.
func (s *Storage) Size() int64 { return max(s.Bytes, s.Granted) }

// Growing reports whether the spec asks for more than the storage has.
func (v *Volume) Growing() bool { return v.Storage != nil && v.Spec.MinBytes > v.Storage.Size() }

// Modifying reports whether the spec has a mutable parameter that the storage lacks.
func (v *Volume) Modifying() bool {
	for key, want := range v.Spec.Mutable {
		if v.Storage == nil {
			return false
		}
		if have, ok := v.Storage.Mutable[key]; !ok || have != want {
			return true
		}
	}
	return false
}

// Setback is the last failure to grow or modify storage.
type Setback struct {
	Problem problem.Problem
	// Stalled is set once retries have not helped.
	Stalled bool `json:",omitempty"`
}

// GrowthRefused reports whether the plugin has refused to grow the storage as the spec asks.
func (v *Volume) GrowthRefused() bool {
	return v.Setback != nil && v.Setback.Problem.Code == problem.PluginRefused && v.Setback.Problem.Step == string(StepExpand)
}

// AttachedTo lists the storage's attachments that a node may be using.
func (s State) AttachedTo(h Handle) (all []*Attachment) {
	for at := range s.HandleAttachments(h) {
		if at.Phase != Stale {
			all = append(all, at)
		}
	}
	return all
}

// ParseSize reads a size such as "10GiB", "1.5GB" or "500".
func ParseSize(text string) (bytes int64, ok bool) {
	size, err := humanize.ParseBytes(text)
	// The library drops commas, which would read "1,5GB" as 15 GB.
	return int64(size), err == nil && size <= math.MaxInt64 && !strings.Contains(text, ",")
}
