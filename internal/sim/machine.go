package sim

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// machine is what outlives a node's agent: its processes and its journal. Its mounts
// are kept with their disks, in the back end.
type machine struct {
	*world
	id    model.NodeID
	clock *clock
	// agent is nil while none runs.
	agent       *agent
	partitioned bool
	processes   []*task
	journal     journal
}

type journal struct {
	tasks  []*task
	mounts []*mountRecord
}

// task is the journal's record of an allocation, which has one task here.
type task struct {
	alloc    *model.Alloc
	plugin   bool
	phase    model.Phase
	finished time.Time
}

// mountRecord is all that may be mounted for one storage.
type mountRecord struct {
	handle     model.Handle
	attachment model.AttachmentID
	staged     bool
	targets    []model.AllocID
}

func newMachine(w *world, id model.NodeID) *machine {
	return &machine{world: w, id: id, clock: w.newClock()}
}

func (m *machine) note(format string, args ...any) { m.logf(string(m.id), format, args...) }

func (m *machine) runs(id model.AllocID) bool {
	return slices.ContainsFunc(m.processes, func(t *task) bool { return t.alloc.ID == id })
}

func (m *machine) runsPlugin() bool {
	return slices.ContainsFunc(m.processes, func(t *task) bool { return t.plugin })
}

func (m *machine) spawn(t *task) {
	m.note("starts %s", t.alloc.ID)
	m.processes, m.unchecked = append(m.processes, t), true
}

// exit ends the task's process, if it has one.
func (m *machine) exit(t *task) {
	i := slices.Index(m.processes, t)
	if i < 0 {
		return
	}
	m.note("process of %s ends", t.alloc.ID)
	m.processes = slices.Delete(m.processes, i, i+1)
	if t.plugin {
		m.backend.pluginDied(m)
	}
	if m.agent != nil {
		m.agent.loop.poke()
	}
}

// crash kills the agent. Tasks go on, and so do the calls that the plugin has received.
func (m *machine) crash() {
	m.hangUp()
	m.agent = nil
}

// powerOff leaves only the journal, and what the controller has attached.
func (m *machine) powerOff() {
	m.crash()
	for len(m.processes) > 0 {
		m.exit(m.processes[0])
	}
	m.backend.unmountAll(m)
}

// hangUp breaks the agent's link, if it has one.
func (m *machine) hangUp() {
	if a := m.agent; a != nil && a.link != nil {
		a.link.cut()
		a.link = nil
		a.loop.poke()
	}
}

func (m *machine) rejoin() {
	if m.partitioned {
		m.note("can reach the servers again")
	}
	if m.partitioned = false; m.agent != nil {
		m.agent.loop.poke()
	}
}

func (j *journal) mount(h model.Handle) *mountRecord {
	if i := slices.IndexFunc(j.mounts, func(r *mountRecord) bool { return r.handle == h }); i >= 0 {
		return j.mounts[i]
	}
	return &mountRecord{handle: h}
}

// put replaces the storage's record. One that holds nothing goes.
func (j *journal) put(record mountRecord) {
	j.mounts = slices.DeleteFunc(j.mounts, func(r *mountRecord) bool { return r.handle == record.handle })
	if record.staged || len(record.targets) > 0 {
		j.mounts = append(j.mounts, &record)
	}
}
