package sim

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// longestPause bounds [world.pause].
const longestPause = 20 * time.Second

// mix is how often each thing happens under one seed. Most seeds leave some faults
// out altogether, which lets the others reach further.
type mix struct {
	// actions holds each of them as many times as its weight.
	actions []func()
	// These are the chances for each message or call.
	delays, lateCalls, lostReplies, errors, refusals, lies float64
}

func (w *world) drawMix() mix {
	rate := func(most float64) float64 { return most * pick(w.rand, []float64{0, 0.2, 1}) }
	m := mix{delays: rate(0.2), lateCalls: rate(0.05), lostReplies: rate(0.05), errors: rate(0.3), refusals: rate(0.03), lies: rate(0.3)}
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
		w.deregisterVolume, w.submitPlugin, w.stopPlugin, w.drainNode, w.crashAgent, w.reboot, w.partition, w.elect, w.stepClock,
	} {
		add(w.rand.IntN(3), action)
	}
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

func (w *world) crashAgent() {
	m := pick(w.rand, w.machines)
	m.note("FAULT: the agent crashes")
	m.crash()
	w.after(w.pause(), m.startAgent)
}

func (w *world) reboot() {
	m := pick(w.rand, w.machines)
	m.note("FAULT: the machine reboots")
	m.powerOff()
	w.after(w.pause(), m.startAgent)
}

func (w *world) partition() {
	m := pick(w.rand, w.machines)
	m.note("FAULT: the network is cut")
	m.partitioned = true
	m.hangUp()
	w.after(3*w.pause(), m.rejoin)
}

func (w *world) stepClock() {
	c, who := w.leader.clock, w.leader.name
	if w.chance(0.7) {
		m := pick(w.rand, w.machines)
		c, who = m.clock, string(m.id)
	}
	by := w.upTo(time.Minute) - 30*time.Second
	w.logf(who, "FAULT: the clock moves by %s", by)
	c.skew += by
}

// heal ends every fault. It restarts the plugins only where G6 makes that the way out,
// since a restart would also hide a retry that was forgotten.
func (w *world) heal() {
	w.logf("world", "heals")
	w.mix = mix{}
	for _, m := range w.machines {
		m.rejoin()
		m.startAgent()
	}
	w.pass(longestPause + 2*time.Second)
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
