package snapshot

import (
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Deletion is a user's wish to delete a snapshot.
type Deletion struct {
	Namespace string
	Plugin    model.PluginID
	// Reference is the plugin's ID or Berth's name, exactly (G7).
	Reference string
	Secrets   model.Secrets
	// Forget drops the record, and leaves whatever the plugin has.
	Forget bool
	// Foreign is what the plugin has said of a snapshot that has no record.
	Foreign *Sighting
	// ID is unique to the request.
	ID  string
	Now time.Time
}

// Sighting is a snapshot that the controllers of a site know. The site is nil if all of them do.
type Sighting struct {
	model.FoundSnapshot
	Site model.Topology
}

// Delete records the intent to delete a snapshot. It returns the record, unless that is gone at once.
func Delete(draft *model.Draft, d Deletion) (*model.Snapshot, *problem.Problem) {
	snap, member := draft.FindSnapshot(d.Plugin, d.Reference)
	switch {
	case snap == nil && d.Foreign != nil && d.Foreign.GroupID != "":
		return nil, problem.New(problem.Invalid, "snapshot %q belongs to group %q, which Berth did not make", d.Reference, d.Foreign.GroupID).
			Fix("Delete the group at the back end.")
	case snap == nil && d.Foreign != nil:
		snap = foreign(d)
	case snap == nil || snap.Namespace != d.Namespace:
		return nil, problem.New(problem.NotFound, "plugin %q has no snapshot whose whole ID or name is %q", d.Plugin, d.Reference)
	case snap.Group && member != nil:
		return nil, problem.New(problem.Invalid, "snapshot %q belongs to a group, which can only be deleted as a whole", d.Reference).
			Fix("Delete %q.", snap.Key.Name)
	}
	if v := draft.Restoring(snap); v != nil {
		return nil, problem.New(problem.Conflict, "snapshot %q is in use: volume %q is being created from it", snap.Key.Name, v.Key.ID).
			Fix("Let that finish, or delete that volume.")
	}
	_, controller, why := draft.ControllerFor(snap.Errand())
	busy := snap.Step() != "" && !snap.Effort.Stalled
	switch {
	case d.Forget && busy && why == nil:
		return nil, problem.New(problem.SnapshotNotReady, "snapshot %q has a call under way, and cannot be forgotten before that has ended or stalled", snap.Key.Name)
	case d.Forget || snap.Failure != nil && snap.Removal == nil:
		draft.Delete(snap)
		return nil, nil
	case why != nil:
		return nil, why.Fix("%s `berth volume snapshot delete -forget` drops Berth's record alone.", why.WayOut)
	case busy && snap.Removal != nil && snap.Removal.ByUser:
		return snap, nil
	}
	if why := capable(controller, snap.Group); why != nil {
		return nil, why
	}
	doomed := *snap
	doomed.Removal = &model.Removal{ByUser: true, Secrets: d.Secrets}
	// A call of the work that this replaces may be in flight.
	doomed.Effort = model.Effort{Request: d.ID, Uncertain: snap.Step() != ""}
	draft.Put(&doomed)
	return &doomed, nil
}

func foreign(d Deletion) *model.Snapshot {
	snap := &model.Snapshot{
		Key: model.SnapshotKey{Plugin: d.Plugin, Name: d.Reference}, Namespace: d.Namespace, Life: d.ID, Asked: d.Now,
		Members: []model.Member{d.Foreign.Member}, Foreign: true, Ready: true,
	}
	if d.Foreign.Site != nil {
		snap.Places, snap.Bound = []model.Topology{d.Foreign.Site}, true
	}
	return snap
}

// Site is one of the controllers that together know all that a plugin has.
type Site struct {
	// Place is nil for a controller that is not bound to its node's topology.
	Place      model.Topology
	Node       model.NodeID
	Controller *model.PluginInstance
}

// Sites returns the controllers to ask for a listing, and says why any others cannot be asked.
func Sites(s model.State, plugin model.PluginID) (sites []Site, absent []*problem.Problem) {
	var places []model.Topology
	for node, instance := range s.Instances(plugin) {
		switch {
		case !instance.Type.Serves(model.ControllerPlugin):
		case instance.Healthy() && !instance.Bound():
			return []Site{{Node: node.ID, Controller: instance}}, nil
		case !instance.Bound():
			absent = append(absent, instance.Problem)
		case !instance.Info.Topology.Within(places...):
			places = append(places, instance.Info.Topology)
		}
	}
	for _, place := range places {
		if node, controller, why := s.ControllerFor(model.Errand{Plugin: plugin, Places: []model.Topology{place}}); why != nil {
			absent = append(absent, why)
		} else {
			sites = append(sites, Site{Place: place, Node: node.ID, Controller: controller})
		}
	}
	if _, _, why := s.Controller(plugin); why != nil && len(absent) == 0 {
		absent = append(absent, why)
	}
	return sites, absent
}
