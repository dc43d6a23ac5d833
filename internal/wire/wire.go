// Package wire is all that passes between a node and the servers. Every message is
// plain data, and the node inside a server's process uses the same two interfaces
// as any other.
package wire

import (
	"context"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// Server is what a node asks of the servers. An error carries a problem with its code.
type Server interface {
	// Link returns once the leader has admitted the node and stored its hello. From then
	// on the node gets assignments and calls, until ctx ends or the link breaks. A server
	// that does not lead answers with [problem.NotLeader].
	Link(ctx context.Context, hello Hello, node Node) (Link, error)
}

// Link is one connection of a node to the leader. Its methods may run at the same time.
type Link interface {
	// Report returns once what the node says is stored. It may be repeated.
	Report(ctx context.Context, report Report) error
	// Beat says that the node lives. The lease counts from just before the call.
	Beat(ctx context.Context) (lease time.Duration, err error)
	// Leave is the last beat of an agent that stops cleanly.
	Leave(ctx context.Context) (lease time.Duration, err error)
	// Lookup returns data for a template of one of the node's allocations, once that differs
	// from what the query has seen. It ends with the link.
	Lookup(ctx context.Context, query Query) (Found, error)
	// Wait returns the cause once the link has ended, and no further assignment can come.
	Wait() error
}

// Hello is all that a node has, at the start of a link.
type Hello struct {
	// Report is complete, and so names the node.
	Report  Report
	Mounted []model.Mounted
	// InProcess is set for the node inside the leader's own process. It never travels.
	InProcess bool `json:"-"`
}

// Node is what the servers ask of a node. An error carries a problem with its code.
type Node interface {
	Operable
	// Assign replaces the node's desired state. It does not block.
	Assign(Assignment)
	// Controller makes one call to a controller plugin on the node.
	Controller(ctx context.Context, call model.Call) (model.Reply, error)
	// Control signals or restarts tasks, and returns their names. It returns from a restart
	// once the old processes have ended.
	Control(ctx context.Context, request Control) ([]string, error)
	// Load measures the allocation's running tasks, by name.
	Load(ctx context.Context, id model.AllocID) (map[string]model.Load, error)
	// Sample measures storage that the node has mounted. It is nil if that cannot be done now.
	Sample(ctx context.Context, h model.Handle) (*model.Sample, error)
	// Logs passes a task's output to emit, in order.
	Logs(ctx context.Context, request LogRequest, emit func(LogChunk) error) error
	// Transfer waits for the allocation's volume, and then emits its files or unpacks the input into it.
	Transfer(ctx context.Context, request TransferRequest, input <-chan Bytes, emit func(Bytes) error) (model.TransferSummary, error)
}

// Assignment is all that a node should have. What it lacks, the node removes.
// Its records are shared with the sender and must not be changed.
type Assignment struct {
	// Index is the store's revision, which is the assignment's version.
	Index  int64
	Allocs []AssignedAlloc
	// Attachments are those that are attached, or that the node must undo.
	Attachments []AssignedAttachment
	// Needed are the plugins that some attachment depends on, on whatever node.
	Needed []model.PluginID
	// Enforced says that the cluster has ACLs on.
	Enforced bool `json:",omitempty"`
}

// AssignedAlloc is an allocation with what it runs.
type AssignedAlloc struct {
	Alloc   *model.Alloc
	JobName string
	JobType model.JobType
	Group   *model.Group
	// Rushed skips any shutdown_delay.
	Rushed bool `json:",omitempty"`
	// Released allocations are over; the node only keeps their logs.
	Released bool
}

// AssignedAttachment is an attachment with what is known of its storage.
type AssignedAttachment struct {
	Attachment *model.Attachment
	Guard      *model.Guard
	// Made is whether Berth created the storage.
	Made bool
	// Ownership is from the spec as it is now.
	Ownership model.Ownership `json:",omitzero"`
}

// Report is what has changed on a node.
type Report struct {
	Node        *model.Node
	Allocs      []*model.AllocStatus
	Attachments []model.AttachmentReport
}

// LogRequest asks for one of a task's output streams.
type LogRequest struct {
	Alloc  model.AllocID
	Task   string
	Stderr bool
	// Offset counts bytes from the oldest one kept, or back from the newest with FromEnd.
	Offset  int64
	FromEnd bool
	// Follow keeps the stream open until the task has ended for good.
	Follow bool
}

// LogChunk is a piece of a log. Data is valid only during the call that delivers it.
type LogChunk struct {
	File string
	// Offset is where in File the data ends.
	Offset int64
	Data   []byte
}
