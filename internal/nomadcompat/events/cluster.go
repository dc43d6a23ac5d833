package events

import (
	"cmp"
	"reflect"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

func pools(t *touched) (events []Event, _ error) {
	for name := range t.pools {
		kind, pool := "NodePoolUpserted", t.after.NodePool(name)
		if pool == nil {
			kind, pool = "NodePoolDeleted", t.before.NodePool(name)
		}
		events = append(events, Event{Type: kind, Key: name, Payload: Payload{NodePool: nomadcompat.NewPoolView(pool)}})
	}
	return events, nil
}

func nodes(t *touched) (events []Event, _ error) {
	for id := range t.nodes {
		view := func(s model.State) *nomadcompat.NodeView {
			if n := s.Node(id); n != nil {
				return nomadcompat.NewNodeView(s, n)
			}
			return nil
		}
		was, now, kind := view(t.before), view(t.after), "NodeRegistration"
		switch {
		case reflect.DeepEqual(was, now):
			continue
		case now == nil:
			kind, now = "NodeDeregistration", was
		case was == nil:
		case was.Drain != now.Drain:
			kind = "NodeDrain"
		case was.SchedulingEligibility != now.SchedulingEligibility:
			kind = "NodeEligibility"
		case was.Status != now.Status:
			kind = "NodeStreamEvent"
		}
		events = append(events, Event{Type: kind, Key: now.ID, FilterKeys: []string{now.Name}, Payload: Payload{Node: now}})
	}
	return events, nil
}

func plugins(t *touched) (events []Event, _ error) {
	if !t.plugins {
		return nil, nil
	}
	views := func(s model.State) map[model.PluginID]*nomadcompat.PluginView {
		all := nomadcompat.NewPluginsView(s)
		for _, p := range all {
			p.Allocations, p.ModifyIndex = nil, uint64(t.after.Index) // Allocations have events of their own.
		}
		return all
	}
	former := views(t.before)
	for id, p := range views(t.after) {
		if !reflect.DeepEqual(former[id], p) {
			events = append(events, Event{Type: "CSIPluginUpdated", Key: p.ID, Payload: Payload{Plugin: p}})
		}
		delete(former, id)
	}
	for _, p := range former {
		events = append(events, Event{Type: "CSIPluginDeregistered", Key: p.ID, Payload: Payload{Plugin: p}})
	}
	return events, nil
}

func volumes(t *touched) (events []Event, _ error) {
	for key := range t.volumes {
		view := func(s model.State) *nomadcompat.VolumeView {
			v := s.Volume(key)
			if v == nil || !v.Exists() {
				return nil
			}
			// Both views get the same plugins, so that a plugin's change is not told once for each volume.
			view := nomadcompat.NewVolumeView(s, v, t.latest()[v.Spec.Plugin])
			view.Allocations = nil
			return view
		}
		was, now, kind := view(t.before), view(t.after), "CSIVolumeUpdated"
		switch {
		case reflect.DeepEqual(was, now):
			continue
		case now == nil:
			kind = "CSIVolumeDeregistered"
		case was == nil || now.State == "ready" && was.ModifyIndex != now.ModifyIndex:
			kind = "CSIVolumeRegistered"
		case !reflect.DeepEqual(was.ReadAllocs, now.ReadAllocs) || !reflect.DeepEqual(was.WriteAllocs, now.WriteAllocs):
			kind = "CSIVolumeClaim"
		}
		v := cmp.Or(now, was)
		events = append(events, Event{
			Type: kind, Key: key.ID, Namespace: key.Namespace, FilterKeys: []string{v.Name, v.PluginID}, Payload: Payload{Volume: v},
		})
	}
	return events, nil
}
