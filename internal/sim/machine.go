package sim

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// hostID is a machine's own ID, and the plugin's name for it.
type hostID string

// machine is what outlives a node's agent: its processes, its lease and its journal. Its
// mounts are kept with their disks, in the back end.
type machine struct {
	*world
	// id is the node's, which a copy of the data directory has too.
	id    model.NodeID
	host  hostID
	clock *clock
	boots int
	// agent is nil while none runs.
	agent                       *agent
	partitioned, off, discarded bool
	// admitted is whether the servers ever took it for the node.
	admitted  bool
	processes []*task
	lease     *lease
	journal   journal
}

type journal struct {
	starts uint64
	tasks  []*task
	mounts []*mountRecord
}

// task is the journal's record of an allocation, which has one task here.
type task struct {
	alloc    *model.Alloc
	plugin   bool
	phase    model.Phase
	finished time.Time
	// swept is set if the watchdog killed the last process.
	swept bool
}

// mountRecord is all that may be mounted for one storage.
type mountRecord struct {
	// attachment is as it was when the node first heard of it.
	attachment *model.Attachment
	staged     bool
	targets    []model.AllocID
}

func newMachine(w *world, id model.NodeID, host hostID) *machine {
	return &machine{world: w, id: id, host: host, clock: w.newClock(), lease: &lease{}}
}

func (m *machine) note(format string, args ...any) { m.logf(string(m.host), format, args...) }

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
	m.wake()
}

func (m *machine) wake() {
	if m.agent != nil {
		m.agent.loop.poke()
	}
}

// crash kills the agent. Tasks and the watchdog go on, and so do the calls that the plugin has received.
func (m *machine) crash() {
	if a := m.agent; a != nil && a.link != nil {
		a.link.drop()
	}
	m.agent = nil
}

// powerOff leaves only the journal, and what the controller has attached.
func (m *machine) powerOff() {
	m.sever()
	m.crash()
	for len(m.processes) > 0 {
		m.exit(m.processes[0])
	}
	for _, d := range m.backend.disks {
		d.unmount(m.host)
		delete(d.promised, m.host)
	}
	m.off, m.lease = true, &lease{}
}

func (m *machine) powerOn() {
	if m.off && !m.discarded {
		m.off = false
		m.boots++
		m.startAgent()
	}
}

// sever breaks the agent's link, if it has one, without a word to either end.
func (m *machine) sever() {
	if a := m.agent; a != nil && a.link != nil {
		a.link.sever()
	}
}

func (m *machine) rejoin() {
	if m.partitioned {
		m.note("can reach the servers again")
		m.partitioned = false
		m.wake()
	}
}

func (j *journal) mount(h model.Handle) *mountRecord {
	if i := slices.IndexFunc(j.mounts, func(r *mountRecord) bool { return r.attachment.Handle == h }); i >= 0 {
		return j.mounts[i]
	}
	return nil
}

// put replaces the storage's record. One that holds nothing goes.
func (j *journal) put(record mountRecord) {
	j.mounts = slices.DeleteFunc(j.mounts, func(r *mountRecord) bool { return r.attachment.Handle == record.attachment.Handle })
	if !record.empty() {
		j.mounts = append(j.mounts, &record)
	}
}

func (r mountRecord) empty() bool { return !r.staged && len(r.targets) == 0 }

func (j *journal) clone() journal {
	twin := journal{starts: j.starts, mounts: slices.Clone(j.mounts)}
	for _, t := range j.tasks {
		twin.tasks = append(twin.tasks, new(*t))
	}
	return twin
}
