//go:build bench

package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/internal/volspec"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

const (
	// requestTime is how long a request waits for a server that may have lost its power.
	requestTime = 8 * time.Second
	// livesOfARound is how many volumes of the strict plugin come and go in each.
	livesOfARound = 3

	forEver = "restart {\nattempts = 1000\ninterval = \"1h\"\ndelay = \"1s\"\nmode = \"delay\"\n}\n"
	// flagged gives each volume something that its plugin's client must remember, to hide it in errors.
	flagged = "mount_options {\nmount_flags = [\"noatime\"]\n}\n"
	served  = `network {
  port "http" {}
}
service {
  name     = "web"
  port     = "http"
  provider = "nomad"
  check {
    type     = "tcp"
    interval = "2s"
    timeout  = "1s"
  }
}
`
	rendered = `template {
  destination = "local/round"
  data        = "{{ with nomadVar \"nomad/jobs\" }}{{ .round }}{{ end }}"
  change_mode = "noop"
}
`
)

// startResidents starts the jobs that stay: one that never changes, one that keeps failing, one that
// is updated in each round, and one whose volume never stages.
func (s *soak) startResidents() {
	s.publish(0)
	here := rig.OnlyOn(s.steadyNode)
	for _, id := range []string{"stuck", "web"} {
		s.Create(rig.Volume{ID: id})
	}
	// Its shell stays, as the first process, to reap the children of commands that are killed.
	s.anchor = s.Run(rig.Job{
		ID: "anchor", InJob: here, InTask: rendered, Script: "echo anchored; sleep infinity; exit",
		Volume: "anchor", InVolume: "create {\nplugin_id = \"local\"\ncapacity_min = \"32MiB\"\n}",
	})
	s.Submit(rig.Job{ID: "failing", InJob: here, InGroup: forEver, Script: "sleep 3; exit 1"})
	s.plugin.Fault(strict.Fault{RPC: strict.Stage, VolumeID: strict.VolumeID("stuck"), Code: codes.Internal})
	s.Submit(rig.Job{ID: "stuck", Volume: "stuck", InJob: here + "\nupdate {\nmax_parallel = 0\n}"})
}

// stories run side by side in each round. Each takes away all that it has made.
func (s *soak) stories() []func(round int) {
	return []func(int){
		func(round int) {
			for i := range livesOfARound {
				s.live(rig.Volume{ID: fmt.Sprint("strict-", round, "-", i), More: flagged})
			}
		},
		func(round int) {
			s.live(rig.Volume{ID: fmt.Sprint("local-", round), Plugin: "local", More: "capacity_min = \"32MiB\"\n"})
		},
		s.runBatch, s.publish, s.updateWeb, s.abandonStreams,
	}
}

// persist makes a request until it succeeds, as a user must while things fail.
func (s *soak) persist(what string, request func(*api.WriteOptions) error) {
	for patience := rig.Context(s.T); ; s.retries.Add(1) {
		ctx, cancel := context.WithTimeout(patience, requestTime)
		err := request(new(api.WriteOptions).WithContext(ctx))
		if cancel(); err == nil {
			return
		}
		time.Sleep(250 * time.Millisecond)
		require.NoError(s.T, patience.Err(), "%s: %v", what, err)
	}
}

// unlessGone lets a removal succeed whose first reply was lost.
func unlessGone(err error) error {
	if answer, ok := errors.AsType[api.UnexpectedResponseError](err); ok && answer.StatusCode() == http.StatusNotFound {
		return nil
	}
	return err
}

// live takes a volume from its creation, through two versions of a job, to a snapshot and a restored copy.
func (s *soak) live(v rig.Volume) {
	s.create(v)
	job := rig.Job{ID: v.ID, Volume: v.ID, InJob: rig.RatherOn(s.steadyNode), InGroup: forEver, Script: "date >>/data/f; sync /data/f; exec sleep infinity"}
	s.deploy(job, 1)
	s.deploy(job, 2)
	var snapshot *api.CSISnapshot
	s.persist("snapshot "+v.ID, func(w *api.WriteOptions) error {
		reply, _, err := s.API.CSIVolumes().CreateSnapshot(&api.CSISnapshot{SourceVolumeID: v.ID, Name: v.ID}, w)
		if err == nil {
			snapshot = reply.Snapshots[0]
		}
		return err
	})
	restored := v
	restored.ID, restored.More = v.ID+"-restored", v.More+fmt.Sprintf("snapshot_id = %q", snapshot.ID)
	s.create(restored)

	for _, purge := range []bool{false, true} {
		s.persist("stop "+job.ID, func(w *api.WriteOptions) error {
			_, _, err := s.API.Jobs().Deregister(job.ID, purge, w)
			return unlessGone(err)
		})
		if !purge {
			s.UntilAllocs(job.ID, func(all []rig.Alloc) bool {
				return !slices.ContainsFunc(all, func(a rig.Alloc) bool { return !a.Settled })
			})
		}
	}
	for _, id := range []string{v.ID, restored.ID} {
		s.persist("delete "+id, func(w *api.WriteOptions) error {
			return unlessGone(s.API.CSIVolumes().DeleteOpts(&api.CSIVolumeDeleteRequest{ExternalVolumeID: id}, w))
		})
	}
	s.persist("delete the snapshot of "+v.ID, func(w *api.WriteOptions) error {
		return unlessGone(s.API.CSIVolumes().DeleteSnapshot(snapshot, w))
	})
}

func (s *soak) create(v rig.Volume) {
	file, err := volspec.Parse("volume", []byte(v.String()))
	require.NoError(s.T, err)
	s.persist("create "+v.ID, func(w *api.WriteOptions) error {
		_, _, err := s.API.CSIVolumes().Create(file.Volume, w)
		return err
	})
}

func (s *soak) register(job rig.Job) {
	file, err := jobspec.Parse(jobspec.Input{Name: "job", Source: []byte(job.String())})
	require.NoError(s.T, err)
	s.persist("run "+job.ID, func(w *api.WriteOptions) error {
		_, _, err := s.API.Jobs().Register(file.Job, w)
		return err
	})
}

// deploy returns once that edition of the job runs.
func (s *soak) deploy(job rig.Job, edition int) {
	job.InJob += fmt.Sprintf("\nmeta {\nedition = %d\n}", edition)
	job.InTask += fmt.Sprintf("\nenv {\nEDITION = %d\n}", edition)
	s.register(job)
	stored := rig.Until(s.Agent, "/v1/job/"+job.ID, func(j api.Job) bool { return j.Meta["edition"] == strconv.Itoa(edition) })
	s.UntilLatest(job.ID, func(a rig.Alloc) bool {
		return a.JobVersion == *stored.Version && a.ClientStatus == api.AllocClientStatusRunning
	})
}

// runBatch leaves its job to the collector, and its volume to the scheduler.
func (s *soak) runBatch(round int) {
	job := rig.Job{
		ID: fmt.Sprint("batch-", round), Type: "batch", Count: 2, Script: "date >/data/f", InGroup: forEver,
		Volume: "scratch", InVolume: "create {\nplugin_id = \"strict\"\nephemeral = true\n}",
	}
	s.register(job)
	rig.Until(s.Agent, "/v1/jobs?prefix=batch-", func(jobs []api.JobListStub) bool { return len(jobs) == 0 })
}

// publish changes the variable that the templates follow.
func (s *soak) publish(round int) {
	s.persist("put the variable", func(w *api.WriteOptions) error {
		_, _, err := s.API.Variables().Create(&api.Variable{Path: "nomad/jobs", Items: api.VariableItems{"round": strconv.Itoa(round)}}, w)
		return err
	})
}

func (s *soak) updateWeb(round int) {
	s.deploy(rig.Job{
		ID: "web", Volume: "web", InGroup: forEver + served, InTask: rendered,
		InJob: rig.OnlyOn(s.steadyNode) + "\nupdate {\nhealth_check = \"task_states\"\nmin_healthy_time = \"1s\"\n}",
	}, round)
}

// abandonStreams opens streams through the steady server, and walks away from them. During
// some faults they do not open, or break.
func (s *soak) abandonStreams(int) {
	ctx, cancel := context.WithTimeout(s.T.Context(), 2*time.Second)
	defer cancel()
	client := s.steadyServer.API
	follow := func(path string, opened *atomic.Int64) {
		if body, err := client.Raw().Response(path, new(api.QueryOptions).WithContext(ctx)); err == nil {
			defer body.Close()
			_, _ = io.Copy(&firstByte{count: opened}, body)
		}
	}
	var streams sync.WaitGroup
	for range 3 {
		streams.Go(func() { follow("/v1/client/fs/logs/"+s.anchor.ID+"?task=main&type=stdout&follow=true", &s.logs) })
		streams.Go(func() { follow("/v1/event/stream", &s.events) })
		streams.Go(func() { follow("/v1/jobs?index=999999999", new(atomic.Int64)) })
	}
	_, _ = client.Allocations().Exec(ctx, &api.Allocation{ID: s.anchor.ID}, "main", false, []string{"/bin/sh", "-c", "echo in; sleep infinity"},
		strings.NewReader(""), &firstByte{count: &s.execs}, io.Discard, nil, nil)
	streams.Wait()
}

// firstByte counts once that something was written to it.
type firstByte struct {
	once  sync.Once
	count *atomic.Int64
}

func (f *firstByte) Write(p []byte) (int, error) {
	f.once.Do(func() { f.count.Add(1) })
	return len(p), nil
}
