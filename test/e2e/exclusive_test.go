package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

// twoNames registers one storage as the volumes "one" and "two".
func twoNames(t *testing.T) (*rig.Agent, *rig.Plugin) {
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	require.NoError(t, p.Seed(strict.Volume{ID: "disk"}))
	a.Register(rig.Volume{ID: "one", More: `external_id = "disk"`})
	require.Contains(t, a.Pipe(rig.Volume{ID: "two", More: `external_id = "disk"`}.String(), "volume", "register", "-"), "same storage")
	return a, p
}

func TestTwoIDsNeverGiveTwoWriters(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p := twoNames(t)
	a.Run(rig.Job{ID: "first", Volume: "one"})
	a.Submit(rig.Job{ID: "second", Volume: "two"})
	why := a.Blocked("second", problem.VolumeInUse)
	require.Regexp(t, `job "first".*volume "one"`, why.Message)
	require.Empty(t, a.Allocs("second"))

	// The first writer counts until it is unmounted, and not just until it has ended.
	hold := p.Fault(strict.Fault{RPC: strict.Unpublish, Times: 1, Hold: true})
	a.Berth("job", "stop", "-detach", "first")
	p.Reached(hold)
	second, _ := a.Waiting("second", problem.VolumeInUse)
	require.Zero(t, second.TaskStates["main"].StartedAt)
	require.Len(t, p.Made(strict.Publish), 1)

	require.NoError(t, hold.Clear())
	a.Running("second")
	a.Berth("job", "stop", "second")
	p.Clean()
}

func TestRacingJobsTakeTurns(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p := twoNames(t)
	const racers = 8
	results := make(chan rig.Result)
	for i := range racers {
		job := rig.Job{ID: fmt.Sprint("racer", i), Type: "batch", Volume: []string{"one", "two"}[i%2], InGroup: rig.NoRetries,
			InTask: `user = "root"`, Script: "mkdir /data/lock && echo turn >>/data/turns && sleep 0.05 && rmdir /data/lock"}
		go func() { results <- rig.Command(t, job.String(), "job", "run", "-detach", "-") }()
	}
	for range racers {
		require.Zero(t, (<-results).Code)
	}
	for i := range racers {
		require.Equal(t, "complete", a.Settled(fmt.Sprint("racer", i))[0].ClientStatus)
	}
	turns, err := os.ReadFile(filepath.Join(p.Files("disk"), "turns"))
	require.NoError(t, err)
	require.Len(t, turns, racers*len("turn\n"))
	p.Clean()
}

func TestDeletingAVolumeInUseNeverReachesThePlugin(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p := twoNames(t)
	refused := func() {
		t.Helper()
		for _, id := range []string{"one", "two"} {
			require.Contains(t, a.Refused("", "volume", "delete", id), "in use")
			require.NotEmpty(t, a.Volume(id).WriteAllocs)
		}
		require.Contains(t, a.Refused("", "volume", "deregister", "-force", "one"), "in use")
		require.Empty(t, p.Made(strict.Delete))
	}
	attach := p.Fault(strict.Fault{RPC: strict.Attach, Times: 1, Hold: true})
	detach := p.Fault(strict.Fault{RPC: strict.Detach, Times: 1, Hold: true})

	a.Submit(rig.Job{ID: "db", Volume: "one"})
	p.Reached(attach)
	refused()
	require.NoError(t, attach.Clear())
	a.Running("db")
	refused()
	a.Berth("job", "stop", "-detach", "-purge", "db")
	p.Reached(detach)
	refused()
	require.NoError(t, detach.Clear())

	rig.Until(a, "/v1/volume/csi/one", func(v struct{ WriteAllocs map[string]*struct{} }) bool { return len(v.WriteAllocs) == 0 })
	require.Contains(t, a.Refused("", "volume", "delete", "on"), "not found")
	a.Register(rig.Volume{ID: "three", More: `external_id = "disk"`})
	a.Berth("volume", "deregister", "three")
	require.Empty(t, p.Made(strict.Delete))
	a.Berth("volume", "delete", "one")

	require.Equal(t, "gone", a.Volume("two").State)
	a.Submit(rig.Job{ID: "late", Volume: "two"})
	require.Contains(t, a.Blocked("late", problem.VolumeMissing).Message, `deleted through volume "one"`)
	a.Berth("volume", "delete", "two")
	require.Len(t, p.Made(strict.Delete), 1)
	p.Clean()
}

func TestAccessModes(t *testing.T) {
	type user struct{ readOnly, fits bool }
	for mode, users := range map[model.AccessMode][]user{
		model.SingleNodeReader:      {{true, true}, {true, false}},
		model.SingleNodeWriter:      {{false, true}, {false, false}, {true, false}},
		model.MultiNodeReader:       {{true, true}, {true, true}},
		model.MultiNodeSingleWriter: {{true, true}, {false, true}, {false, false}, {true, true}},
		model.MultiNodeMultiWriter:  {{false, true}, {false, true}, {true, true}},
	} {
		t.Run(string(mode), func(t *testing.T) {
			if !enter(t) {
				return
			}
			a := rig.Start(t)
			p := a.Plugin(strict.Settings{PublishReadOnly: true})
			use := model.Use{Access: mode}
			a.Create(rig.Volume{ID: "v", Use: use})
			for i, u := range users {
				job := rig.Job{ID: fmt.Sprint("user", i), Volume: "v", Use: use, ReadOnly: u.readOnly, InTask: `user = "root"`,
					Script: "touch /data/f && echo wrote || echo refused; exec sleep infinity"}
				if u.fits {
					require.Equal(t, map[bool]string{true: "refused\n", false: "wrote\n"}[u.readOnly], a.Printed(a.Run(job), "\n"))
				} else {
					a.Submit(job)
					a.Blocked(job.ID, problem.VolumeInUse)
					a.Berth("job", "stop", job.ID)
				}
			}
			for i := range slices.Backward(users) {
				require.Empty(t, p.Made(strict.Unstage))
				a.Berth("job", "stop", fmt.Sprint("user", i))
			}
			require.Len(t, p.Made(strict.Attach, strict.Stage, strict.Unstage, strict.Detach), 4)
			require.Equal(t, mode.ReaderOnly(), p.Made(strict.Attach)[0].Request.(*csi.ControllerPublishVolumeRequest).GetReadonly())
			p.Clean()
		})
	}
}

func TestANewVersionKeepsTheStageUnlessItsOptionsDiffer(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	a.Run(rig.Job{ID: "db", Volume: "v"})
	a.Run(rig.Job{ID: "db", Volume: "v", ReadOnly: true})
	kept := []strict.RPC{strict.Create, strict.Attach, strict.Stage, strict.Publish, strict.Unpublish, strict.Publish}
	require.Equal(t, kept, p.Sequence())

	a.Run(rig.Job{ID: "db", Volume: "v", InVolume: "mount_options {\nmount_flags = [\"noatime\"]\n}"})
	require.Equal(t, slices.Concat(kept, downCalls, upCalls), p.Sequence())
}

func TestANewVersionDoesNotWaitForItsOwnOldAllocations(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	shared := model.Use{Access: model.MultiNodeMultiWriter}
	a.Create(rig.Volume{ID: "v", Use: shared})
	job := rig.Job{ID: "web", Count: 2, Volume: "v", Use: shared}
	a.Run(job)
	job.InVolume = "mount_options {\nmount_flags = [\"noatime\"]\n}"
	a.Run(job)
	require.Len(t, p.Made(strict.Stage), 2)
	a.Berth("job", "stop", "web")
	p.Clean()
}

func TestPerAllocGivesEachIndexItsOwnVolume(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v[0]"})
	a.Submit(rig.Job{ID: "db", Type: "batch", Count: 2, Volume: "v", InVolume: "per_alloc = true", Script: "echo $NOMAD_ALLOC_INDEX >/data/index"})
	require.Equal(t, "v[1]", a.Blocked("db", problem.VolumeMissing).Volume)

	a.Create(rig.Volume{ID: "v[1]"})
	a.UntilAllocs("db", func(allocs []rig.Alloc) bool { return len(allocs) == 2 })
	a.Settled("db")
	for i := range 2 {
		index, err := os.ReadFile(filepath.Join(p.Files(strict.VolumeID(fmt.Sprintf("v[%d]", i))), "index"))
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintln(i), string(index))
	}
	p.Clean()
}
