package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// agent imitates one run of a node's agent. A crash loses all of it.
type agent struct {
	*machine
	loop loop
	home model.Home
	link *link
	// redial is when it may next say hello.
	redial time.Duration
	// leaving is set once it does nothing but say goodbye.
	leaving  bool
	revivals int
	// assignment is nil until the first arrives. Until then nothing is started or undone.
	assignment *wire.Assignment
	runners    []*runner
	volumes    []*volume
	// requests wait for their storage's turn, or have it.
	requests []*request
}

// runner takes one allocation from its assignment to its release.
type runner struct {
	*task
	// leased is whether a process may be using the volumes.
	leased                            bool
	stop, killed, released, dismissed bool
	// condemned is set while its process is being ended for a repair.
	condemned bool
	// since is when the process was last seen to start or end.
	since, notBefore time.Time
}

func (m *machine) startAgent() {
	if m.agent != nil || m.off {
		return
	}
	m.note("agent starts")
	m.journal.starts++
	m.resumeLease()
	a := &agent{machine: m, home: model.Home{Machine: string(m.host), Boot: fmt.Sprint(m.host, "/", m.boots), Start: m.journal.starts}}
	a.loop = loop{clock: m.clock, body: a.round}
	for _, t := range m.journal.tasks {
		a.runners = append(a.runners, &runner{task: t, leased: true, since: m.clock.read()})
	}
	for _, record := range m.journal.mounts {
		a.volumes = append(a.volumes, recoverVolume(*record))
	}
	m.agent = a
	a.loop.poke()
}

func (a *agent) alive() bool { return a.agent == a && !a.leaving }

func (a *agent) round() {
	if !a.alive() {
		return
	}
	var wake time.Time
	for _, r := range slices.Clone(a.runners) {
		wake = model.Earliest(wake, a.advance(r))
	}
	if a.assignment != nil {
		for _, v := range slices.Clone(a.volumes) {
			wake = model.Earliest(wake, a.work(v))
		}
	}
	a.dispatch()
	if a.link == nil && !a.partitioned && !a.leader.over && a.now >= a.redial {
		a.dial()
	}
	if a.link != nil {
		a.link.report()
	}
	a.loop.rest(wake)
}

func (a *agent) reconcile(assignment wire.Assignment) {
	a.assignment = &assignment
	for _, assigned := range assignment.Allocs {
		r := a.runner(assigned.Alloc.ID)
		if r == nil {
			r = &runner{task: &task{alloc: assigned.Alloc, plugin: assigned.Alloc.Job.ID == pluginJob, phase: model.Pending}}
			a.runners, a.journal.tasks = append(a.runners, r), append(a.journal.tasks, r.task)
		}
		r.stop = r.stop || assigned.Alloc.Stop || assigned.Alloc.Lost
	}
	for _, r := range a.runners {
		if !slices.ContainsFunc(assignment.Allocs, func(as wire.AssignedAlloc) bool { return as.Alloc.ID == r.alloc.ID }) {
			r.stop, r.dismissed = true, true
		}
	}
	for _, assigned := range assignment.Attachments {
		if at := assigned.Attachment; a.volume(at.Handle) == nil {
			a.volumes = append(a.volumes, recoverVolume(mountRecord{attachment: at}))
		}
	}
	a.loop.poke()
}

func (a *agent) runner(id model.AllocID) *runner {
	if i := slices.IndexFunc(a.runners, func(r *runner) bool { return r.alloc.ID == id }); i >= 0 {
		return a.runners[i]
	}
	return nil
}

// advance takes the allocation one step on, and says when a restart falls due.
func (a *agent) advance(r *runner) (wake time.Time) {
	switch previous := a.runner(r.alloc.Previous); {
	case a.runs(r.alloc.ID):
		if (r.stop || r.condemned) && !r.killed {
			r.killed = true
			a.after(a.pause(), func() { a.exit(r.task) })
		}
	case r.leased:
		r.leased = false
		a.settle(r)
		r.killed, r.condemned = false, false
	case r.phase.Final():
		a.release(r)
	case a.assignment == nil, previous != nil && previous.stop && !previous.phase.Final():
	case r.stop:
		a.enter(r, model.Complete)
	case a.clock.read().Before(r.notBefore):
		return r.notBefore
	case a.acquire(r.alloc):
		r.leased, r.swept = true, false
		a.spawn(r.task)
		a.enter(r, model.Running)
	}
	return time.Time{}
}

// settle decides what follows the end of a process. A plugin is restarted for ever.
func (a *agent) settle(r *runner) {
	switch {
	case r.phase != model.Running:
		a.loop.poke()
	case r.stop:
		a.enter(r, model.Complete)
	case r.condemned:
		a.enter(r, model.Pending)
	case r.plugin || r.swept || a.chance(0.5):
		r.notBefore = a.clock.read().Add(a.pause())
		a.enter(r, model.Pending)
	default:
		a.enter(r, model.Failed)
	}
}

func (a *agent) enter(r *runner, phase model.Phase) {
	if r.phase, r.since = phase, a.clock.read(); phase.Final() {
		r.finished = r.since
	}
	a.loop.poke()
}

func (a *agent) release(r *runner) {
	r.released = !slices.ContainsFunc(a.volumes, func(v *volume) bool { return v.publishes(r.alloc.ID) })
	if r.released && r.dismissed {
		a.runners = slices.DeleteFunc(a.runners, func(other *runner) bool { return other == r })
		a.journal.tasks = slices.DeleteFunc(a.journal.tasks, func(t *task) bool { return t == r.task })
	}
}

func (r *runner) status() *model.AllocStatus {
	return &model.AllocStatus{
		ID: r.alloc.ID, Phase: r.phase, Released: r.released, Tasks: map[string]model.TaskStatus{taskName: {Finished: r.finished}},
	}
}

func (a *agent) describe() *model.Node {
	return &model.Node{
		ID: a.id, Name: string(a.id), Home: a.home, Datacenter: "dc1", Capacity: model.Resources{CPUMHz: 1000, MemoryMiB: 1000},
		Drivers: map[model.DriverName]model.DriverInfo{driverName: {Healthy: true}}, Plugins: a.plugins(),
	}
}

func (a *agent) plugins() (all []model.PluginInstance) {
	for _, r := range a.runners {
		if !r.plugin || r.phase.Final() {
			continue
		}
		instance := model.PluginInstance{ID: pluginID, Type: model.MonolithPlugin, Alloc: r.alloc.ID, Since: r.since, Info: a.backend.info}
		instance.Info.CSINode, instance.Fencing = string(a.host), a.backend.fencing
		if r.phase != model.Running {
			instance.Problem = problem.New(problem.PluginMissing, "the plugin is not running")
		}
		all = append(all, instance)
	}
	return all
}
