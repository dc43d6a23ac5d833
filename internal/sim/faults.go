package sim

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

const (
	// longestPause bounds [world.pause].
	longestPause = 20 * time.Second
	ambushDelay  = 5 * time.Millisecond
)

// mix is how often each thing happens under one seed. Most seeds leave some faults
// out altogether, which lets the others reach further.
type mix struct {
	// actions holds each of them as many times as its weight.
	actions []func()
	// These are the chances for each message or call.
	delays, lateCalls, lostReplies, errors, refusals, lies, lateAttaches, ambushes float64
	// leases is the chance for each volume.
	leases float64
}

func (w *world) drawMix() mix {
	rate := func(most float64) float64 { return most * pick(w.rand, []float64{0, 0.2, 1}) }
	m := mix{delays: rate(0.2), lateCalls: rate(0.05), lostReplies: rate(0.05), errors: rate(0.3), refusals: rate(0.03), lies: rate(0.3)}
	m.lateAttaches, m.ambushes, m.leases = rate(0.4), rate(0.15), pick(w.rand, []float64{0, 0.5, 1})
	add := func(weight int, action func()) {
		m.actions = append(m.actions, slices.Repeat([]func(){action}, weight)...)
	}
	add(8, w.submitJob)
	add(3, w.stopJob)
	add(5, w.createVolume)
	for _, action := range []func(){w.registerVolume, w.deleteVolume, w.race, w.failTask} {
		add(w.rand.IntN(5), action)
	}
	for _, action := range []func(){
		w.deregisterVolume, w.submitPlugin, w.stopPlugin, w.drainNode, w.stepClock, w.stallStore, w.depose,
		w.crashAgent, w.stopAgent, w.cutPower, w.partition, w.purgeNode,
	} {
		add(pick(w.rand, []int{0, 0, 1, 2}), action)
	}
	if w.wholeLife() {
		for _, action := range []func(){
			w.growVolume, w.modifyVolume, w.takeSnapshot, w.deleteSnapshot, w.copyVolume, w.submitMaker,
		} {
			add(pick(w.rand, []int{0, 3, 8}), action)
		}
		for _, action := range []func(){w.protectVolume, w.scheduleSnapshots, w.transfer, w.killMount} {
			add(pick(w.rand, []int{0, 0, 3}), action)
		}
	}
	// A restore does not meet a copy, since it would name as the node whichever was so then.
	add(w.rand.IntN(4), pick(w.rand, []func(){w.cloneNode, w.backUp, w.partition}))
	return m
}

func (w *world) act() { pick(w.rand, w.mix.actions)() }

// latency is how long one message or transaction takes.
func (w *world) latency() time.Duration {
	if w.chance(w.mix.delays) {
		return w.upTo(time.Second)
	}
	return w.upTo(5 * time.Millisecond)
}

// pause is as likely to end in the middle of some work as long after it.
func (w *world) pause() time.Duration {
	return w.upTo(pick(w.rand, []time.Duration{5 * time.Millisecond, 50 * time.Millisecond, time.Second, longestPause}))
}

// failTask kills any process, which may be a plugin's.
func (w *world) failTask() {
	if m := pick(w.rand, w.machines); len(m.processes) > 0 {
		m.note("FAULT: a task dies")
		m.exit(pick(w.rand, m.processes))
	}
}

// absence is how long a node stays away: often for longer than its period and its lease.
func (w *world) absence() time.Duration {
	if w.chance(0.5) {
		return w.pause()
	}
	return w.upTo(time.Minute)
}

// victim prefers a machine that has something mounted.
func (w *world) victim() *machine {
	if m := pick(w.rand, w.machines); len(m.journal.mounts) > 0 {
		return m
	}
	return pick(w.rand, w.machines)
}

func (w *world) crashAgent() {
	m := w.victim()
	m.note("FAULT: the agent crashes")
	m.crash()
	w.after(w.absence(), m.startAgent)
}

// stopAgent stops an agent cleanly. Now and then all wait until about the end of its grace.
func (w *world) stopAgent() {
	m := w.victim()
	if m.agent == nil || m.agent.leaving {
		return
	}
	m.note("the agent is stopped")
	m.agent.leave()
	if w.chance(0.15) {
		w.pass(model.LeaveGrace - w.upTo(10*time.Second))
	}
	w.after(w.absence(), m.startAgent)
}

// cutPower turns a machine off for a while. An operator may notice, and say so.
func (w *world) cutPower() {
	m := w.victim()
	m.note("FAULT: the power fails")
	m.powerOff()
	away := w.absence()
	if w.chance(0.5) {
		w.after(w.upTo(away), func() { w.fenceNode(m.id) })
	}
	w.after(away, m.powerOn)
}

// partition cuts one machine off from the servers, or several at once. They still reach the storage.
func (w *world) partition() {
	victim, others := w.victim(), pick(w.rand, []float64{0, 0, 0, 0.7})
	for _, m := range w.machines {
		if m == victim || w.chance(others) {
			m.note("FAULT: the network is cut")
			m.partitioned = true
			m.sever()
			w.after(w.absence(), m.rejoin)
		}
	}
}

// depose ends the term. The leader may take long to notice, and the next to be elected.
// Meanwhile some nodes may stay with it, and others not.
func (w *world) depose() {
	if l := w.leader; l.reigns() {
		w.logf(l.name, "FAULT: is deposed")
		w.store.term++
		for _, k := range l.links {
			if w.chance(0.5) {
				k.sever()
			}
		}
		w.after(pick(w.rand, []time.Duration{w.pause(), w.upTo(2 * longestPause)}), l.resign)
		w.after(w.pause(), w.elect)
	}
}

// ambush may have a fault strike just as a plugin takes on a call, which chance alone seldom arranges.
func (w *world) ambush() {
	if w.chance(w.mix.ambushes) {
		w.after(w.upTo(ambushDelay), pick(w.rand, []func(){w.depose, w.depose, w.partition, w.cutPower, w.crashAgent}))
	}
}

func (w *world) stallStore() {
	w.logf("store", "FAULT: stalls")
	w.store.stalled = max(w.store.stalled, w.now+w.pause()/2)
}

func (w *world) stepClock() {
	c, who := w.leader.clock, w.leader.name
	if w.chance(0.7) {
		m := pick(w.rand, w.machines)
		c, who = m.clock, string(m.host)
	}
	by := w.upTo(time.Minute) - 30*time.Second
	w.logf(who, "FAULT: the clock moves by %s", by)
	c.skew += by
}

// heal ends every fault. It restarts the plugins only where G6 makes that the way out,
// since a restart would also hide a retry that was forgotten.
func (w *world) heal() {
	w.logf("world", "heals")
	w.mix, w.snapshot = mix{}, nil
	w.pass(ambushDelay)
	for _, m := range w.machines {
		m.rejoin()
		m.powerOn()
		m.startAgent()
	}
	w.pass(longestPause + 2*time.Second)
	for _, m := range w.machines {
		m.startAgent()
	}
	if job := w.store.state.Job(jobKey(pluginJob)); job == nil || job.Stopped {
		w.submitPlugin()
	}
	for _, m := range w.machines {
		if w.store.state.Order(m.id).Ineligible {
			w.order("reopen", model.NodeOrder{Node: m.id})
		}
		for _, t := range slices.Clone(m.processes) {
			if t.plugin && w.backend.refused {
				m.exit(t)
			}
		}
	}
}
