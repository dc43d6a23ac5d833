// Package plugins watches the plugin tasks of a node, and hands out the healthy ones.
package plugins

import (
	"context"
	"slices"
	"sync"

	"github.com/berth-project/berth/internal/csiclient"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Set is the plugin tasks of one node.
type Set struct {
	changed func()
	witness csiclient.Witness

	mu    sync.Mutex
	tasks []*Task
	// turns has an entry for each storage with a call in flight, closed when it ends.
	turns map[model.Handle]chan struct{}
}

// NewSet returns an empty set. It calls changed, without a lock, after each change of health.
// The witness is told of every call to a plugin.
func NewSet(changed func(), witness csiclient.Witness) *Set {
	return &Set{changed: changed, witness: witness, turns: map[model.Handle]chan struct{}{}}
}

// Instances describes every task in the set.
func (s *Set) Instances() []model.PluginInstance {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []model.PluginInstance
	for _, task := range s.tasks {
		all = append(all, task.instance)
	}
	return all
}

// Endpoint is a plugin that could be reached a moment ago.
type Endpoint struct {
	model.PluginInstance
	Client *csiclient.Client
	// Unreachable is the plugin's word that it cannot reach its back end from this node.
	Unreachable bool
	task        *Task
}

func (t *Task) endpoint() Endpoint {
	return Endpoint{PluginInstance: t.instance, Client: t.client, Unreachable: t.storage.Inaccessible, task: t}
}

// Find returns a healthy task that plays the role for the plugin, or says why there is none.
// In that case the endpoint may still have a Client, of a process that has been healthy.
// Such a one is good for undoing: an unmount must not wait for a dead back end.
func (s *Set) Find(id model.PluginID, role model.PluginType) (ailing Endpoint, why *problem.Problem) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, task := range s.tasks {
		switch {
		case task.instance.ID != id || !task.instance.Type.Serves(role):
		case task.instance.Healthy():
			return task.endpoint(), nil
		default:
			ailing, why = task.endpoint(), task.instance.Problem
		}
	}
	if why == nil {
		why = problem.New(problem.PluginMissing, "plugin %q is not running on the node", id)
	}
	return ailing, why
}

// Turn waits until no other call on the storage is in flight from this node, be it
// to a controller or to a node plugin (G5).
func (s *Set) Turn(ctx context.Context, h model.Handle) (done func(), err error) {
	for {
		s.mu.Lock()
		turn, taken := s.turns[h]
		if !taken {
			turn = make(chan struct{})
			s.turns[h] = turn
		}
		s.mu.Unlock()
		if !taken {
			return func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.turns, h)
				close(turn)
			}, nil
		}
		select {
		case <-turn:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Controller makes one call to a controller on this node.
func (s *Set) Controller(ctx context.Context, call model.Call) (model.Reply, error) {
	for _, h := range call.Handles() {
		done, err := s.Turn(ctx, h)
		if err != nil {
			return model.Reply{}, err
		}
		defer done()
	}
	endpoint, why := s.Find(call.Handle().Plugin, model.ControllerPlugin)
	if why != nil {
		return model.Reply{}, why
	}
	reply, why := endpoint.Client.Controller(ctx, call, endpoint.Info)
	// A call about the whole plugin only looks, and may work while every other fails.
	if call.Handle().External != "" {
		endpoint.Note(ctx, model.ControllerPlugin, call.Handle(), why)
	}
	if why != nil {
		return model.Reply{}, why
	}
	return reply, nil
}

func (s *Set) edit(change func() (changed bool)) {
	s.mu.Lock()
	changed := change()
	s.mu.Unlock()
	if changed {
		s.changed()
	}
}

// Add puts a task into the set. It is unhealthy until [Task.Watch] finds otherwise.
func (s *Set) Add(alloc model.AllocID, name string, spec model.PluginTask) *Task {
	task := &Task{set: s, instance: model.PluginInstance{ID: spec.ID, Type: spec.Type, Alloc: alloc, Task: name, Fencing: spec.Fencing}}
	task.Down("is starting")
	s.edit(func() bool { s.tasks = append(s.tasks, task); return true })
	return task
}

// Remove takes the task out of the set.
func (t *Task) Remove() {
	t.set.edit(func() bool {
		t.set.tasks = slices.DeleteFunc(t.set.tasks, func(other *Task) bool { return other == t })
		return true
	})
}
