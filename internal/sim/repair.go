package sim

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/mounts"
)

// killMount lets a machine's mounts of one disk die where they are, as when a FUSE server ends.
func (w *world) killMount() {
	m := w.victim()
	if len(m.journal.mounts) == 0 {
		return
	}
	d := w.backend.disk(pick(w.rand, m.journal.mounts).attachment.Handle)
	m.note("FAULT: the mounts of %s die", d.handle.External)
	d.deadStage[m.host] = d.staged[m.host] != ""
	for _, p := range d.published {
		p.dead = p.dead || p.host == m.host
	}
	w.after(w.upTo(3*time.Second), func() { m.probe(d) })
}

// probe makes the agent's rounds. To save time, it does so only while a mount is dead.
func (m *machine) probe(d *disk) {
	pause := time.Second
	if a := m.agent; a != nil && a.alive() && a.assignment != nil && a.volume(d.handle) != nil {
		pause = a.judge(a.volume(d.handle), d)
	}
	if slices.ContainsFunc(d.published, func(p *publication) bool { return p.host == m.host && p.dead }) {
		m.after(pause, func() { m.probe(d) })
	}
}

func (a *agent) judge(v *volume, d *disk) (pause time.Duration) {
	_, callable := a.want(v)
	round := mounts.Round{Seen: map[model.AllocID]mounts.Seen{}, Futile: !callable}
	for _, p := range d.published {
		if p.host == a.host && p.dead && a.runs(p.alloc) && v.have.Published[p.alloc] != mounts.Dead {
			sight := model.Sight{State: model.MountDead}
			round.Seen[p.alloc] = mounts.Seen{Host: sight, Task: sight}
		}
	}
	verdict := a.decide.judge(&v.vigil, round, a.clock.read())
	for _, id := range verdict.Repair {
		a.note("repairs the mount of %s", id)
		a.reached[repaired]++
		r := a.runner(id)
		v.have.Condemn(id)
		r.condemned, r.notBefore = true, a.clock.read().Add(verdict.Delay)
		a.loop.poke()
	}
	return verdict.Pause
}

// blocked reports whether the request is a stage or a publish, and finds a dead mount at its path.
func (d *disk) blocked(r *request) bool {
	p := d.publication(r.host, r.alloc)
	return r.step == model.StepStage && d.deadStage[r.host] || r.step == model.StepPublish && p != nil && p.dead
}
