package wire

import (
	"context"
	"io/fs"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// Operable is what the servers ask of a node for an operator who looks into it.
type Operable interface {
	// Exec runs a command inside a running task, and returns its exit code. The end of
	// ctx kills the command.
	Exec(ctx context.Context, request ExecRequest, input <-chan ExecInput, emit func(ExecOutput) error) (int, error)
	// Files describes one file of an allocation or, with List, those in a directory.
	Files(ctx context.Context, request FilesRequest) ([]FileInfo, error)
	// ReadFile passes a file of an allocation to emit, in order. The first chunk is empty,
	// and says that the file is open.
	ReadFile(ctx context.Context, request ReadRequest, emit func(FileChunk) error) error
	// MachineLoad measures the whole machine.
	MachineLoad(ctx context.Context) (model.MachineLoad, error)
	// Trace returns the node's recent CSI calls about the volume, oldest first.
	Trace(ctx context.Context, about model.Traced) ([]model.Exchange, error)
}

// ExecRequest is a command for a task.
type ExecRequest struct {
	Alloc    model.AllocID
	Task     string
	Args     []string
	Terminal bool
}

// ExecInput is what the user of a command did next.
type ExecInput struct {
	Stdin []byte `json:",omitempty"`
	// End follows Stdin, and ends the standard input.
	End  bool                `json:",omitempty"`
	Size *model.TerminalSize `json:",omitempty"`
}

// ExecOutput is a piece of a command's output. Data is valid only during the call that delivers it.
type ExecOutput struct {
	Stderr bool `json:",omitempty"`
	Data   []byte
}

// FilesRequest names a path from the allocation's directory.
type FilesRequest struct {
	Alloc model.AllocID
	Path  string
	List  bool
}

// FileInfo describes a file. Only a single regular file has a ContentType.
type FileInfo struct {
	Name        string
	Size        int64
	Mode        fs.FileMode
	Modified    time.Time
	ContentType string `json:",omitempty"`
}

// ReadRequest asks for a part of a regular file.
type ReadRequest struct {
	Alloc model.AllocID
	Path  string
	// Offset counts from the start, or back from the end with FromEnd.
	Offset  int64
	FromEnd bool
	// Limit is the most bytes to read. Zero means all.
	Limit int64
	// Follow waits for more, until the file is deleted.
	Follow bool
}

// FileEvent is something that happened to a followed file, in Nomad's words.
type FileEvent string

// After a truncation, the file is read from its start. Nothing follows a deletion.
const (
	FileTruncated FileEvent = "file truncated"
	FileDeleted   FileEvent = "file deleted"
)

// FileChunk is a piece of a file, or an event. Data is valid only during the call that delivers it.
type FileChunk struct {
	// Offset is where the data ends.
	Offset int64
	Data   []byte    `json:",omitempty"`
	Event  FileEvent `json:",omitempty"`
}
