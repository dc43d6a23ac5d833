// Package model holds Berth's records and the immutable [State] that they make up.
// It does no I/O. Records are stored as JSON, so a field's name is part of the
// storage format.
package model

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
)

// DefaultNamespace is the namespace of whatever names none.
const DefaultNamespace = "default"

type (
	// AllocID identifies an allocation. It is a UUID.
	AllocID string
	// NodeID identifies a node. It is a UUID.
	NodeID string
	// EvalID identifies an evaluation. It is a UUID.
	EvalID string
	// AttachmentID tells an attachment from earlier ones of the same storage and node.
	AttachmentID string
	// PluginID is the name that jobs and volumes give a plugin.
	PluginID string
	// ExternalID is a plugin's name for a volume. It is opaque, and never part of a path.
	ExternalID string
	// HostPath is an absolute path as the agent sees it. Staging and target paths
	// read the same inside a plugin.
	HostPath string
	// TaskPath is an absolute path as a task sees it.
	TaskPath string
)

// Short is the prefix by which listings show the ID.
func (id AllocID) Short() string { return string(id[:min(len(id), 8)]) }

// JobKey identifies a job.
type JobKey struct{ Namespace, ID string }

// VolumeKey identifies a volume by the name that a user gave it.
type VolumeKey struct{ Namespace, ID string }

// Handle identifies the storage itself. Several volumes may point at one handle,
// so exclusivity and locks go by handle.
type Handle struct {
	Plugin   PluginID
	External ExternalID
}

func (k JobKey) path() string    { return join(k.Namespace, k.ID) }
func (k VolumeKey) path() string { return join(k.Namespace, k.ID) }
func (h Handle) path() string    { return join(string(h.Plugin), string(h.External)) }

// join makes a key in which no part can be mistaken for two.
func join(parts ...string) string {
	key := make([]byte, 0, 128)
	for i, part := range parts {
		if i > 0 {
			key = append(key, '/')
		}
		key = append(key, url.PathEscape(part)...)
	}
	return string(key)
}

// Digest is a short name for a list of strings that is safe in a path.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(join(parts...)))
	return hex.EncodeToString(sum[:8])
}
