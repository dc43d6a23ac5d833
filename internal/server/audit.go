package server

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/audit"
	"github.com/berth-project/berth/internal/problem"
)

// inquiry is one of the things that the audit asks a plugin now and then.
type inquiry struct {
	plugin model.PluginID
	step   model.Step
}

// asking is the last time that an inquiry was made.
type asking struct {
	// epoch is that of the controller, since a new one is asked at once.
	epoch string
	began time.Time
	done  chan struct{}
}

// auditor makes the inquiries, each in a goroutine, so that a slow plugin delays no other.
type auditor struct {
	*office
	running sync.WaitGroup
	last    map[inquiry]asking
}

// audit asks each plugin that can tell what it has attached, and how those volumes are.
func (o *office) audit(ctx context.Context) {
	a := &auditor{office: o, last: map[inquiry]asking{}}
	defer a.running.Wait()
	for {
		select {
		case <-time.After(roundPause):
		case <-ctx.Done():
			return
		}
		draft := model.NewDraft(o.State())
		audit.Sweep(draft, time.Now())
		if _, leading := o.commit(ctx, draft, time.Time{}); !leading {
			return
		}
		if state := o.State(); state.Recovery() == nil {
			for plugin := range state.PluginIDs() {
				a.inquire(ctx, state, plugin)
			}
		}
	}
}

func (a *auditor) inquire(ctx context.Context, state model.State, plugin model.PluginID) {
	linked, _ := a.linked()
	node, controller, why := state.ControllerFor(model.Errand{Plugin: plugin, Linked: linked})
	if why != nil {
		return
	}
	ask := func(step model.Step, pause time.Duration, do func() error) {
		before, ok := a.last[inquiry{plugin, step}]
		if ok && (!closed(before.done) || before.epoch == controller.Epoch() && time.Since(before.began) < pause) {
			return
		}
		next := asking{epoch: controller.Epoch(), began: time.Now(), done: make(chan struct{})}
		a.last[inquiry{plugin, step}] = next
		a.running.Go(func() {
			defer close(next.done)
			if err := do(); err != nil && ctx.Err() == nil {
				a.log.Warn("cannot audit a plugin", "plugin", plugin, "step", step, "error", problem.From(err).Summary())
			}
		})
	}
	if controller.Info.ListsAttachments {
		ask(model.StepList, audit.Pause(state, plugin, time.Now()), func() error {
			return a.compare(ctx, model.Call{Step: model.StepList, Plugin: plugin, Node: node.ID})
		})
	}
	if controller.Info.Health != "" && state.Attached(plugin) {
		ask(model.StepHealth, audit.HealthPause, func() (err error) {
			for _, call := range audit.Examinations(state, plugin, linked) {
				err = errors.Join(err, a.consult(ctx, call, func(draft *model.Draft, reply model.Reply) { audit.Diagnose(draft, plugin, reply.Ailments) }))
			}
			return err
		})
	}
}

// consult makes a call that changes nothing, and stores what follows from its reply.
func (o *office) consult(ctx context.Context, call model.Call, conclude func(*model.Draft, model.Reply)) error {
	reply, err := o.call(ctx, call)
	for more := true; more && err == nil; {
		_, err = o.term.Update(ctx, func(draft *model.Draft) error {
			conclude(draft, reply)
			more = draft.Full()
			return nil
		})
	}
	return err
}

func (o *office) compare(ctx context.Context, call model.Call) error {
	before := o.State()
	err := o.consult(ctx, call, func(draft *model.Draft, reply model.Reply) {
		audit.Compare(draft, audit.Listing{Plugin: call.Plugin, Before: before, Published: reply.Published}, uuid.NewString)
	})
	for found := range o.State().AllStrangers() {
		if found.Handle.Plugin == call.Plugin && !slices.Equal(found.CSINodes, before.Strangers(found.Handle).CSINodes) {
			o.log.Warn("something other than Berth has attached a volume", "plugin", call.Plugin, "external_id", found.Handle.External, "to", found.CSINodes)
		}
	}
	return err
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
