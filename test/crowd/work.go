package crowd

import (
	"fmt"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/test/rig"
)

// clients is how many requests are under way at a time.
const clients = 16

// Work is so many services, whose allocations have a volume each.
type Work struct{ Jobs, Count int }

// Allocs is the number of allocations, and of volumes.
func (w Work) Allocs() int { return w.Jobs * w.Count }

// Volume is the ID of one of them.
func (w Work) Volume(i int) string { return fmt.Sprintf("%s[%d]", job(i/w.Count), i%w.Count) }

func job(i int) string { return fmt.Sprint("db", i) }

func (c *Crowd) each(count int, name func(int) string, request func(id string) error) {
	c.T.Helper()
	var requests errgroup.Group
	requests.SetLimit(clients)
	for i := range count {
		requests.Go(func() error { return request(name(i)) })
	}
	require.NoError(c.T, requests.Wait())
}

// CreateVolumes returns once they are made.
func (c *Crowd) CreateVolumes(w Work) {
	c.T.Helper()
	c.each(w.Allocs(), w.Volume, func(id string) error {
		_, _, err := c.API.CSIVolumes().Create(&api.CSIVolume{
			ID: id, Name: id, PluginID: Plugin,
			RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: "single-node-writer", AttachmentMode: "file-system"}},
		}, nil)
		return err
	})
}

// SubmitJobs returns once they are accepted.
func (c *Crowd) SubmitJobs(w Work) {
	c.T.Helper()
	source := rig.Job{ID: "db", Count: w.Count, Volume: "db", InVolume: "per_alloc = true"}.String()
	file, err := jobspec.Parse(jobspec.Input{Name: "job", Source: []byte(source)})
	require.NoError(c.T, err)
	c.each(w.Jobs, job, func(id string) error {
		job, group, volume := *file.Job, *file.Job.TaskGroups[0], *file.Job.TaskGroups[0].Volumes["data"]
		job.ID, job.Name, volume.Source = &id, &id, id
		job.TaskGroups, group.Volumes = []*api.TaskGroup{&group}, map[string]*api.VolumeRequest{"data": &volume}
		_, _, err := c.API.Jobs().Register(&job, nil)
		return err
	})
}

// PurgeJobs undoes [Crowd.SubmitJobs].
func (c *Crowd) PurgeJobs(w Work) {
	c.T.Helper()
	c.each(w.Jobs, job, func(id string) error {
		_, _, err := c.API.Jobs().Deregister(id, true, nil)
		return err
	})
}
