//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

const (
	// breather comes before each timed start, so that none meets the tail of the last.
	breather = 300 * time.Millisecond
	// settling is how long an agent is left alone before its memory or its idleness is taken.
	settling = 2 * time.Second
	idleness = 10 * time.Second
	// startsPerTrial jobs are submitted, and then updated, one after the other.
	startsPerTrial = 5
	manyVolumes    = 1000
)

// TestSideBySide has Berth and, if there is one on PATH, Nomad do the same work through the same
// HTTP calls. Choose parts as in -run SideBySide/exec/start. The longer a part takes, the fewer its trials.
func TestSideBySide(t *testing.T) {
	compare(t, []part{
		agentPart(),
		startPart(model.Exec, 2, aim{times: 5, ofFloor: 2}, aim{times: 10}),
		burstPart(model.Exec, 50, 3, aim{times: 4}, aim{times: 10}),
		startPart(model.Docker, 1, aim{times: 1}, aim{times: 1}),
		burstPart(model.Docker, 50, 1, aim{times: 1}, aim{times: 1}),
		burstPart(model.Docker, 200, 1, aim{times: 1}, aim{times: 1}),
	})
}

// pluginHealthy gets a sample from every trial, since each begins with it.
var pluginHealthy = row{"plugin submit to healthy", milliseconds, aim{times: 20}}

// agentPart is what needs no task but the plugin.
func agentPart() part {
	resident := row{"idle agent, resident memory", mebibytes, aim{times: 1}}
	busy := row{"idle agent, share of a core", percent, aim{under: 1}}
	creates := row{fmt.Sprint(manyVolumes, " volumes, created one by one"), milliseconds, aim{times: 1}}
	return part{
		driver: model.Exec, name: "agent", trials: 2, rows: []row{pluginHealthy, resident, busy, creates},
		agent: func(a *agent, note noter) {
			time.Sleep(settling)
			before, began := cpuTime(a.t, []int{a.pid}), time.Now()
			time.Sleep(idleness)
			note(busy, 100*float64(cpuTime(a.t, []int{a.pid})-before)/float64(time.Since(began)))
			note(resident, mapped(a.t, fmt.Sprint("/proc/", a.pid), "Rss"))

			note.time(creates, timeOf(func() { oneByOne(manyVolumes, a.create) }))
		},
		floor: func(f *floor, note noter) {
			note.time(creates, timeOf(func() { oneByOne(manyVolumes, f.create) }))
		},
	}
}

// startPart is one job at a time, each on a volume of its own.
func startPart(driver model.DriverName, trials int, firstAim, nextAim aim) part {
	first := row{"submit to running, one volume", milliseconds, firstAim}
	next := row{"new version to running, same volume", milliseconds, nextAim}
	return part{
		driver: driver, name: "start", trials: trials, rows: []row{first, next},
		agent: func(a *agent, note noter) {
			// The first job warms every cache, and is not counted.
			oneByOne(1+startsPerTrial, a.provide)
			a.awaitRunning(a.submit(a.job(0, 0)))
			for version, r := range []row{first, next} {
				for i := range startsPerTrial {
					job := a.job(1+i, version)
					time.Sleep(breather)
					note.time(r, timeOf(func() { a.awaitRunning(a.submit(job)) }))
				}
			}
			a.requireSound(1 + startsPerTrial)
		},
		floor: func(f *floor, note noter) {
			oneByOne(1+startsPerTrial, f.create)
			require.NoError(f.t, f.ready(0)())
			for i := range startsPerTrial {
				start := f.ready(1 + i)
				time.Sleep(breather)
				note.time(first, timeOf(func() { require.NoError(f.t, start()) }))
			}
		},
	}
}

// burstPart submits the jobs as fast as they are accepted.
func burstPart(driver model.DriverName, count, trials int, timeAim, memoryAim aim) part {
	all := row{fmt.Sprint(count, " jobs, a volume each, all running"), milliseconds, timeAim}
	each := row{fmt.Sprint("memory per task, at ", count), mebibytes, memoryAim}
	return part{
		driver: driver, name: fmt.Sprint(count, "jobs"), trials: trials, rows: []row{all, each},
		agent: func(a *agent, note noter) {
			oneByOne(count, a.provide)
			jobs, submitted := make([]*api.Job, count), make([]submission, count)
			oneByOne(count, func(i int) { jobs[i] = a.job(i, 0) })
			time.Sleep(settling)
			before := memory(a.t, a.pid)
			note.time(all, timeOf(func() {
				oneByOne(count, func(i int) { submitted[i] = a.submit(jobs[i]) })
				oneByOne(count, func(i int) { a.awaitRunning(submitted[i]) })
			}))
			time.Sleep(settling)
			note(each, (memory(a.t, a.pid)-before)/float64(count))
			a.requireSound(count)
		},
		floor: func(f *floor, note noter) {
			oneByOne(count, f.create)
			starts := make([]func() error, count)
			oneByOne(count, func(i int) { starts[i] = f.ready(i) })
			note.time(all, timeOf(func() { f.together(starts) }))
		},
	}
}

func oneByOne(count int, work func(int)) {
	for i := range count {
		work(i)
	}
}

func timeOf(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}
