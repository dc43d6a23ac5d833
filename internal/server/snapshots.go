package server

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/plan/snapshot"
	"github.com/berth-project/berth/internal/problem"
)

// CreateSnapshot has the plugin make a snapshot, and returns once that is cut. It need not be
// ready by then. existed says that an earlier request had made it.
func (s *Server) CreateSnapshot(ctx context.Context, request snapshot.Request) (_ *model.Snapshot, existed bool, _ error) {
	for _, id := range request.Volumes[:min(len(request.Volumes), 1)] {
		if v := s.State().Volume(model.VolumeKey{Namespace: request.Namespace, ID: id}); v != nil {
			s.awaitErrand(ctx, provision.Errand(v, v.Spec))
		}
	}
	request.ID, request.Now = uuid.NewString(), time.Now()
	var asked *model.Snapshot
	if err := s.decide(ctx, func(draft *model.Draft) (why *problem.Problem) {
		asked, why = snapshot.Create(draft, request)
		return why
	}); err != nil {
		return nil, false, err
	}
	snap, err := s.awaitSnapshot(ctx, asked, func(snap *model.Snapshot) bool { return snap.IsCut() || snap.Removal != nil })
	switch {
	case err != nil:
		return nil, false, err
	case snap != nil && snap.Failure != nil:
		return nil, false, snap.Failure
	case snap == nil || snap.Removal != nil:
		return nil, false, problem.New(problem.Conflict, "snapshot %q was deleted by another request", asked.Key.Name)
	case !snap.IsCut():
		return nil, false, snap.Effort.Problem
	default:
		return snap, asked.IsCut(), nil
	}
}

// DeleteSnapshot destroys a snapshot, be it Berth's or not. It returns once that has finished.
func (s *Server) DeleteSnapshot(ctx context.Context, deletion snapshot.Deletion) (err error) {
	switch known, _ := s.State().FindSnapshot(deletion.Plugin, deletion.Reference); {
	case deletion.Forget:
	case known != nil:
		s.awaitErrand(ctx, known.Errand())
	default:
		if deletion.Foreign, err = s.findForeign(ctx, deletion); err != nil {
			return err
		}
	}
	deletion.ID, deletion.Now = uuid.NewString(), time.Now()
	var doomed *model.Snapshot
	if err := s.decide(ctx, func(draft *model.Draft) (why *problem.Problem) {
		doomed, why = snapshot.Delete(draft, deletion)
		return why
	}); err != nil || doomed == nil {
		return err
	}
	snap, err := s.awaitSnapshot(ctx, doomed, func(*model.Snapshot) bool { return false })
	if err != nil || snap == nil {
		return err
	}
	return cmp.Or(snap.Effort.Problem, snap.Failure)
}

// findForeign asks where a snapshot without a record is, and returns nil if it is nowhere. A
// plugin that cannot list is taken to have it, provided that there is only one site to ask.
func (s *Server) findForeign(ctx context.Context, deletion snapshot.Deletion) (*snapshot.Sighting, error) {
	s.awaitErrand(ctx, model.Errand{Plugin: deletion.Plugin})
	sites, absent := snapshot.Sites(s.State(), deletion.Plugin)
	for _, site := range sites {
		if !site.Controller.Info.ListsSnapshots {
			if len(sites)+len(absent) > 1 {
				return nil, site.Controller.ID.Lacks("tell where a snapshot is that Berth did not make", "LIST_SNAPSHOTS")
			}
			return &snapshot.Sighting{FoundSnapshot: model.FoundSnapshot{Member: model.Member{ID: deletion.Reference}}, Site: site.Place}, nil
		}
		reply, err := s.inquire(ctx, site, model.StepListSnapshots, model.Inquiry{SnapshotID: deletion.Reference, Secrets: deletion.Secrets})
		if err != nil {
			return nil, err
		}
		for _, found := range reply.Snapshots {
			if found.ID == deletion.Reference {
				return &snapshot.Sighting{FoundSnapshot: found, Site: site.Place}, nil
			}
		}
	}
	if len(absent) > 0 {
		return nil, absent[0]
	}
	return nil, nil
}

// awaitSnapshot returns the record once it is done, or its work has ended or stalled. It returns nil once it is gone.
func (s *Server) awaitSnapshot(ctx context.Context, asked *model.Snapshot, done func(*model.Snapshot) bool) (snap *model.Snapshot, _ error) {
	ctx, cancel := context.WithTimeout(ctx, workPatience)
	defer cancel()
	state, err := s.store.Follow(ctx, func(state model.State) bool {
		if snap = state.Snapshot(asked.Key); snap == nil || snap.Life != asked.Life {
			snap = nil
			return true
		}
		return snap.Step() == "" || snap.Effort.Stalled || done(snap)
	})
	if err != nil && snap != nil {
		return nil, snapshot.Wait(state, snap)
	}
	return snap, err
}

func (s *Server) awaitErrand(ctx context.Context, errand model.Errand) {
	s.awaitController(ctx, errand.Plugin, func(state model.State) *problem.Problem {
		_, _, why := state.ControllerFor(errand)
		return why
	})
}

// PluginSnapshots lists what the plugin's controllers have, perhaps more than once, and says why
// some could not be asked. It is empty for a plugin that cannot list.
func (s *Server) PluginSnapshots(ctx context.Context, plugin model.PluginID, secrets model.Secrets) (all []model.FoundSnapshot, absent []*problem.Problem, _ error) {
	sites, absent := snapshot.Sites(s.State(), plugin)
	for _, site := range sites {
		if !site.Controller.Info.ListsSnapshots {
			continue
		}
		reply, err := s.inquire(ctx, site, model.StepListSnapshots, model.Inquiry{Secrets: secrets})
		if err != nil {
			return nil, nil, err
		}
		all = append(all, reply.Snapshots...)
	}
	return all, absent, nil
}

// PluginVolumes is PluginSnapshots for volumes. It fails if there is no controller. One that cannot list
// is only absent, since `nomad volume status -verbose` asks every plugin, and fails if one does.
func (s *Server) PluginVolumes(ctx context.Context, plugin model.PluginID) (all []model.FoundVolume, absent []*problem.Problem, _ error) {
	sites, absent := snapshot.Sites(s.State(), plugin)
	if len(sites) == 0 {
		return nil, nil, absent[0]
	}
	for _, site := range sites {
		if !site.Controller.Info.ListsVolumes {
			absent = append(absent, site.Controller.ID.Lacks("list its volumes", "LIST_VOLUMES"))
			continue
		}
		reply, err := s.inquire(ctx, site, model.StepListVolumes, model.Inquiry{})
		if err != nil {
			return nil, nil, err
		}
		all = append(all, reply.Volumes...)
	}
	return all, absent, nil
}

// inquire makes a call that changes nothing, and so needs neither a record nor the leader's loop.
func (s *Server) inquire(ctx context.Context, site snapshot.Site, step model.Step, inquiry model.Inquiry) (model.Reply, error) {
	node, err := s.node(site.Node)
	if err != nil {
		return model.Reply{}, err
	}
	reply, err := node.Controller(ctx, model.Call{Step: step, Plugin: site.Controller.ID, Node: site.Node, Inquiry: inquiry})
	if err != nil {
		return reply, problem.From(err).At("", s.State().NodeName(site.Node), string(step)).Fix("Check the plugin's log and any `-secret` that it needs, and ask again.")
	}
	return reply, nil
}
