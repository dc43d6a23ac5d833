//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

func TestManyVolumes(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	const volumes = 10_000
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	var registering errgroup.Group
	registering.SetLimit(8)
	for i := range volumes - 1 {
		registering.Go(func() error {
			id := fmt.Sprint("v", i)
			_, err := a.API.CSIVolumes().Register(&api.CSIVolume{
				ID: id, Name: id, PluginID: "strict", Parameters: map[string]string{"berth/validate": "false"},
				RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: "single-node-writer", AttachmentMode: "file-system"}},
			}, nil)
			return err
		})
	}
	require.NoError(t, registering.Wait())
	a.Create(rig.Volume{ID: "stuck"})
	p.Fault(strict.Fault{RPC: strict.Stage, Code: strict.DeadBackEnd().Code})
	a.Submit(rig.Job{ID: "db", Volume: "stuck"})
	a.Waiting("db", problem.PluginFailed)

	for _, path := range []string{"/v1/volumes?per_page=100", "/v1/troubles", "/v1/volume/csi/stuck/why", "/v1/job/db/why"} {
		report("10,000 volumes: "+path, timed(func() { rig.Get[json.RawMessage](a, path) }), "(aim: 100 ms)")
	}
	report("10,000 volumes: the command `berth why db`", timed(func() { a.Refused("", "why", "db") }), "(aim: 100 ms)")
}

func timed(work func()) (times []time.Duration) {
	for range rounds {
		began := time.Now()
		work()
		times = append(times, time.Since(began))
	}
	return times
}
