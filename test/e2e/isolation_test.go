package e2e

import (
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

const (
	// With fewFiles, an agent lets a client have requestShare requests under way.
	fewFiles, requestShare = 3200, 100
	// The crowd is more than that, and than the streams that HTTP/2 usually allows.
	crowdJobs, volumesOfAJob = 7, 16
	crowdSize                = crowdJobs * volumesOfAJob
	// crowdPace spaces out retries, and readings of the plugin's long record.
	crowdPace = 250 * time.Millisecond
)

// ordeal is a node with two plugins, of which one hangs on a crowd of volumes.
type ordeal struct {
	*rig.Cluster
	hung, well *rig.Plugin
	holds      map[strict.RPC]*strict.Injection
}

func TestAHungPluginDelaysNoOther(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: fewFiles, Max: fewFiles}))
	c := rig.StartCluster(t, rig.Shape{Servers: 1, Nodes: 1})
	o := &ordeal{Cluster: c, well: c.Plugin(strict.Settings{}, ""), hung: c.NewPlugin(strict.Settings{}), holds: map[strict.RPC]*strict.Injection{}}
	o.hung.ID = "hung"
	c.Run(o.hung.Job(model.Exec, strict.Monolith))
	for _, rpc := range []strict.RPC{strict.Create, strict.Attach, strict.Stage, strict.Publish, strict.Unpublish, strict.Unstage, strict.Detach, strict.Delete} {
		o.holds[rpc] = o.hung.Fault(strict.Fault{RPC: rpc, Hold: true})
	}

	created := o.askForEach(func(id string) error {
		_, _, err := c.API.CSIVolumes().Create(&api.CSIVolume{ID: id, Name: id, PluginID: o.hung.ID, RequestedCapabilities: []*api.CSIVolumeCapability{
			{AccessMode: api.CSIVolumeAccessModeSingleNodeWriter, AttachmentMode: api.CSIVolumeAttachmentModeFilesystem},
		}}, nil)
		return err
	})
	o.endure(strict.Create, requestShare)
	created.Wait()

	for job := range crowdJobs {
		c.Submit(crowdJob(job))
	}
	for _, rpc := range []strict.RPC{strict.Attach, strict.Stage, strict.Publish} {
		o.endure(rpc, crowdSize)
	}
	for job := range crowdJobs {
		c.Running(crowdJob(job).ID)
	}
	o.holds[strict.Probe] = o.hung.Fault(strict.Fault{RPC: strict.Probe, Hold: true})
	o.endure(strict.Probe, 1)

	for job := range crowdJobs {
		c.Berth("job", "stop", "-detach", crowdJob(job).ID)
	}
	for _, rpc := range []strict.RPC{strict.Unpublish, strict.Unstage, strict.Detach} {
		o.endure(rpc, crowdSize)
	}
	for job := range crowdJobs {
		c.Settled(crowdJob(job).ID)
	}
	deleted := o.askForEach(func(id string) error {
		return c.API.CSIVolumes().DeleteOpts(&api.CSIVolumeDeleteRequest{ExternalVolumeID: id}, nil)
	})
	o.endure(strict.Delete, requestShare)
	deleted.Wait()
	o.hung.Clean()
	o.well.Clean()
}

func crowdVolume(i int) string { return fmt.Sprint("crowd-", i) }

func crowdJob(number int) rig.Job {
	job := rig.Job{ID: fmt.Sprint("crowd-", number)}
	for i := range volumesOfAJob {
		job.InGroup += fmt.Sprintf("volume \"v%d\" {\ntype = \"csi\"\nsource = %q\naccess_mode = \"single-node-writer\"\nattachment_mode = \"file-system\"\n}\n",
			i, crowdVolume(number*volumesOfAJob+i))
	}
	return job
}

// askForEach makes a request for each volume of the crowd at once, and again while it is told to try later.
func (o *ordeal) askForEach(request func(volume string) error) *sync.WaitGroup {
	var asking sync.WaitGroup
	for i := range crowdSize {
		asking.Go(func() {
			err := request(crowdVolume(i))
			for ; rig.Passing(err) && o.T.Context().Err() == nil; err = request(crowdVolume(i)) {
				time.Sleep(crowdPace)
			}
			assert.NoError(o.T, err)
		})
	}
	o.T.Cleanup(asking.Wait)
	return &asking
}

// endure takes a volume of the well plugin through its whole life while so many calls of the
// other hang, and then lets those go.
func (o *ordeal) endure(rpc strict.RPC, calls int) {
	hanging := func() (count int) {
		for _, call := range o.hung.Made(rpc) {
			if !call.Held.IsZero() && call.Ended.IsZero() {
				count++
			}
		}
		return count
	}
	rig.Eventually(o.T, fmt.Sprintf("%d calls of %s hang", calls, rpc), func() bool {
		time.Sleep(crowdPace)
		return hanging() >= calls
	})

	id := "during-" + string(rpc)
	o.Create(rig.Volume{ID: id})
	require.Equal(o.T, "written\n", o.Output(rig.Job{ID: id, Volume: id, Script: "echo written >/data/f && cat /data/f"}))
	o.Berth("volume", "delete", id)

	require.GreaterOrEqual(o.T, hanging(), calls, "the calls of %s have waited all that time", rpc)
	require.NoError(o.T, o.holds[rpc].Clear())
}
