//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

func TestRepair(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.NewPlugin(strict.JuiceFS())
	plugin := p.Job(model.Exec, strict.Monolith)
	plugin.InTask += "\nenv {\nPOD_NAME = \"csi-node\"\n}"
	a.Run(plugin)

	// Each round has a volume of its own, since the repairs of one back off.
	var times []time.Duration
	for i := range 5 {
		id := fmt.Sprint("fuse", i)
		a.Create(rig.Volume{ID: id, More: "secrets {\nname = \"n\"\nmetaurl = \"m\"\nstorage = \"s\"\nbucket = \"b\"\n}"})
		alloc := a.Run(rig.Job{ID: id, Volume: id, Script: "echo run >>/data/runs; echo $(cat /data/runs); exec sleep infinity"})
		a.Printed(alloc, "run\n")
		published := p.Made(strict.Publish)
		began := time.Now()
		require.NoError(t, p.Kill(rig.Context(t), published[len(published)-1].Process))
		a.Printed(alloc, "run run\n")
		times = append(times, time.Since(began))
		a.Berth("job", "stop", "-purge", id)
	}
	report("FUSE plugin killed to task on a good mount", times, "(aim: 30 s)")
}
