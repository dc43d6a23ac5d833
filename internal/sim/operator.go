package sim

import (
	"fmt"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/presence"
	"github.com/berth-project/berth/internal/problem"
)

// onNode stores an operator's request about a node that the servers know.
func (w *world) onNode(verb string, id model.NodeID, decide func(*model.Draft, *model.Node) *problem.Problem) {
	w.ask(fmt.Sprint(verb, " ", id), func(draft *model.Draft) *problem.Problem {
		n := draft.Node(id)
		if n == nil {
			return problem.New(problem.NotFound, "there is no such node")
		}
		return decide(draft, n)
	}, nil)
}

// fenceNode is honest: it speaks only of a node that no running machine claims to be.
func (w *world) fenceNode(id model.NodeID) {
	w.onNode("fence", id, func(draft *model.Draft, n *model.Node) *problem.Problem {
		if slices.ContainsFunc(w.machines, func(m *machine) bool { return m.id == id && !m.off }) {
			return problem.New(problem.Conflict, "its machine is on")
		}
		presence.Fence(draft, n, w.leader.clock.read())
		return nil
	})
}

// purgeNode tries an absent node, whose machine may well be running.
func (w *world) purgeNode() {
	if absent := slices.Collect(w.store.state.Absences()); len(absent) > 0 {
		w.onNode("purge", pick(w.rand, absent).Node, presence.Purge)
	}
}

// cloneNode starts an agent on a new machine, with a copy of another's data directory.
//
// A limit of G2: the new machine has an ID of its own. A copy of a whole machine, ID and
// all, that arrives while the original is silent looks just like a reboot.
func (w *world) cloneNode() {
	original := pick(w.rand, w.machines)
	if w.twin(original) != nil {
		return
	}
	m := newMachine(w, original.id, hostID(fmt.Sprint(original.id, "-", w.newID())))
	m.note("FAULT: gets a copy of the data directory of %s", original.host)
	m.journal = original.journal.clone()
	m.off = true
	w.machines = append(w.machines, m)
	if w.chance(0.3) {
		original.note("is turned off, so that the node may move")
		original.powerOff()
		w.fenceNode(m.id)
	}
	w.after(w.pause(), m.powerOn)
}

func (w *world) twin(m *machine) *machine {
	if i := slices.IndexFunc(w.machines, func(other *machine) bool { return other != m && other.id == m.id }); i >= 0 {
		return w.machines[i]
	}
	return nil
}

// discard turns a machine that was refused as a copy off for good, if it has a twin.
func (w *world) discard(m *machine) {
	if w.twin(m) == nil || m.discarded {
		return
	}
	w.reached[refusedCopy]++
	m.note("is discarded")
	m.powerOff()
	m.discarded = true
	w.machines = slices.DeleteFunc(slices.Clone(w.machines), func(other *machine) bool { return other == m })
}

// backUp saves the state, and restores it some time later.
//
// A limit of G2: a restore waits only for the nodes that the snapshot knows, so a snapshot
// here knows them all.
func (w *world) backUp() {
	state := w.store.state
	if w.snapshot != nil || slices.ContainsFunc(w.machines, func(m *machine) bool { return state.Node(m.id) == nil }) {
		return
	}
	w.logf("user", "saves a snapshot")
	w.snapshot = &state
	w.after(w.absence()+w.absence(), func() {
		if w.snapshot != nil {
			w.restore(state)
			w.snapshot = nil
		}
	})
}

// restore replaces the state and ends the term. What was done since the snapshot is
// forgotten, so the checks hold Berth only to what a node can tell it.
func (w *world) restore(snapshot model.State) {
	w.logf("user", "FAULT: restores the snapshot")
	w.reached[restored]++
	w.depose()
	w.store.replace(snapshot)
	w.restoredAt = w.now
	clear(w.left)
	for _, d := range w.backend.disks {
		w.wishes.unwatched[d.handle] = w.now
		for host := range d.attached {
			d.unknown[host] |= forgotten
		}
	}
}

// noteAdmission follows a stored hello. Berth knows again of all that the node has mounted.
func (w *world) noteAdmission(m *machine, mounted []model.Mounted) {
	delete(w.left, m.id)
	m.admitted = true
	if twin := w.twin(m); twin != nil && twin.admitted {
		w.moved[twin.host] = true
	}
	for _, one := range mounted {
		switch d := w.backend.disk(one.Handle); {
		case d.unknown[m.host] != forgotten:
		case w.store.state.Recovery() == nil:
			d.unknown[m.host] = overdue
		default:
			delete(d.unknown, m.host)
		}
	}
}
