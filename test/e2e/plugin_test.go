package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

func TestEveryShapeOfPlugin(t *testing.T) {
	up, down := upCalls, downCalls
	for name, c := range map[string]struct {
		settings strict.Settings
		roles    []strict.Role
		calls    []strict.RPC
	}{
		"monolith":   {strict.Settings{}, []strict.Role{strict.Monolith}, slices.Concat([]strict.RPC{strict.Validate}, up, down)},
		"split":      {strict.Settings{}, []strict.Role{strict.Controller, strict.Node}, slices.Concat([]strict.RPC{strict.Validate}, up, down)},
		"node alone": {strict.Settings{NoAttach: true}, []strict.Role{strict.Node}, slices.Concat(up[1:], down[:2])},
		"publish only": {strict.Settings{NoAttach: true, NoStage: true, NoCreate: true}, []strict.Role{strict.Monolith},
			[]strict.RPC{strict.Validate, strict.Publish, strict.Unpublish}},
	} {
		for _, driver := range []model.DriverName{model.Exec, model.RawExec} {
			t.Run(name+" "+string(driver), func(t *testing.T) {
				if !enter(t) {
					return
				}
				a := rig.Start(t)
				p := a.NewPlugin(c.settings)
				for _, role := range c.roles {
					a.Run(p.Job(driver, role))
				}
				require.NoError(t, p.Seed(strict.Volume{ID: "pool/a#b:c%d"}))
				a.Register(rig.Volume{ID: "v", More: `external_id = "pool/a#b:c%d"`})
				a.Output(rig.Job{ID: "user", Volume: "v", InTask: `user = "root"`, Script: "touch /data/f"})
				require.FileExists(t, filepath.Join(p.Files("pool/a#b:c%d"), "f"))
				require.Equal(t, c.calls, p.Sequence())
				p.Clean()
			})
		}
	}
}

func TestPluginsWorkWhereverTheDataDirectoryIs(t *testing.T) {
	for _, driver := range []model.DriverName{model.Exec, model.RawExec} {
		t.Run(string(driver), func(t *testing.T) {
			if !enter(t) {
				return
			}
			// The root is shared, as under systemd, and the directory is long and behind a link.
			require.NoError(t, unix.Mount("", "/", "", unix.MS_SHARED|unix.MS_REC, ""))
			a := rig.New(t, "-config", rig.File(t, "agent.hcl", rig.Permissive))
			long := filepath.Join(filepath.Dir(a.DataDir), strings.Repeat("long", 30))
			require.NoError(t, os.Mkdir(long, 0o755))
			require.NoError(t, os.Symlink(long, a.DataDir))
			a.Start()
			a.DataDir = long
			p := a.NewPlugin(strict.Settings{})
			job := p.Job(driver, strict.Monolith)
			job.Script = "echo $BERTH_PLUGIN_DIR >$BERTH_PLUGIN_DIR/where; " + job.Script
			a.Run(job)

			a.Create(rig.Volume{ID: "v"})
			a.Run(rig.Job{ID: "user", Volume: "v"})
			require.Len(t, a.Mounts(), 2)
			a.Berth("job", "stop", "user")
			p.Clean()
			dir := filepath.Join(long, "client/csi/strict/data")
			where, err := os.ReadFile(filepath.Join(dir, "where"))
			require.NoError(t, err)
			require.Equal(t, dir+"\n", string(where))
		})
	}
}

func TestAStoppedPluginStaysForItsUsers(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.NewPlugin(strict.Settings{})
	a.Run(p.Job(model.Exec, strict.Controller))
	a.Run(p.Job(model.Exec, strict.Node))
	a.Create(rig.Volume{ID: "v"})
	a.Create(rig.Volume{ID: "w"})
	a.Run(rig.Job{ID: "db", Volume: "v"})

	for _, role := range []string{"controller", "node"} {
		a.Berth("job", "stop", "-detach", role)
		held, why := a.Waiting(role, problem.PluginNeeded)
		require.Equal(t, []string{"running", "v"}, []string{held.ClientStatus, why.Volume})
	}
	a.Submit(rig.Job{ID: "late", Volume: "w"})
	require.Contains(t, a.Blocked("late", problem.PluginMissing).Message, "takes no new users")

	a.Berth("job", "stop", "db")
	a.Settled("controller")
	a.Settled("node")
	p.Clean()
}

func TestANewPluginVersionDoesNotWaitForUsers(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	db := a.Run(rig.Job{ID: "db", Volume: "v"})

	job := p.Job(model.Exec, strict.Monolith)
	job.InTask += "\nenv {\nVERSION = 2\n}"
	a.Run(job)
	require.Len(t, a.Allocs(job.ID), 2)
	require.Equal(t, db.TaskStates["main"].StartedAt, a.Running("db").TaskStates["main"].StartedAt)
	a.Berth("job", "stop", "db")
	require.NotEqual(t, p.Made(strict.Publish)[0].Process.ID, p.Made(strict.Unpublish)[0].Process.ID)
	p.Clean()
}

func TestAPluginThatHasWorkedIsAlwaysRestarted(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.NewPlugin(strict.Settings{})
	job := p.Job(model.RawExec, strict.Monolith)
	job.InGroup = "restart {\nattempts = 0\ndelay = \"10ms\"\nmode = \"fail\"\n}"
	a.Run(job)
	a.Create(rig.Volume{ID: "v"})
	a.Run(rig.Job{ID: "db", Volume: "v"})
	require.NoError(t, p.Kill(rig.Context(t), p.Made()[0].Process))
	a.Berth("job", "stop", "db")
	p.Clean()

	// One that never worked follows its policy.
	job.Script = "exec sleep infinity"
	job.InTask = strings.Replace(job.InTask, "}", "health_timeout = \"100ms\"\n}", 1)
	require.Contains(t, a.Refused(job.String(), "job", "run", "-"), "health_timeout")
	require.Equal(t, "failed", a.Settled(job.ID)[1].ClientStatus)
}

func TestUsersWaitForAPluginThatIsNotReady(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	require.NoError(t, p.Configure(strict.Settings{Health: strict.NotReady}))
	rig.Until(a, "/v1/plugin/csi/strict", func(v nomadcompat.PluginView) bool { return v.NodesHealthy == 0 })

	a.Submit(rig.Job{ID: "db", Volume: "v", InGroup: rig.NoRetries})
	require.Contains(t, a.Blocked("db", problem.PluginUnhealthy).Message, "not ready")
	require.NoError(t, p.Configure(strict.Settings{}))
	a.Running("db")
}

func TestEveryWaitExplainsItselfWithoutSecrets(t *testing.T) {
	const secret, password = "hunter2-secret", "flag-password"
	for rpc, step := range map[strict.RPC]string{strict.Attach: "attach", strict.Stage: "stage", strict.Publish: "publish"} {
		t.Run(step, func(t *testing.T) {
			if !enter(t) {
				return
			}
			a := rig.New(t, "-config", rig.File(t, "agent.hcl", rig.Permissive), "-log-level", "debug").Start()
			p := a.Plugin(strict.Settings{Secrets: map[string]string{"key": secret}, EchoSecrets: true})
			spec := rig.Volume{ID: "v", More: fmt.Sprintf("secrets { key = %q }\nmount_options { mount_flags = [\"password=%s\"] }", secret, password)}
			a.Create(spec)
			fault := p.Fault(strict.Fault{RPC: rpc, Code: codes.Internal, Message: "the array is on fire"})
			said := a.Refused(rig.Job{ID: "db", Volume: "v"}.String(), "job", "run", "-timeout", "2s", "-")
			require.Contains(t, p.Reached(fault).Message, secret)
			require.Contains(t, p.Reached(fault).Message, password)

			alloc, why := a.Waiting("db", problem.PluginFailed)
			require.Equal(t, []string{"v", "alpha", step}, []string{why.Volume, why.Node, why.Step})
			require.NotEmpty(t, why.WayOut)
			for _, shown := range []string{
				said, a.Log(), a.Berth("job", "status", "db"), a.Berth("alloc", "status", alloc.ID), a.Berth("alloc", "status", "-json", alloc.ID),
				a.Berth("volume", "status", "v"), a.Berth("volume", "status", "-json", "v"),
			} {
				require.Contains(t, shown, "the array is on fire")
				require.NotContains(t, shown, secret)
				require.NotContains(t, shown, password)
			}
			require.NoError(t, fault.Clear())
			require.Equal(t, alloc.ID, a.Running("db").ID)
			a.Berth("job", "stop", "db")
			a.Berth("volume", "delete", "v")
			p.Clean()
		})
	}
}

func TestARefusedCallWaitsForNewSecrets(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v", More: `secrets { key = "old" }`})
	require.NoError(t, p.Configure(strict.Settings{Secrets: map[string]string{"key": "new"}}))
	a.Submit(rig.Job{ID: "db", Volume: "v"})
	a.Waiting("db", problem.PluginRefused)

	a.Create(rig.Volume{ID: "v", More: `secrets { key = "new" }`})
	a.Running("db")
	require.Len(t, p.Made(strict.Attach), 2)
	require.Len(t, p.Made(strict.Create), 1)

	// A spec without secrets erases none.
	a.Create(rig.Volume{ID: "v"})
	a.Berth("job", "stop", "db")
	require.True(t, p.Made(strict.Detach)[0].Succeeded())
}

func TestACreateThatKeepsFailingStaysInSight(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	p.Fault(strict.Fault{RPC: strict.Create, Times: 1, Code: codes.InvalidArgument, Message: "no such pool"})
	require.Contains(t, a.Refused(rig.Volume{ID: "v"}.String(), "volume", "create", "-"), "no such pool")
	require.Contains(t, a.Refused("", "volume", "delete", "v"), "not found")

	lost := p.Fault(strict.Fault{RPC: strict.Create, When: strict.After, Code: codes.Internal, Message: "lost the reply"})
	require.Contains(t, a.Refused(rig.Volume{ID: "w"}.String(), "volume", "create", "-"), "lost the reply")
	require.Equal(t, "creating", a.Volume("w").State)
	require.Empty(t, p.Made(strict.Delete))
	require.NoError(t, lost.Clear())
	a.Berth("volume", "delete", "w")
	left, err := p.Volumes()
	require.NoError(t, err)
	require.Empty(t, left)
	p.Clean()
}

func TestAHungCallDelaysNoOtherVolume(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	for _, rpc := range []strict.RPC{strict.Attach, strict.Stage} {
		a.Create(rig.Volume{ID: string(rpc)})
		p.Fault(strict.Fault{RPC: rpc, VolumeID: strict.VolumeID(string(rpc)), Hold: true})
		a.Submit(rig.Job{ID: string(rpc), Volume: string(rpc)})
	}
	a.UntilLatest(string(strict.Stage), func(alloc rig.Alloc) bool { return len(alloc.Waits) == 1 && alloc.Waits[0].Step == "stage" })
	_, why := a.Waiting(string(strict.Attach), problem.StepRunning)
	require.Equal(t, "attach", why.Step)
	a.Create(rig.Volume{ID: "free"})
	a.Output(rig.Job{ID: "free", Volume: "free", Script: "touch /data/f"})
}
