package e2e

import (
	"fmt"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

const gib = 1 << 30

func sized(gibs int, more string) rig.Volume {
	return rig.Volume{ID: "v", More: fmt.Sprintf("capacity_min = \"%dGiB\"\n%s", gibs, more)}
}

func onlyVolume(t *testing.T, p *rig.Plugin) strict.Volume {
	t.Helper()
	all, err := p.Volumes()
	require.NoError(t, err)
	require.Len(t, all, 1)
	return all[0]
}

func requireGrown(a *rig.Agent, p *rig.Plugin, gibs int64) {
	a.T.Helper()
	rig.Until(a, "/v1/volume/csi/v", func(v nomadcompat.VolumeView) bool { return v.Capacity == gibs*gib && len(v.Waits) == 0 })
	require.Equal(a.T, gibs*gib, onlyVolume(a.T, p).Size)
	require.Zero(a.T, onlyVolume(a.T, p).Unclaimed)
}

func TestARunningTaskSeesItsVolumeGrow(t *testing.T) {
	if !enter(t, "mkfs.xfs", "xfs_growfs") {
		return
	}
	a := rig.New(t, "-dev").Start()
	volume := sized(1, `mount_options { fs_type = "xfs" }`)
	volume.Plugin = "local"
	a.Create(volume)
	alloc := a.Run(rig.Job{ID: "db", Volume: "v", InGroup: rig.NoRetries, Script: `
		roomy() { [ $(df -k --output=size /data | tail -1) -gt 1500000 ]; }
		roomy || echo small; until roomy; do sleep 0.1; done; echo grown; exec sleep infinity`})
	a.Printed(alloc, "small\n")

	volume.More = sized(2, `mount_options { fs_type = "xfs" }`).More
	a.Create(volume)
	a.Printed(alloc, "small\ngrown\n")
	require.Empty(t, a.Volume("v").Waits)
	a.Berth("job", "stop", "db")
	a.Berth("volume", "delete", "v")
}

func TestEveryWayOfGrowing(t *testing.T) {
	sandbox.Parallel(t)
	for _, kind := range []strict.Expansion{strict.ExpandOnline, strict.ExpandOffline, strict.ExpandOnNode} {
		t.Run(string(kind), func(t *testing.T) {
			if !enter(t) {
				return
			}
			a := rig.Start(t)
			p := a.Plugin(strict.Settings{Expand: kind, NodeExpand: strict.NodeMustExpand})
			a.Create(sized(1, `secrets { key = "hunter2" }`))
			require.Contains(t, a.Pipe(sized(2, "").String(), "volume", "create", "-"), "at its next mount")
			a.Kill()
			a.Start()
			a.Run(writer)
			requireGrown(a, p, 2)

			said := a.Pipe(sized(3, "").String(), "volume", "create", "-")
			if kind == strict.ExpandOffline {
				require.Contains(t, said, "only while it is detached")
				require.Contains(t, a.Berth("volume", "status", "v"), "2.0 GiB (wanted: 3.0 GiB)")
				a.Berth("job", "stop", "db")
				a.Run(writer)
			}
			requireGrown(a, p, 3)
			for _, call := range p.Made(strict.NodeExpand) {
				require.Equal(t, "hunter2", call.Request.(*csi.NodeExpandVolumeRequest).GetSecrets()["key"])
			}
			require.Contains(t, a.Refused(sized(2, "").String(), "volume", "create", "-"), "cannot shrink")
			a.Berth("job", "stop", "db")
			p.Clean()
		})
	}
}

func TestWhatAPluginCannotDoIsRefusedBeforeAnyCall(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	const mutable = `mutable_parameters { iops = "100" }`
	require.Contains(t, a.Refused(sized(1, mutable).String(), "volume", "create", "-"), "MODIFY_VOLUME")
	a.Create(sized(1, ""))
	require.Contains(t, a.Refused(sized(1, mutable).String(), "volume", "create", "-"), "MODIFY_VOLUME")
	require.Contains(t, a.Refused(sized(2, "").String(), "volume", "create", "-"), "EXPAND_VOLUME")
	require.Equal(t, []strict.RPC{strict.Create}, p.Sequence())
	require.Empty(t, a.Volume("v").Waits)
}

func TestARefusedChangeShowsUntilItIsWithdrawn(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Expand: strict.ExpandOffline, Capacity: 2 * gib, Modify: true})
	a.Create(sized(1, `mutable_parameters { iops = "100", tier = "ssd" }`))
	require.Contains(t, a.Refused(sized(3, "").String(), "volume", "create", "-"), "OutOfRange")
	require.Equal(t, problem.PluginRefused, a.Volume("v").Waits[0].Code)
	a.Run(writer)

	fault := p.Fault(strict.Fault{RPC: strict.Modify, Code: codes.InvalidArgument, Message: "too fast"})
	require.Contains(t, a.Refused(sized(1, `mutable_parameters { iops = "900" }`).String(), "volume", "create", "-"), "too fast")
	v := a.Volume("v")
	require.Equal(t, []string{"900", "100"}, []string{v.Parameters["berth/mutable/iops"], v.AppliedMutableParameters["iops"]})

	require.NoError(t, fault.Clear())
	a.Create(sized(1, `mutable_parameters { iops = "200" }`))
	require.Equal(t, map[string]string{"iops": "200", "tier": "ssd"}, onlyVolume(t, p).Mutable)
	require.Equal(t, onlyVolume(t, p).Mutable, a.Volume("v").AppliedMutableParameters)
	require.Empty(t, a.Volume("v").Waits)
	a.Berth("job", "stop", "db")
	p.Clean()
}

func TestKillDuringAChange(t *testing.T) {
	settings := strict.Settings{Expand: strict.ExpandOnline, NodeExpand: strict.NodeMustExpand, Modify: true}
	eachCrashWith(t, settings, []strict.RPC{strict.Expand, strict.Modify}, func(t *testing.T, c crash) {
		c.Create(sized(1, ""))
		c.Run(writer)
		start, wait := c.background(sized(2, `mutable_parameters { iops = "200" }`).String(), "volume", "create", "-")
		c.during(start, nil)
		wait()
		requireGrown(c.Agent, c.plugin, 2)
		require.Equal(t, "200", onlyVolume(t, c.plugin).Mutable["iops"])
		c.Berth("job", "stop", "db")
		c.plugin.Clean()
	})
}

func TestAProtectedVolumeIsNotDeletedUnderAnyName(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(sized(1, "protect = true"))
	v := onlyVolume(t, p)
	a.Register(rig.Volume{ID: "alias", More: fmt.Sprintf("external_id = %q\nvalidate = false", v.ID)})
	for _, id := range []string{"v", "alias"} {
		require.Contains(t, a.Refused("", "volume", "delete", id), "protected from deletion")
	}
	require.Empty(t, p.Made(strict.Delete))

	a.Create(sized(1, ""))
	a.Berth("volume", "delete", "v")
	require.Len(t, p.Made(strict.Delete), 1)
}

func TestAControllersWordOnHealthIsShown(t *testing.T) {
	sandbox.Parallel(t)
	for name, settings := range map[string]strict.Settings{
		"get": {ControllerHealth: true}, "list": {ListHealth: true},
		"old get": {ControllerCondition: true, Get: true}, "old list": {ControllerCondition: true, List: true},
	} {
		t.Run(name, func(t *testing.T) {
			if !enter(t) {
				return
			}
			a := rig.Start(t)
			p := a.Plugin(settings)
			a.Create(sized(1, `secrets { key = "hunter2" }`))
			require.NoError(t, p.SetHealth(onlyVolume(t, p).ID, strict.Ailment{Type: csi.VolumeHealthErrorType_DEGRADED, Message: "hunter2 lost a replica"}))
			a.Run(writer)
			wait := rig.Until(a, "/v1/volume/csi/v", func(v nomadcompat.VolumeView) bool { return len(v.Waits) > 0 }).Waits[0]
			require.Equal(t, problem.VolumeUnhealthy, wait.Code)
			require.Contains(t, wait.PluginSaid, "lost a replica")
			require.NotContains(t, wait.PluginSaid, "hunter2")

			a.Berth("job", "stop", "db")
			rig.Until(a, "/v1/volume/csi/v", func(v nomadcompat.VolumeView) bool { return len(v.Waits) == 0 })
			p.Clean()
		})
	}
}
