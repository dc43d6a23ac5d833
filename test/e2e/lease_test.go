package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

const leased = `failover = "lease"`

func TestALeasedVolumeLeavesANodeWithoutItsHelp(t *testing.T) {
	sandbox.Parallel(t)
	for name, c := range map[string]struct{ lose, regain func(*rig.Machine) }{
		"agent killed": {(*rig.Machine).Kill, func(m *rig.Machine) { m.Start() }},
		"cut off":      {(*rig.Machine).Partition, (*rig.Machine).Heal},
	} {
		t.Run(name, func(t *testing.T) {
			if !enter(t, rig.ClusterTools...) {
				return
			}
			cluster := rig.StartCluster(t, rig.Shape{Servers: 1, Grace: 10 * time.Second})
			p := cluster.Plugin(strict.Settings{}, "")
			scribe := p.Scribe(rig.Volume{ID: "db", More: leased})
			first := cluster.Run(scribe.Job)
			scribe.Writes(first)
			lost := cluster.NodeOf(first)

			c.lose(lost)
			second := cluster.Moved(first)
			require.False(t, scribe.Alive(first))
			scribe.Writes(second)
			require.Equal(t, model.ByLease, cluster.Volume("db").Handover.Evidence)
			require.Empty(t, lost.Mounts())

			c.regain(lost)
			cluster.UntilAllocs("db", func(allocs []rig.Alloc) bool { return allocs[0].Settled })
			rig.Eventually(t, "the node has cleaned up", func() bool { return len(p.About(scribe, strict.Unstage)) > 0 })
			scribe.Writes(second)
			scribe.Intact(first, second)
			cluster.Berth("job", "stop", "db")
			cluster.Settled("db")
			p.Clean()
		})
	}
}

func TestATaskComesBackOnAFreshMountAfterItsLeaseRanOut(t *testing.T) {
	sandbox.Parallel(t)
	signal := func(signal syscall.Signal) func(*rig.Agent) {
		return func(a *rig.Agent) { require.NoError(a.T, syscall.Kill(a.PID(), signal)) }
	}
	for name, c := range map[string]struct{ lose, regain func(*rig.Agent) }{
		"agent killed": {(*rig.Agent).Kill, func(a *rig.Agent) { a.Start() }},
		"agent frozen": {signal(syscall.SIGSTOP), signal(syscall.SIGCONT)},
	} {
		t.Run(name, func(t *testing.T) {
			if !enter(t, "mkfs.ext4") {
				return
			}
			a := rig.New(t, "-dev").Start()
			start := func(id, failover string) rig.Alloc {
				a.Create(rig.Volume{ID: id, Plugin: "local", More: "capacity_min = \"16MiB\"\n" + failover})
				alloc := a.Run(rig.Job{ID: id, Volume: id, InGroup: rig.NoRetries,
					Script: "echo run >> /data/runs && sync -f /data && echo runs: $(wc -l < /data/runs); exec sleep infinity"})
				a.Printed(alloc, "runs: 1\n")
				return alloc
			}
			start("control", "")
			unleased := len(a.Mounts())
			alloc := start("db", leased)

			c.lose(a)
			rig.Eventually(t, "the leased volume is unmounted", func() bool { return len(a.Mounts()) == unleased })
			c.regain(a)
			a.Printed(alloc, "runs: 2\n")
			require.Equal(t, alloc.ID, a.Running("db").ID)
			require.Contains(t, a.Berth("alloc", "status", alloc.ID), "lease ran out")
			require.Zero(t, a.Running("control").TaskStates["main"].Restarts)

			a.Berth("job", "stop", "db")
			a.Settled("db")
			left, err := os.ReadDir(filepath.Join(a.DataDir, "client", "lease"))
			require.NoError(t, err)
			require.Empty(t, left)
			a.Berth("job", "stop", "control")
			a.Settled("control")
			a.NothingMounted()
		})
	}
}

func TestALeasedTaskWaitsForTheServersAndSurvivesAnUpgrade(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	cluster := rig.StartCluster(t, rig.Shape{Servers: 1, Nodes: 1})
	p, node := cluster.Plugin(strict.Settings{}, ""), cluster.Nodes[0]
	scribe := p.Scribe(rig.Volume{ID: "db", More: leased})
	alloc := cluster.Run(scribe.Job)
	node.Stop()
	for end := time.Now().Add(model.LeaseTime + time.Second); time.Now().Before(end); {
		scribe.Writes(alloc)
	}
	node.Start()
	scribe.Writes(alloc)
	scribe.Intact(alloc)

	cluster.Servers[0].Kill()
	rig.Eventually(t, "the node undoes the mount", func() bool { return len(p.About(scribe, strict.Unstage)) > 0 })
	require.False(t, scribe.Alive(alloc))
	stages := len(p.About(scribe, strict.Stage))
	cluster.Servers[0].Start()
	scribe.Writes(alloc)
	require.Len(t, p.About(scribe, strict.Stage), stages+1)
	scribe.Intact(alloc, alloc)
}

func TestAStageThatOutlastsTheLeaseDiesWithItsPlugin(t *testing.T) {
	if !enter(t, "mkfs.ext4", "mount", "pgrep") {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Filesystems: true})
	a.Create(rig.Volume{ID: "db", More: leased})
	held := p.Fault(strict.Fault{RPC: strict.Stage, Hold: true, Times: 1})
	a.Submit(rig.Job{ID: "db", Volume: "db"})
	p.Reached(held)
	runs := func() bool {
		return exec.CommandContext(t.Context(), "pgrep", "-f", "^"+rig.Binary("strict")).Run() == nil
	}
	require.True(t, runs())

	a.Kill()
	rig.Eventually(t, "the plugin is gone", func() bool { return !runs() })
	require.Empty(t, a.Mounts())
	a.Start()
	a.Running("db")
	a.Berth("job", "stop", "db")
	a.Settled("db")
	p.Clean()
}

func TestALeaseThatCouldNotBeKeptStartsNoTask(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Fences: true})
	scribe := p.Scribe(rig.Volume{ID: "db", More: leased})
	a.Submit(scribe.Job)
	alloc, why := a.Waiting("db", problem.VolumeMismatch)
	require.Contains(t, why.Error(), "FUSE")
	require.Contains(t, why.Error(), "take `failover` out")
	a.Berth("job", "stop", "db")
	a.Settled("db")
	require.Zero(t, scribe.Acked(alloc))
	p.Clean()

	control := p.Scribe(rig.Volume{ID: "control"})
	control.Writes(a.Run(control.Job))
}
