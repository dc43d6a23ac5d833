package model

import (
	"slices"

	"github.com/berth-project/berth/internal/problem"
)

// AttachPhase is how far an attachment has come. It only moves forward; a user
// that arrives after Attached waits for the record to go and gets a new one.
type AttachPhase string

// The phases of an attachment, in order.
const (
	// Attaching: the controller may have attached. The node has been told nothing.
	Attaching AttachPhase = "attaching"
	// Attached: the node may stage, and publish for each user.
	Attached AttachPhase = "attached"
	// Releasing: the node must unstage, and say so.
	Releasing AttachPhase = "releasing"
	// Detaching: the controller must detach. Nothing is mounted, unless it is Forced.
	Detaching AttachPhase = "detaching"
	// Stale: the node was fenced off and the storage is free. The record stays for the
	// node to clean up by, and holds up nothing elsewhere.
	Stale AttachPhase = "stale"
)

// Attachment is the presence of storage on a node. It is written before the
// first call and holds all that undoing needs, so it outlives job and node (G6).
type Attachment struct {
	Revision
	ID     AttachmentID
	Handle Handle
	Node   NodeID
	Phase  AttachPhase
	// Volume is the name under which the storage was attached.
	Volume VolumeKey

	Capability     Capability
	VolumeContext  map[string]string `json:",omitempty"`
	PublishContext map[string]string `json:",omitempty"`
	Topologies     []Topology        `json:",omitempty"`
	// CSINode is the plugin's name for the node.
	CSINode string `json:",omitempty"`
	// NeedsAttach is whether the controller takes part.
	NeedsAttach bool
	// ReadOnly is what the controller is asked for. A user's own wish belongs to its publish.
	ReadOnly bool `json:",omitempty"`
	// MountGroup is the group that the node plugin gives the volume's files to, if it does that.
	MountGroup string `json:",omitempty"`
	// Lease obliges the node to stop writing when its lease runs out.
	Lease bool `json:",omitempty"`
	// Trial is that of the volume's spec.
	Trial bool `json:",omitempty"`

	// Secrets follow the volume's, which is the one change that a retry may carry.
	// Generation changes when they may have. The last ones stay if the volume or its variable goes.
	Secrets    Secrets `json:",omitempty"`
	Generation uint64

	// Users are the allocations that may publish. One is added only when no
	// excluding user is left anywhere, and removed only once its node has released it
	// or been fenced off.
	Users []AllocID `json:",omitempty"`
	// Former are the last users, who stand for the attachment until it is gone.
	Former []AllocID `json:",omitempty"`

	// Boot is the node's boot ID when the release began. No later boot mounts the attachment.
	Boot string `json:",omitempty"`
	// Forced is set while the storage is taken from a node that has not confirmed the unmount.
	Forced bool `json:",omitempty"`
	// Evidence is why the node can no longer write. A forced detach may have to supply it.
	Evidence Evidence `json:",omitempty"`
	// Stray marks a use that the node reported and the servers did not know, as after a
	// restore. Nothing is known of its users, so it excludes all others.
	Stray bool `json:",omitempty"`
	// Doubtful is set once an attach has ended without an answer, and so may land at any time.
	Doubtful bool `json:",omitempty"`

	// Grown is the last [Extension] that the node has done.
	Grown int64 `json:",omitempty"`

	// Abandon is an operator's leave to drop the record although the plugin
	// refuses an undo. The kernel must still show that nothing is mounted.
	Abandon bool `json:",omitempty"`
	// Problem is why the current phase has not ended or, while attached, what is wrong on the node.
	Problem *problem.Problem `json:",omitempty"`
}

// Serves reports whether the allocation may publish.
func (a *Attachment) Serves(id AllocID) bool { return slices.Contains(a.Users, id) }

// Unwanted reports whether the node must undo all that it has of the attachment, and say so.
func (a *Attachment) Unwanted() bool { return a.Phase == Releasing || a.Forced }

// Errand says which controllers may attach and detach the storage.
func (a *Attachment) Errand() Errand { return Errand{Plugin: a.Handle.Plugin, Places: a.Topologies} }

// AttachmentReport is the node's side of one attachment.
type AttachmentReport struct {
	Handle Handle
	ID     AttachmentID
	// Released is the node's word that nothing is staged or published any more.
	// It is the evidence on which the storage passes to another node (G2).
	Released bool
	// Problem is what holds up the release or, before that, what is wrong with the mount or its growth.
	Problem *problem.Problem
	// Filesystem is the UUID that the node found, once it has looked. It is empty
	// for storage that has none.
	Filesystem *string
	// Written is set once a writer has been given the volume.
	Written bool
	// Grown is the size of the last [Extension] that the node has done, or found needless.
	Grown int64
	// Sample is the last one that was worth telling, or nil.
	Sample *Sample
}

// Guard exists once per handle. Whoever adds a user or starts a delete writes it
// in the same transaction, so two such decisions never both rest on one reading.
// It also remembers what was found on the storage.
type Guard struct {
	Revision
	Handle Handle
	// Filesystem is the UUID seen at first use, or last accepted.
	Filesystem string `json:",omitempty"`
	// Found is a different filesystem that a node has met since.
	Found *string `json:",omitempty"`
	// Written is set by the first writable use.
	Written  bool     `json:",omitempty"`
	Handover Handover `json:",omitzero"`
	// Grow is owed by each node that has the storage, or else by the next.
	Grow Extension `json:",omitzero"`
}

// Step names one call on a volume's way up or down, or a check between them.
type Step string

// The steps.
const (
	StepCreate    Step = "create"
	StepValidate  Step = "validate"
	StepPlace     Step = "place"
	StepAttach    Step = "attach"
	StepStage     Step = "stage"
	StepPublish   Step = "publish"
	StepVerify    Step = "verify"
	StepUnpublish Step = "unpublish"
	StepUnstage   Step = "unstage"
	StepDetach    Step = "detach"
	StepDelete    Step = "delete"
	StepExpand    Step = "expand"
	StepModify    Step = "modify"
	StepHealth    Step = "health"
	StepList      Step = "list"
)

// Undoes reports whether the step takes back an attach, a stage or a publish.
func (s Step) Undoes() bool { return s == StepUnpublish || s == StepUnstage || s == StepDetach }
