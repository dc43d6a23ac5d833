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

// Name is the ID of a job, and of its volume.
func Name(i int) string { return fmt.Sprint("db", i) }

func (c *Crowd) each(count int, request func(id string) error) {
	c.T.Helper()
	var requests errgroup.Group
	requests.SetLimit(clients)
	for i := range count {
		requests.Go(func() error { return request(Name(i)) })
	}
	require.NoError(c.T, requests.Wait())
}

// CreateVolumes returns once so many are made.
func (c *Crowd) CreateVolumes(count int) {
	c.T.Helper()
	c.each(count, func(id string) error {
		_, _, err := c.API.CSIVolumes().Create(&api.CSIVolume{
			ID: id, Name: id, PluginID: Plugin,
			RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: "single-node-writer", AttachmentMode: "file-system"}},
		}, nil)
		return err
	})
}

// SubmitJobs submits a service for each of so many volumes.
func (c *Crowd) SubmitJobs(count int) {
	c.T.Helper()
	file, err := jobspec.Parse(jobspec.Input{Name: "job", Source: []byte(rig.Job{ID: "db", Volume: "db"}.String())})
	require.NoError(c.T, err)
	c.each(count, func(id string) error {
		job, group, volume := *file.Job, *file.Job.TaskGroups[0], *file.Job.TaskGroups[0].Volumes["data"]
		job.ID, job.Name, volume.Source = &id, &id, id
		job.TaskGroups, group.Volumes = []*api.TaskGroup{&group}, map[string]*api.VolumeRequest{"data": &volume}
		_, _, err := c.API.Jobs().Register(&job, nil)
		return err
	})
}

// PurgeJobs undoes [Crowd.SubmitJobs].
func (c *Crowd) PurgeJobs(count int) {
	c.T.Helper()
	c.each(count, func(id string) error {
		_, _, err := c.API.Jobs().Deregister(id, true, nil)
		return err
	})
}
