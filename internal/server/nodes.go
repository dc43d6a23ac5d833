package server

import (
	"context"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// link is one connection of a node.
type link struct{ wire.Node }

// Serve implements [wire.Server].
func (s *Server) Serve(ctx context.Context, id model.NodeID, node wire.Node) error {
	defer s.connect(id, &link{node})()
	var last *wire.Assignment
	for {
		state, changed := s.store.Watch()
		if next := assignment(state, id); last == nil || !sameAssignment(*last, next) {
			node.Assign(next)
			last = &next
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Server) connect(id model.NodeID, l *link) (disconnect func()) {
	edit := func(change func()) {
		s.mu.Lock()
		defer s.mu.Unlock()
		change()
		select {
		case s.linksChanged <- struct{}{}:
		default:
		}
	}
	edit(func() { s.links[id] = l })
	return func() {
		edit(func() {
			if s.links[id] == l {
				delete(s.links, id)
			}
		})
	}
}

// Connected reports whether the node has a link to this server.
func (s *Server) Connected(id model.NodeID) bool {
	_, err := s.node(id)
	return err == nil
}

func (s *Server) connected() map[model.NodeID]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make(map[model.NodeID]bool, len(s.links))
	for id := range s.links {
		all[id] = true
	}
	return all
}

func (s *Server) node(id model.NodeID) (wire.Node, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.links[id]; l != nil {
		return l, nil
	}
	return nil, problem.New(problem.Unavailable, "node %s is not connected", s.State().NodeName(id))
}

func assignment(state model.State, node model.NodeID) wire.Assignment {
	all := wire.Assignment{Index: state.Index}
	for a := range state.NodeAllocs(node) {
		spec := state.Spec(a.Job, a.JobVersion)
		all.Allocs = append(all.Allocs, wire.AssignedAlloc{
			Alloc: a, JobName: spec.Name, JobType: spec.Type, Group: spec.Group(a.Group), Released: state.Status(a.ID).Released,
		})
	}
	for at := range state.NodeAttachments(node) {
		if at.Phase != model.Attached && at.Phase != model.Releasing {
			continue
		}
		assigned := wire.AssignedAttachment{Attachment: at, Guard: state.Guard(at.Handle)}
		for v := range state.HandleVolumes(at.Handle) {
			assigned.Made = assigned.Made || v.Storage.Made
		}
		all.Attachments = append(all.Attachments, assigned)
	}
	for _, a := range all.Allocs {
		for _, plugin := range a.Group.Plugins() {
			if !a.Released && state.Attached(plugin.ID) {
				all.Needed = append(all.Needed, plugin.ID)
			}
		}
	}
	return all
}

// sameAssignment compares records by identity, which a state keeps until they change.
func sameAssignment(a, b wire.Assignment) bool {
	return slices.Equal(a.Allocs, b.Allocs) && slices.Equal(a.Attachments, b.Attachments) && slices.Equal(a.Needed, b.Needed)
}

// Report implements [wire.Server]. A node can change only what is its own.
func (s *Server) Report(ctx context.Context, id model.NodeID, report wire.Report) error {
	var edits []func(*model.Draft)
	if report.Node != nil && report.Node.ID == id {
		edits = append(edits, func(draft *model.Draft) { draft.Put(report.Node) })
	}
	for _, status := range report.Allocs {
		edits = append(edits, func(draft *model.Draft) {
			if a := draft.Alloc(status.ID); a != nil && a.Node == id && !draft.Status(a.ID).Released {
				draft.Put(status)
			}
		})
	}
	for _, heard := range report.Attachments {
		edits = append(edits, func(draft *model.Draft) { attach.Hear(draft, id, heard) })
	}
	for len(edits) > 0 {
		var done int
		if _, err := s.store.Update(ctx, func(draft *model.Draft) error {
			for done = 0; done < len(edits) && !draft.Full(); done++ {
				edits[done](draft)
			}
			return nil
		}); err != nil {
			return err
		}
		edits = edits[done:]
	}
	return nil
}

// Load measures an allocation's running tasks, by name.
func (s *Server) Load(ctx context.Context, a *model.Alloc) (map[string]model.Load, error) {
	node, err := s.node(a.Node)
	if err != nil {
		return nil, err
	}
	return node.Load(ctx, a.ID)
}

// Logs passes a task's output to emit.
func (s *Server) Logs(ctx context.Context, request wire.LogRequest, emit func(wire.LogChunk) error) error {
	state := s.State()
	a := state.Alloc(request.Alloc)
	if a == nil {
		return problem.New(problem.NotFound, "allocation %q not found", request.Alloc)
	}
	var names []string
	for _, task := range state.AllocGroup(a).Tasks {
		names = append(names, task.Name)
	}
	if !slices.Contains(names, request.Task) {
		return problem.New(problem.NotFound, "the allocation has no task %q; its tasks are %q", request.Task, names)
	}
	node, err := s.node(a.Node)
	if err != nil {
		return err
	}
	return node.Logs(ctx, request, emit)
}
