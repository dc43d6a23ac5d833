package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// socketDelay is the same for every request, so none overtakes another on its way
	// to a plugin. CSI has no defence against that.
	socketDelay = 100 * time.Microsecond
	// callTimeout is when a call counts as unanswered.
	callTimeout = 2 * time.Minute
)

// request is one CSI call, on its way through an agent to the plugin.
type request struct {
	step   model.Step
	handle model.Handle
	// host is where the storage is attached or mounted, for that attachment.
	host       hostID
	attachment *model.Attachment
	alloc      model.AllocID
	use        use
	// work is set for create, validate and delete.
	work *model.VolumeWork
	// call is set for a controller, and bytes for a node's expand.
	call  model.Call
	bytes int64

	// link brought a call to a controller, which the leader issued at that time.
	link   *link
	issued time.Duration
	// agent is set once the request has its storage's turn.
	agent    *agent
	answered bool
	done     answer
}

func (l *leader) request(call model.Call) *request {
	r := &request{step: call.Step, handle: call.Handle(), attachment: call.Attachment, issued: l.now, call: call}
	if at := call.Attachment; at != nil {
		r.host, r.use.access = hostID(at.CSINode), at.Capability.Access
	} else if call.Volume != nil {
		r.work = call.Volume.Work
	}
	return r
}

func (r *request) String() string {
	switch {
	case r.step == model.StepCreate:
		return fmt.Sprint("create ", r.work.Spec.Name)
	case r.step == model.StepList:
		return "list"
	case r.call.Snapshot != nil:
		return fmt.Sprint(r.step, " ", r.call.Snapshot.Key.Name)
	case r.call.Volume != nil:
		return fmt.Sprint(r.step, " ", r.handle.External)
	case r.alloc != "":
		return fmt.Sprint(r.step, " ", r.handle.External, " on ", r.host, " for ", r.alloc)
	default:
		return fmt.Sprint(r.step, " ", r.handle.External, " on ", r.host)
	}
}

func (r *request) cancelled() bool { return r.answered || r.link != nil && r.link.dropped }

// awaited reports whether the caller of a request that was sent still waits for it.
func (r *request) awaited() bool { return r.agent.alive() && !r.cancelled() }

// answer gives the caller the outcome, unless it has stopped waiting.
func (r *request) answer(reply model.Reply, failure *problem.Problem) {
	if !r.awaited() {
		return
	}
	r.answered = true
	if failure != nil {
		r.agent.note("hears of %s: %s", r, failure.Message)
	} else {
		r.agent.note("hears of %s: OK", r)
	}
	r.done(reply, failure)
	r.agent.loop.poke()
}

func (r *request) giveUp(why string) {
	r.answer(model.Reply{}, problem.New(problem.PluginUnanswered, "%s", why))
}

func (a *agent) enqueue(r *request) {
	a.requests = append(a.requests, r)
	a.loop.poke()
}

// dispatch sends the oldest request of each storage, be it to a controller or not.
func (a *agent) dispatch() {
	a.requests = slices.DeleteFunc(a.requests, (*request).cancelled)
	for i, r := range a.requests {
		if r.agent != nil || slices.ContainsFunc(a.requests[:i], func(earlier *request) bool { return earlier.handle == r.handle }) {
			continue
		}
		r.agent = a
		a.after(socketDelay, func() { a.backend.receive(r) })
		a.after(callTimeout, func() { r.giveUp("the call timed out") })
	}
}
