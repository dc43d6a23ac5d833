package server

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/audit"
	"github.com/berth-project/berth/internal/problem"
)

// listing is the last time that one plugin was asked what it has attached.
type listing struct {
	// epoch is that of the controller, since a new one is asked at once.
	epoch string
	began time.Time
	done  chan struct{}
}

// audit has each plugin that can list its attachments do so now and then.
func (o *office) audit(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	last := map[model.PluginID]listing{}
	for {
		select {
		case <-time.After(roundPause):
		case <-ctx.Done():
			return
		}
		draft, now := model.NewDraft(o.State()), time.Now()
		audit.Sweep(draft, now)
		if _, leading := o.commit(ctx, draft, now); !leading {
			return
		}
		state := o.State()
		linked, _ := o.linked()
		for plugin := range state.PluginIDs() {
			node, controller, why := state.ControllerFor(model.Errand{Plugin: plugin, Linked: linked})
			if why != nil || !controller.Info.ListsAttachments || state.Recovery() != nil {
				continue
			}
			if before, ok := last[plugin]; ok && (!closed(before.done) ||
				before.epoch == controller.Epoch() && now.Sub(before.began) < audit.Pause(state, plugin, now)) {
				continue
			}
			next := listing{epoch: controller.Epoch(), began: now, done: make(chan struct{})}
			last[plugin] = next
			running.Go(func() {
				defer close(next.done)
				if err := o.compare(ctx, model.Call{Step: model.StepList, Plugin: plugin, Node: node.ID}); err != nil && ctx.Err() == nil {
					o.log.Warn("cannot audit a plugin's attachments", "plugin", plugin, "error", problem.From(err).Summary())
				}
			})
		}
	}
}

func (o *office) compare(ctx context.Context, call model.Call) error {
	before := o.State()
	reply, err := o.call(ctx, call)
	for more := true; more && err == nil; {
		_, err = o.term.Update(ctx, func(draft *model.Draft) error {
			audit.Compare(draft, audit.Listing{Plugin: call.Plugin, Before: before, Published: reply.Published}, uuid.NewString)
			more = draft.Full()
			return nil
		})
	}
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
