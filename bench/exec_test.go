//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

func TestExec(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	a := rig.Start(t)
	a.Plugin(strict.Settings{})
	fmt.Printf("FIGURE %-52s %d MiB\n", "idle agent with one plugin", memory(t, "berth")/1024)

	var first, next []time.Duration
	for i := range rounds {
		job := rig.Job{ID: fmt.Sprint("job", i), Volume: fmt.Sprint("volume", i)}
		a.Create(rig.Volume{ID: job.Volume})
		first = append(first, submit(t, a, job))
		job.Script = "exec sleep 1000"
		next = append(next, submit(t, a, job))
		a.Berth("job", "stop", "-purge", job.ID)
	}
	report("exec: submit to running, one volume", first, "(aim: 100 ms)")
	report("exec: new version to running, same volume", next, "(aim: 250 ms)")
	reportMemory(t, a, "exec: memory per task", rig.Job{})
}
