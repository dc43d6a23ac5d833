package plugins

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/berth-project/berth/internal/csiclient"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// A plugin has no way to announce that it is ready, so it is asked: at first often,
	// then less and less.
	firstProbe     = 5 * time.Millisecond
	unhealthyProbe = time.Second
	healthyProbe   = 5 * time.Second
)

// Task is one plugin task, over all its restarts.
type Task struct {
	set *Set
	// The rest is guarded by the set's lock.
	instance model.PluginInstance
	client   *csiclient.Client
	storage  model.Condition

	nodeCalls, controllerCalls mounts.Streak
}

// Process is one run of a plugin task.
type Process struct {
	PID    int
	Socket model.HostPath
	// Dir holds every path that will be sent to the plugin.
	Dir model.HostPath
	// Patience is how long the process may take to become healthy, unless it is Proven
	// to have been so under an earlier agent.
	Patience time.Duration
	Proven   bool
	// Healthy is called each time that it becomes healthy.
	Healthy func()
}

// Down marks the task as unhealthy. The words follow its name, as in "is restarting".
func (t *Task) Down(words string) {
	t.update(problem.New(problem.PluginUnhealthy, "plugin %q %s", t.instance.ID, words), nil, nil)
}

func (t *Task) update(why *problem.Problem, info *model.PluginInfo, client *csiclient.Client) {
	t.set.edit(func() bool {
		if problem.Equal(why, t.instance.Problem) && !t.instance.Since.IsZero() {
			return false
		}
		t.instance.Problem, t.instance.Since, t.client = why, time.Now(), client
		if info != nil && why == nil {
			t.instance.Info = *info
		}
		return true
	})
}

// Watch keeps the task's health up to date until ctx ends. It returns early, with the
// reason, if the process runs out of patience before it is first healthy.
func (t *Task) Watch(ctx context.Context, p Process) *problem.Problem {
	client, err := csiclient.New(p.Socket, func(call model.Exchange, about []model.Traced) {
		call.Plugin = t.instance.ID
		t.set.witness(call, about)
	})
	if err != nil {
		return problem.From(err)
	}
	defer client.Close()
	defer t.Down("is stopping")
	began, pause, healthy, proven := time.Now(), firstProbe, false, p.Proven
	for {
		info, why := t.check(ctx, client, p, healthy)
		if ctx.Err() != nil {
			return nil
		}
		if why != nil {
			why.Message = "plugin \"" + string(t.instance.ID) + "\" is not healthy: " + why.Message
		}
		// The first moments without a socket are no news.
		if why == nil || proven {
			t.update(why, info, client)
		} else if time.Since(began) > unhealthyProbe {
			t.update(why, info, nil)
		}
		if why == nil && !healthy {
			p.Healthy()
		}
		healthy, proven = why == nil, proven || why == nil
		if !proven && time.Since(began) > p.Patience {
			return why
		}
		pause = min(pause*5/4, unhealthyProbe)
		if healthy {
			pause = healthyProbe
			t.review(ctx, client)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// check probes the plugin. One that was not healthy is also described anew, and must
// prove that its mounts reach the host.
func (t *Task) check(ctx context.Context, client *csiclient.Client, p Process, wasHealthy bool) (*model.PluginInfo, *problem.Problem) {
	if why := client.Probe(ctx); why != nil || wasHealthy {
		return nil, why
	}
	info, why := client.Describe(ctx, t.instance.Type)
	if why != nil || !t.instance.Type.Serves(model.NodePlugin) {
		return &info, why
	}
	// The process that listens is the one that mounts, and need not be the task's first.
	err := mount.ProveShared(client.PeerPID(), p.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = mount.ProveShared(p.PID, p.Dir)
	}
	if err != nil {
		return &info, problem.New(problem.PluginIsolated, "%v", err)
	}
	return &info, nil
}
