package plugins

import (
	"context"
	"time"

	"github.com/berth-project/berth/internal/csiclient"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Note counts the outcome of a call towards the plugin's health. A call that its caller
// gave up is not the plugin's failure.
func (e Endpoint) Note(ctx context.Context, role model.PluginType, h model.Handle, why *problem.Problem) {
	if ctx.Err() != nil {
		return
	}
	e.task.set.edit(func() bool {
		streak := &e.task.nodeCalls
		if role == model.ControllerPlugin {
			streak = &e.task.controllerCalls
		}
		streak.Note(h, why, time.Now())
		return e.task.grade()
	})
}

// review asks a healthy plugin about its back end, and lets old failures lapse.
func (t *Task) review(ctx context.Context, client *csiclient.Client) {
	t.set.mu.Lock()
	tells := t.instance.Info.StorageHealth
	t.set.mu.Unlock()
	var storage model.Condition
	if tells {
		storage = client.StorageHealth(ctx)
	}
	t.set.edit(func() bool {
		t.storage = storage
		return t.grade()
	})
}

// grade computes whether the plugin is degraded. That is only shown: it is called as before,
// and its epoch stays. The caller holds the set's lock.
func (t *Task) grade() (changed bool) {
	var why *problem.Problem
	degrade := func(cause, said string) {
		why = problem.New(problem.PluginDegraded, "plugin %q is degraded: %s", t.instance.ID, cause)
		why.PluginSaid = said
	}
	if said, failing := t.nodeCalls.Failing(time.Now()); failing {
		degrade("its node calls keep failing", said)
	} else if said, failing := t.controllerCalls.Failing(time.Now()); failing {
		degrade("its controller calls keep failing", said)
	} else if t.storage.PluginSaid != "" {
		degrade("it says that its back end is not healthy", t.storage.PluginSaid)
	}
	why = problem.Lasting(why, t.instance.Degraded, time.Now())
	changed = !problem.Equal(why, t.instance.Degraded)
	t.instance.Degraded = why
	return changed
}
