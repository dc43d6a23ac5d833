// Package sim runs Berth's real decision functions in a simulated cluster, under
// faults, and checks the guarantees against a simulated back end.
//
// The loops around the decisions imitate those of the server and node packages. All
// of it runs on one goroutine, in virtual time, and draws on one source of randomness,
// so a seed replays exactly. For that, no event may depend on the order of a map.
package sim

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/presence"
)

// guarantee is a section of docs/guarantees.md.
type guarantee string

const (
	noPhantoms       guarantee = "G1"
	oneWriter        guarantee = "G2"
	rightOrder       guarantee = "G5"
	nothingSticks    guarantee = "G6"
	nothingDestroyed guarantee = "G7"
	explained        guarantee = "G10"
	// leftAlone is the part of G2 that says when nothing is taken by force.
	leftAlone guarantee = "G2's grace"
)

// Failure is a breach of a guarantee, with the events that led to it.
type Failure struct {
	seed      uint64
	guarantee guarantee
	message   string
	trace     []string
}

func (f *Failure) Error() string {
	return fmt.Sprintf("%s\nseed %d breaks %s: %s", strings.Join(f.trace, "\n"), f.seed, f.guarantee, f.message)
}

// Run simulates the history that the seed stands for. It returns a [*Failure] or nil.
func Run(seed uint64) error { return newWorld(seed, realDecisions()).explain() }

// explain runs the world. A trace is costly, so only the replay of a failure keeps one.
func (w *world) explain() error {
	if w.run() == nil {
		return nil
	}
	replay := newWorld(w.seed, w.decide)
	replay.tracing = true
	return replay.run()
}

// world is everything in one simulation.
type world struct {
	timeline
	seed   uint64
	decide decisions
	mix    mix
	// period is how long a node may be silent.
	period time.Duration

	store    *store
	leader   *leader
	machines []*machine
	backend  *backend
	wishes   wishes

	// left is when each node that is still away said that it stops cleanly.
	left map[model.NodeID]time.Duration
	// crowded is whether most nodes are silent, as they have been since crowdedSince.
	crowded      bool
	crowdedSince time.Duration
	// taken holds the attachments that were ever taken by force.
	taken map[model.AttachmentID]bool
	// moved holds the machines that a node has left for another.
	moved map[hostID]bool
	// snapshot is the state that is going to be restored.
	snapshot   *model.State
	restoredAt time.Duration
	reached    map[milestone]int
	// runs holds those that schedules have made.
	runs map[run]bool

	ids int
	// unchecked is set by whatever changes the store, the back end, a journal or a process.
	unchecked bool
	failure   *Failure
	tracing   bool
	trace     []string
}

func newWorld(seed uint64, decide decisions) *world {
	w := &world{
		timeline: timeline{rand: rand.New(rand.NewPCG(seed, 0))}, seed: seed, decide: decide, wishes: newWishes(),
		left: map[model.NodeID]time.Duration{}, taken: map[model.AttachmentID]bool{}, moved: map[hostID]bool{},
		reached: map[milestone]int{}, runs: map[run]bool{},
	}
	w.period = pick(w.rand, []time.Duration{3 * time.Second, presence.DefaultPeriod})
	w.mix = w.drawMix()
	w.store = &store{world: w, state: model.NewState()}
	w.backend = newBackend(w)
	for i := range 2 + w.rand.IntN(3) {
		name := fmt.Sprint("n", i+1)
		w.machines = append(w.machines, newMachine(w, model.NodeID(name), hostID(name)))
	}
	return w
}

// run lets users and faults loose, then heals everything and demands convergence. A
// decision that panics on a stored state would do so under every leader, which breaks G6.
func (w *world) run() (failure *Failure) {
	const actions = 40
	defer func() {
		if cause := recover(); cause != nil {
			w.fail(nothingSticks, "panic: %v\n%s", cause, debug.Stack())
			failure = w.failure
		}
	}()
	w.logf("world", "%d nodes, down after %s; the plugin's detach cuts access: %t, its fencing is %q, and it says %+v",
		len(w.machines), w.period, w.backend.cuts, w.backend.fencing, w.backend.info)
	w.elect()
	for _, m := range w.machines {
		m.startAgent()
	}
	w.submitPlugin()
	w.pass(time.Second)
	w.settleIn()
	for range actions {
		w.act()
		w.pass(w.pause())
		w.checkExplained()
	}
	w.heal()
	w.converge("what can run does not", w.idle)
	w.purgeAll()
	w.converge("all jobs are purged, but something is left", w.leftover)
	return w.failure
}

// pass lets the time go by, and checks the guarantees after each event.
func (w *world) pass(d time.Duration) {
	const mostEvents = 200_000
	until := w.now + d
	for events := 0; w.failure == nil && w.step(until); events++ {
		if events > mostEvents {
			w.fail(nothingSticks, "the loops never come to rest")
		}
		if w.unchecked {
			w.unchecked = false
			w.check()
		}
	}
}

// fail ends the simulation. The first failure counts.
func (w *world) fail(g guarantee, format string, args ...any) {
	if w.failure == nil {
		w.failure = &Failure{seed: w.seed, guarantee: g, message: fmt.Sprintf(format, args...), trace: w.trace}
	}
}

func (w *world) logf(who, format string, args ...any) {
	if w.tracing && w.failure == nil {
		w.trace = append(w.trace, fmt.Sprintf("%9.4f %-7s %s", w.now.Seconds(), who, fmt.Sprintf(format, args...)))
	}
}

// newID returns IDs whose order says nothing of their age, as with UUIDs.
func (w *world) newID() string {
	w.ids++
	return fmt.Sprintf("%c%d", 'a'+w.rand.IntN(26), w.ids)
}
