package strict

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"time"

	"google.golang.org/grpc/codes"
)

// Fault changes how calls go. At the moment When, a call first waits for Delay, is
// then held if Hold is set, and then fails if Code is set. It goes on if its caller
// dies, and until it ends, other calls for its volume are ABORTED.
//
// A call meets only the oldest fault that matches it. One that is refused as
// malformed, unadvertised or overlapping meets none.
type Fault struct {
	RPC      RPC    // empty for every call about a volume or snapshot, except those that only look
	VolumeID string // empty for every volume
	Times    int    // how many calls meet it; zero for all, until it is cleared

	When    Moment
	Delay   time.Duration
	Hold    bool // until the fault is cleared
	Code    codes.Code
	Message string

	Lie Lie
}

// Moment is a point in a call.
type Moment string

// The moments. A failure After is a lost reply.
const (
	Before Moment = "" // the call's effect
	After  Moment = "after"
)

// Lie is a way of answering OK that is not true.
type Lie string

// The lies.
const (
	// Pretend leaves out the work. Stage and publish mount nothing, though publish makes
	// the target; an honest publish then binds the empty staging directory. Unstage and
	// unpublish leave the mount. All other calls change nothing.
	// A block volume has no mount at stage, so only its publish can pretend or hide.
	Pretend Lie = "pretend"
	// Hide makes stage or publish mount in a private mount namespace, which lasts
	// until the undo or the end of the process.
	Hide Lie = "hide"
)

// DeadBackEnd fails every call about a volume, while Probe stays well.
func DeadBackEnd() Fault {
	return Fault{Code: codes.Internal, Message: "the storage back end does not answer"}
}

// FaultID names an injected fault. IDs sort by age.
type FaultID string

// armedFault is a fault on disk. A spent one stays, as its file is what holds calls.
type armedFault struct {
	Fault
	ID   FaultID
	Hits int
}

// Injection is a fault in force.
type Injection struct {
	ID      FaultID
	backend *Backend
	hold    bool
}

func (b *Backend) faultPath(id FaultID) string { return b.path("faults", string(id)+".json") }

// Inject puts a fault in force for all processes, present and future.
func (b *Backend) Inject(f Fault) (*Injection, error) {
	id := FaultID(fmt.Sprintf("%d-%.4s", time.Now().UnixNano(), rand.Text()))
	err := b.locked(func() error { return save(b.faultPath(id), armedFault{Fault: f, ID: id}) })
	return &Injection{ID: id, backend: b, hold: f.Hold}, err
}

// Reached waits for the first call to meet the fault: until that is held or, if the
// fault does not hold, until it has ended.
func (i *Injection) Reached(ctx context.Context) (Call, error) {
	return i.backend.Await(ctx, func(c Call) bool {
		return c.Fault == i.ID && (!c.Held.IsZero() || !i.hold && !c.Ended.IsZero())
	})
}

// Clear ends the fault, and releases the calls that it holds.
func (i *Injection) Clear() error {
	return i.backend.locked(func() error { return unlessMissing(os.Remove(i.backend.faultPath(i.ID))) })
}

// drawFault returns the fault that a call meets, or the zero value. The caller holds the lock.
func (b *Backend) drawFault(c *Call) (armedFault, error) {
	faults, err := loadAll[armedFault](b.path("faults"))
	for _, f := range faults {
		matches := (f.RPC == c.RPC || f.RPC == "" && c.exclusive()) && (f.VolumeID == "" || f.VolumeID == c.VolumeID)
		if matches && (f.Times == 0 || f.Hits < f.Times) {
			f.Hits++
			return f, save(b.faultPath(f.ID), f)
		}
	}
	return armedFault{}, err
}
