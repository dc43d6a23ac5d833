package place

import (
	"cmp"
	"slices"

	"github.com/berth-project/berth/internal/model"
)

// fleet keeps the nodes in the order of their load, so that a placement need look only at the
// first that fits. It counts a node again when it is next asked after a change. With the zero
// value, that is all of them.
type fleet struct {
	members map[model.NodeID]*member
	ranked  []*member
	// stale are the nodes to count again, and reported the allocations whose nodes are.
	stale    map[model.NodeID]bool
	reported map[model.AllocID]bool
}

// member is a node, and what its live allocations take.
type member struct {
	node *model.Node
	used model.Resources
}

func (m *member) load() float64 {
	return float64(m.used.MemoryMiB) / float64(max(m.node.Capacity.MemoryMiB, 1))
}

func lighter(x, y *member) int {
	return cmp.Or(cmp.Compare(x.load(), y.load()), cmp.Compare(x.node.ID, y.node.ID))
}

func (f *fleet) notice(t model.Touch) {
	if f.members == nil {
		return
	}
	for _, r := range t.Records {
		switch r := r.(type) {
		case *model.Node:
			f.recount(r.ID)
		case *model.Alloc:
			f.recount(r.Node)
		case *model.AllocStatus:
			f.reported[r.ID] = true
		}
	}
	// While nothing is placed nobody asks, and these must not pile up.
	if len(f.stale)+len(f.reported) > 100*(len(f.members)+1) {
		*f = fleet{}
	}
}

func (f *fleet) recount(id model.NodeID) {
	if f.members != nil {
		f.stale[id] = true
	}
}

// byLoad lists the nodes, the lightest first. The list is valid until the next change.
func (f *fleet) byLoad(s model.State) []*member {
	f.refresh(s)
	return f.ranked
}

func (f *fleet) usage(s model.State, id model.NodeID) model.Resources {
	f.refresh(s)
	return f.members[id].used
}

func (f *fleet) refresh(s model.State) {
	if f.members == nil {
		*f = fleet{members: map[model.NodeID]*member{}, stale: map[model.NodeID]bool{}, reported: map[model.AllocID]bool{}}
		for n := range s.Nodes() {
			f.stale[n.ID] = true
		}
	}
	for id := range f.reported {
		if a := s.Alloc(id); a != nil {
			f.stale[a.Node] = true
		}
		delete(f.reported, id)
	}
	for id := range f.stale {
		f.count(s, id)
		delete(f.stale, id)
	}
}

func (f *fleet) count(s model.State, id model.NodeID) {
	if was := f.members[id]; was != nil {
		i, _ := slices.BinarySearchFunc(f.ranked, was, lighter)
		f.ranked = slices.Delete(f.ranked, i, i+1)
		delete(f.members, id)
	}
	m := &member{node: s.Node(id)}
	if m.node == nil {
		return
	}
	for a := range s.NodeAllocs(id) {
		if s.Live(a) {
			m.used = m.used.Add(a.Resources)
		}
	}
	i, _ := slices.BinarySearchFunc(f.ranked, m, lighter)
	f.members[id], f.ranked = m, slices.Insert(f.ranked, i, m)
}
