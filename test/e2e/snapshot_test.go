package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

type snapshots = []*nomadcompat.SnapshotView

var copying = strict.Settings{Snapshots: true, GroupSnapshots: true, Clones: true}

func untilSnapshots(a *rig.Agent, done func(snapshots) bool) snapshots {
	a.T.Helper()
	return rig.Until(a, "/v1/volumes/snapshot", func(view nomadcompat.SnapshotsView) bool { return done(view.Snapshots) }).Snapshots
}

func inState(state string, count int) func(snapshots) bool {
	return func(all snapshots) bool {
		return len(all) == count && !slices.ContainsFunc(all, func(s *nomadcompat.SnapshotView) bool { return s.State != state })
	}
}

func atPlugin(t *testing.T, p *rig.Plugin) (names []string) {
	all, err := p.Snapshots()
	require.NoError(t, err)
	for _, s := range all {
		names = append(names, s.Name)
	}
	return names
}

// One agent and one back end go through every crash, so each also shows that the last left nothing in the way.
func TestKillDuringSnapshotsAndCopies(t *testing.T) {
	sandbox.Parallel(t)
	for _, victim := range []string{"agent", "plugin"} {
		for name, when := range moments {
			t.Run(victim+" "+name, func(t *testing.T) {
				if !enter(t) {
					return
				}
				a := rig.Start(t)
				p := a.NewPlugin(copying)
				job := p.Job("exec", strict.Monolith)
				job.InGroup = "restart {\ndelay = \"10ms\"\nattempts = 20\n}"
				a.Run(job)
				through := func(rpc strict.RPC, input string, args ...string) {
					c := crash{a, p, victim, strict.Fault{RPC: rpc, When: when, Times: 1, Hold: true}}
					start, wait := c.background(input, append([]string{"volume"}, args...)...)
					c.during(start, nil)
					wait()
				}
				a.Create(rig.Volume{ID: "v"})
				require.NoError(t, os.WriteFile(filepath.Join(p.Files(strict.VolumeID("v")), "f"), []byte("kept"), 0o644))

				through(strict.CreateSnapshot, "", "snapshot", "create", "v", "s")
				untilSnapshots(a, inState("ready", 1))
				for id, source := range map[string]string{"restored": `snapshot_id = "s"`, "cloned": `clone_id = "v"`} {
					through(strict.Create, rig.Volume{ID: id, More: source}.String(), "create", "-")
					rig.Until(a, "/v1/volume/csi/"+id, func(v nomadcompat.VolumeView) bool { return v.State == "ready" })
					content, err := os.ReadFile(filepath.Join(p.Files(strict.VolumeID(id)), "f"))
					require.NoError(t, err)
					require.Equal(t, "kept", string(content))
				}
				through(strict.CreateGroupSnapshot, "", "snapshot", "create", "-group", "g", "v", "cloned")
				untilSnapshots(a, inState("ready", 3))
				require.Len(t, atPlugin(t, p), 3)

				for _, id := range []string{"v", "restored", "cloned"} {
					a.Berth("volume", "delete", id)
				}
				through(strict.DeleteSnapshot, "", "snapshot", "delete", "strict", "s")
				untilSnapshots(a, inState("ready", 2))
				through(strict.DeleteGroupSnapshot, "", "snapshot", "delete", "strict", "g")
				untilSnapshots(a, inState("", 0))
				require.Empty(t, atPlugin(t, p))
				crash{Agent: a, plugin: p}.requireNoVolumes()
			})
		}
	}
}

func TestWhatAPluginDoesNotAdvertiseIsRefusedBeforeAnyCall(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	a.Create(rig.Volume{ID: "w"})
	const schedule = `snapshots { cron = "@daily" keep = 1 }`
	require.Contains(t, a.Refused("", "volume", "snapshot", "create", "v"), "CREATE_DELETE_SNAPSHOT")
	require.Contains(t, a.Refused("", "volume", "snapshot", "delete", "strict", "s"), "CREATE_DELETE_SNAPSHOT")
	require.Contains(t, a.Refused("", "volume", "snapshot", "create", "-group", "g", "v", "w"), "VOLUME_GROUP_SNAPSHOT")
	for more, capability := range map[string]string{`snapshot_id = "s"`: "CREATE_DELETE_SNAPSHOT", schedule: "CREATE_DELETE_SNAPSHOT", `clone_id = "v"`: "CLONE_VOLUME"} {
		require.Contains(t, a.Refused(rig.Volume{ID: "x", More: more}.String(), "volume", "create", "-"), capability)
	}
	external := rig.Get[nomadcompat.ExternalVolumesView](a, "/v1/volumes/external?plugin_id=strict")
	require.Empty(t, external.Volumes)
	require.Contains(t, external.Warnings, "LIST_VOLUMES")
	require.Equal(t, "No snapshots\n", a.Berth("volume", "snapshot", "list", "v"))
	require.Contains(t, a.Refused("", "volume", "snapshot", "list", "typo"), `volume "typo" not found`)
	require.Contains(t, a.Berth("volume", "snapshot", "list", "-plugin", "strict", "-json"), `"Snapshots": []`)
	require.Contains(t, a.Refused("", "volume", "snapshot", "list", "-plugin", "typo"), `"typo"`)
	require.Equal(t, []strict.RPC{strict.Create, strict.Create}, p.Sequence())
	p.Clean()
}

func TestASnapshotThatIsNotReadyHoldsUpOnlyWhatNeedsIt(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	settings := strict.Settings{Snapshots: true, UnreadyCalls: 1000}
	p := a.Plugin(settings)
	a.Create(rig.Volume{ID: "v"})
	a.Output(rig.Job{ID: "before", Volume: "v", Script: "echo before >/data/f"})
	require.Contains(t, a.Berth("volume", "snapshot", "create", "v", "s"), "processing")
	a.Output(rig.Job{ID: "after", Volume: "v", Script: "echo after >/data/f"})
	require.Contains(t, a.Refused("", "volume", "delete", "v"), `snapshot "s" is being made`)
	require.Contains(t, a.Refused(rig.Volume{ID: "x", More: `snapshot_id = "s"`}.String(), "volume", "create", "-"), "not ready")
	a.Submit(rig.Job{ID: "db", Volume: "copy", InVolume: "create {\nplugin_id = \"strict\"\nsnapshot_id = \"s\"\n}", Script: "cat /data/f; exec sleep infinity"})
	a.Blocked("db", problem.SnapshotNotReady)

	waited := make(chan rig.Result)
	go func() { waited <- a.Command("", "volume", "snapshot", "create", "-wait", "v", "s") }()
	settings.UnreadyCalls = 0
	require.NoError(t, p.Configure(settings))
	require.Regexp(t, `(?m)^s +strict +v .* ready `, (<-waited).Output)
	a.Printed(a.Running("db"), "before\n")
	a.Berth("job", "stop", "db")
	p.Clean()
}

func TestAFailedSnapshotLeavesNothingAtThePlugin(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Snapshots: true, UnreadyCalls: 1000, EchoSecrets: true, Secrets: map[string]string{"key": "hunter2"}})
	a.Create(rig.Volume{ID: "v", More: `secrets { key = "hunter2" }`})
	p.Fault(strict.Fault{RPC: strict.CreateSnapshot, Times: 1, Code: codes.ResourceExhausted, Message: "the pool is full"})
	require.Contains(t, a.Refused("", "volume", "snapshot", "create", "v", "s"), "the pool is full")
	require.Len(t, p.Made(strict.CreateSnapshot), 1)

	a.Berth("volume", "snapshot", "create", "v", "s")
	require.Equal(t, []string{"s"}, atPlugin(t, p))
	hold := p.Fault(strict.Fault{RPC: strict.DeleteSnapshot, Hold: true})
	p.Fault(strict.Fault{RPC: strict.CreateSnapshot, Code: codes.ResourceExhausted, Message: "the upload broke"})
	p.Reached(hold)
	a.Berth("job", "stop", "-detach", "monolith")
	_, why := a.Waiting("monolith", problem.PluginNeeded)
	require.Contains(t, why.Message, `snapshot "s"`)
	require.NoError(t, hold.Clear())
	a.Settled("monolith")

	untilSnapshots(a, inState("failed", 1))
	require.Empty(t, atPlugin(t, p))
	shown := a.Berth("volume", "snapshot", "list", "-json") + a.Berth("volume", "status", "-json", "v")
	require.Contains(t, shown, "the upload broke")
	require.NotContains(t, shown+a.Log(), "hunter2")
	a.Berth("volume", "snapshot", "delete", "strict", "s")
	untilSnapshots(a, inState("", 0))
	p.Clean()
}

func TestNomadsClientMakesPagesAndDeletesSnapshots(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	secrets := api.CSISecrets{"key": "hunter2"}
	p := a.Plugin(strict.Settings{Snapshots: true, List: true, ListPage: 2, Secrets: secrets})
	volumes := a.API.CSIVolumes()
	want := []string{"stranger"}
	require.NoError(t, p.SeedSnapshot(strict.Snapshot{ID: "stranger"}))
	for i := range 3 {
		id := fmt.Sprint("v", i)
		a.Create(rig.Volume{ID: id, More: `secrets { key = "hunter2" }`})
		made, _, err := volumes.CreateSnapshot(&api.CSISnapshot{SourceVolumeID: id, PluginID: "strict", Parameters: map[string]string{"tier": "cold"}}, nil)
		require.NoError(t, err)
		stored, err := p.Snapshot(made.Snapshots[0].ID)
		require.NoError(t, err)
		require.Equal(t, "cold", stored.Parameters["tier"])
		require.Equal(t, stored.Created.Unix(), made.Snapshots[0].CreateTime)
		want = append(want, stored.ID)
	}

	var listed []string
	for request := (&api.CSISnapshotListRequest{PluginID: "strict", Secrets: secrets, QueryOptions: api.QueryOptions{PerPage: 3}}); ; {
		page, _, err := volumes.ListSnapshotsOpts(request)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page.Snapshots), 3)
		for _, s := range page.Snapshots {
			listed = append(listed, s.ID)
		}
		if request.NextToken = page.NextToken; page.NextToken == "" {
			break
		}
	}
	require.ElementsMatch(t, want, listed)
	first, _, err := volumes.ListExternal("strict", &api.QueryOptions{PerPage: 2})
	require.NoError(t, err)
	rest, _, err := volumes.ListExternal("strict", &api.QueryOptions{PerPage: 2, NextToken: first.NextToken})
	require.NoError(t, err)
	require.Equal(t, []int{2, 1, 0}, []int{len(first.Volumes), len(rest.Volumes), len(rest.NextToken)})

	require.Contains(t, a.Refused("", "volume", "snapshot", "delete", "-secret", "key=hunter2", "strict", "strange"), "whole ID or name")
	require.Empty(t, p.Made(strict.DeleteSnapshot))
	for _, id := range want {
		require.NoError(t, volumes.DeleteSnapshot(&api.CSISnapshot{ID: id, PluginID: "strict", Secrets: secrets}, nil))
	}
	require.Empty(t, atPlugin(t, p))
	p.Clean()
}

func TestAScheduleOutlivesItsLeader(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Snapshots: true})
	until := func(done func(nomadcompat.VolumeView) bool) nomadcompat.VolumeView {
		return rig.Until(a, "/v1/volume/csi/v", done)
	}
	a.Create(rig.Volume{ID: "v"})
	a.Berth("volume", "snapshot", "create", "v", "mine")
	hold := p.Fault(strict.Fault{RPC: strict.CreateSnapshot, When: strict.After, Times: 1, Hold: true})
	a.Create(rig.Volume{ID: "v", More: `snapshots { cron = "* * * * * * *" keep = 2 }`})
	p.Reached(hold)
	before := a.Volume("v")
	interrupted := before.Snapshots[1].Name

	a.Kill()
	overdue(t, before.Schedule.Next)
	a.Start()
	require.NoError(t, hold.Clear())
	after := until(func(v nomadcompat.VolumeView) bool {
		return !slices.ContainsFunc(v.Snapshots, func(s *nomadcompat.SnapshotView) bool { return s.Name == interrupted })
	})
	require.Positive(t, after.Schedule.Missed)

	p.Fault(strict.Fault{RPC: strict.CreateSnapshot, Code: codes.ResourceExhausted, Message: "the pool is full"})
	until(func(v nomadcompat.VolumeView) bool { return v.Schedule.Failed >= 2 })
	require.Regexp(t, `(?s)Missed Runs.*Failed Runs.*the pool is full.*mine`, a.Berth("volume", "status", "v"))
	a.Create(rig.Volume{ID: "v"})
	var kept []string
	for _, s := range untilSnapshots(a, func(all snapshots) bool {
		return !slices.ContainsFunc(all, func(s *nomadcompat.SnapshotView) bool { return s.State != "ready" && s.State != "failed" })
	}) {
		if s.IsReady {
			kept = append(kept, s.Name)
		}
	}
	require.Len(t, kept, 3)
	require.Contains(t, kept, "mine")
	require.ElementsMatch(t, kept, atPlugin(t, p))
	p.Clean()
}

// overdue returns once the run at that time, and the one a second later, have fallen due.
func overdue(t *testing.T, run time.Time) {
	rig.Eventually(t, "two runs are due", func() bool { return time.Since(run) > time.Second })
}
