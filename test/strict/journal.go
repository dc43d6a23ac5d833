package strict

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// CallID names a call among those of all processes.
type CallID string

// Call is the record of one call.
type Call struct {
	ID       CallID
	RPC      RPC
	VolumeID string // also for Create; empty if the call is about no volume
	// SnapshotID is that of a snapshot or group, also for its create. CreateSnapshot has its source in VolumeID.
	SnapshotID string
	Process    Process
	Request    proto.Message // such as *csi.NodeStageVolumeRequest, secrets included
	Fault      FaultID       // the fault that it met, if any

	Began     time.Time
	Held      time.Time // when its fault began to hold it
	Abandoned time.Time // when its caller died or stopped waiting
	Ended     time.Time // zero while it runs, and for ever if its process was killed

	// These mean something only once it has ended.
	Response proto.Message
	Code     codes.Code
	Message  string

	circumstances
}

// circumstances are what the plugin found as a call began.
type circumstances struct {
	Settings     Settings `json:",omitzero"`
	Overlaps     bool     `json:",omitzero"` // another call for the volume was running
	NoStagingDir bool     `json:",omitzero"`
	NoParentDir  bool     `json:",omitzero"`
	TargetExists bool     `json:",omitzero"`
}

// Answered reports whether the call has ended with its caller still waiting.
func (c Call) Answered() bool { return !c.Ended.IsZero() && c.Abandoned.IsZero() }

// Succeeded reports whether the call was answered with OK.
func (c Call) Succeeded() bool { return c.Answered() && c.Code == codes.OK }

func (c Call) String() string {
	outcome := c.Code.String()
	if !c.Answered() {
		outcome = "unanswered"
	}
	return fmt.Sprintf("%s %s(%s) %s", c.Began.Format("15:04:05.000"), c.RPC, cmp.Or(c.VolumeID, c.SnapshotID), outcome)
}

// entry is a line of the journal, whose order is the order of events.
type entry struct {
	Time      time.Time
	Started   *Process   `json:",omitzero"`
	Seeded    *Volume    `json:",omitzero"`
	Call      CallID     `json:",omitzero"`
	Began     *beginning `json:",omitzero"`
	Held      bool       `json:",omitzero"`
	Abandoned bool       `json:",omitzero"`
	Ended     *ending    `json:",omitzero"`
}

type beginning struct {
	RPC     RPC
	Process ProcessID
	Request message
	Fault   FaultID `json:",omitzero"`
	circumstances
}

type ending struct {
	Response message `json:",omitzero"`
	Code     codes.Code
	Message  string `json:",omitzero"`
}

// message is a protobuf message that keeps its type in JSON.
type message struct{ proto.Message }

func (m message) MarshalJSON() ([]byte, error) {
	typed, err := anypb.New(m.Message)
	if err != nil {
		return nil, err
	}
	return protojson.Marshal(typed)
}

func (m *message) UnmarshalJSON(data []byte) (err error) {
	var typed anypb.Any
	if err = protojson.Unmarshal(data, &typed); err == nil {
		m.Message, err = typed.UnmarshalNew()
	}
	return err
}

// note appends to the journal in one write. The line break comes first, so an entry
// that a kill cut short does not spoil the next.
func (b *Backend) note(e entry) error {
	e.Time = time.Now()
	line, err := json.Marshal(e)
	if err != nil {
		return fmt.Errorf("encode a journal entry: %w", err)
	}
	file, err := create(b.path("journal"), os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return err
	}
	_, err = file.Write(append([]byte{'\n'}, line...))
	return errors.Join(err, file.Close())
}

// history is the journal, and the calls that it tells of.
type history struct {
	entries []entry
	calls   map[CallID]*Call
}

func (b *Backend) history() (history, error) {
	h := history{calls: map[CallID]*Call{}}
	data, err := os.ReadFile(b.path("journal"))
	if err != nil {
		return h, unlessMissing(err)
	}
	processes := map[ProcessID]Process{}
	for line := range bytes.Lines(data) {
		if !json.Valid(line) {
			continue // cut short, or still being written
		}
		var e entry
		if err := json.Unmarshal(line, &e); err != nil {
			return h, fmt.Errorf("read the journal: %w", err)
		}
		h.entries = append(h.entries, e)
		switch c := h.calls[e.Call]; {
		case e.Started != nil:
			processes[e.Started.ID] = *e.Started
		case e.Began != nil:
			h.calls[e.Call] = &Call{
				ID: e.Call, RPC: e.Began.RPC, VolumeID: e.Began.Settings.subject(e.Began.Request.Message), Process: processes[e.Began.Process],
				Request: e.Began.Request.Message, Fault: e.Began.Fault, Began: e.Time, circumstances: e.Began.circumstances,
				SnapshotID: snapshotOf(e.Began.Request.Message),
			}
		case e.Held:
			c.Held = e.Time
		case e.Abandoned:
			c.Abandoned = e.Time
		case e.Ended != nil:
			c.Ended, c.Response, c.Code, c.Message = e.Time, e.Ended.Response.Message, e.Ended.Code, e.Ended.Message
		}
	}
	return h, nil
}

// Calls lists the calls of the given RPCs, or of all, in the order in which they began.
func (b *Backend) Calls(only ...RPC) ([]Call, error) {
	h, err := b.history()
	var calls []Call
	for _, e := range h.entries {
		if e.Began != nil && (len(only) == 0 || slices.Contains(only, e.Began.RPC)) {
			calls = append(calls, *h.calls[e.Call])
		}
	}
	return calls, err
}

// Await returns the first call, past or future, that matches. A call is offered again as it proceeds.
func (b *Backend) Await(ctx context.Context, match func(Call) bool) (Call, error) {
	var found Call
	var seen int64
	err := poll(ctx, func() (bool, error) {
		info, err := os.Stat(b.path("journal"))
		if err != nil || info.Size() == seen {
			return false, unlessMissing(err)
		}
		seen = info.Size()
		calls, err := b.Calls()
		i := slices.IndexFunc(calls, match)
		if i >= 0 {
			found = calls[i]
		}
		return i >= 0, err
	})
	if err != nil {
		return Call{}, fmt.Errorf("await a call: %w", err)
	}
	return found, nil
}
