package sim

import (
	"flag"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed to simulate")
	seedCount = flag.Uint64("seeds", 0, "how many seeds to simulate, if not the fixed set")
)

func TestTheGuaranteesHold(t *testing.T) {
	count, step := *seedCount, uint64(1)
	switch {
	case count > 0:
		step = 2 // A long run keeps to one kind of seed.
	case testing.Short():
		count = 30
	default:
		count = 300
	}
	var taken atomic.Uint64
	var reached sync.Map
	var report sync.Once
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := taken.Add(1); n <= count && !t.Failed(); n = taken.Add(1) {
				seed := *firstSeed + (n-1)*step
				w := newWorld(seed, realDecisions())
				if err := w.explain(); err != nil {
					report.Do(func() { t.Errorf("%v\nreplay it with: make simulate FIRST=%d SEEDS=1", err, seed) })
				}
				for m := range w.reached {
					reached.Store(m, true)
				}
			}
		})
	}
	workers.Wait()
	if *seedCount > 0 || testing.Short() || t.Failed() {
		return
	}
	for _, m := range []milestone{
		handedOver(model.ByUnmount), handedOver(model.ByReboot), handedOver(model.ByDetach), handedOver(model.ByOperator), handedOver(model.ByLease),
		refusedCopy, sparedNode, graceOver, purgedNode, undoneAttach, restored, adoptedMount,
		grownOnline, grownOffline, grownByNode, extended, modified, processed, groupSnapshot, failedSnapshot, deletedSnapshot, pruned,
		madeEmpty, madeByJob, madeFromSnapshot, cloned, collected, transferred, repaired,
	} {
		_, ok := reached.Load(m)
		assert.True(t, ok, "no seed reaches this: %s", m)
	}
}

// In these histories a controller's node has lost its link when the question is asked.
func TestAWaitForAnUnlinkedControllerHasAWayOut(t *testing.T) {
	for _, seed := range []uint64{573, 1660} {
		assert.NoError(t, Run(seed))
	}
}

func TestAPanicNamesItsSeed(t *testing.T) {
	decide := realDecisions()
	decide.attach = func(*attach.Planner, *model.Draft, func() string) { panic("out of order") }
	assert.ErrorContains(t, newWorld(7, decide).run(), "seed 7 breaks G6: panic: out of order")
}

func traceOf(seed uint64) []string {
	w := newWorld(seed, realDecisions())
	w.tracing = true
	_ = w.run() // A failure is the other test's to report, and replays like any history.
	return w.trace
}

func TestASeedReplaysExactly(t *testing.T) {
	var last []string
	for seed := range uint64(5) {
		trace := traceOf(seed)
		require.Equal(t, trace, traceOf(seed), "seed %d", seed)
		assert.NotEqual(t, last, trace)
		last = trace
	}
}
