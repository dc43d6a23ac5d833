package e2e

import (
	"fmt"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

var (
	upCalls   = []strict.RPC{strict.Attach, strict.Stage, strict.Publish}
	downCalls = []strict.RPC{strict.Unpublish, strict.Unstage, strict.Detach}
	moments   = map[string]strict.Moment{"before": strict.Before, "after": strict.After}
)

// crash is one way of dying during a call.
type crash struct {
	*rig.Agent
	plugin *rig.Plugin
	victim string
	fault  strict.Fault
}

// eachCrash runs the test with each victim killed before and after the effect of each call.
func eachCrash(t *testing.T, rpcs []strict.RPC, test func(*testing.T, crash)) {
	eachCrashWith(t, strict.Settings{}, rpcs, test)
}

func eachCrashWith(t *testing.T, settings strict.Settings, rpcs []strict.RPC, test func(*testing.T, crash)) {
	sandbox.Parallel(t)
	for _, victim := range []string{"agent", "plugin"} {
		for _, rpc := range rpcs {
			for name, when := range moments {
				t.Run(fmt.Sprint(victim, " ", name, " ", rpc), func(t *testing.T) {
					if !enter(t) {
						return
					}
					a := rig.Start(t)
					test(t, crash{a, a.Plugin(settings), victim, strict.Fault{RPC: rpc, When: when, Times: 1, Hold: true}})
				})
			}
		}
	}
}

// during provokes the call, and kills the victim while it is in flight. The agent is
// back before the call goes on, so the call overlaps with what the new agent does.
func (c crash) during(provoke, meanwhile func()) {
	hold := c.plugin.Fault(c.fault)
	provoke()
	call := c.plugin.Reached(hold)
	if meanwhile != nil {
		meanwhile()
	}
	if c.victim == "agent" {
		c.Kill()
		c.Start()
	} else {
		require.NoError(c.T, c.plugin.Kill(rig.Context(c.T), call.Process))
	}
	require.NoError(c.T, hold.Clear())
}

// background runs a command whose outcome a crash makes uncertain. wait returns when it has ended.
func (c crash) background(input string, args ...string) (start, wait func()) {
	done := make(chan rig.Result, 1)
	return func() { go func() { done <- rig.Command(c.T, input, args...) }() }, func() {
		if result := <-done; c.victim == "plugin" {
			require.Zero(c.T, result.Code, result.Output)
		}
	}
}

func (c crash) requireNoVolumes() {
	rig.Until(c.Agent, "/v1/volumes?type=csi", func(all []api.CSIVolumeListStub) bool { return len(all) == 0 })
	left, err := c.plugin.Volumes()
	require.NoError(c.T, err)
	require.Empty(c.T, left)
	c.plugin.Clean()
}

var writer = rig.Job{ID: "db", Volume: "v", InGroup: rig.NoRetries, Script: "echo x >>/data/f; cat /data/f; exec sleep infinity"}

func TestKillOnTheWayUp(t *testing.T) {
	eachCrash(t, upCalls, func(t *testing.T, c crash) {
		c.Create(rig.Volume{ID: "v"})
		c.during(func() { c.Submit(writer) }, nil)
		c.Printed(c.Running("db"), "x\n")
		c.Berth("job", "stop", "db")
		require.Len(t, c.Settled("db"), 1)
		c.plugin.Clean()
	})
}

func TestKillOnTheWayUpOfAJobThatIsStopped(t *testing.T) {
	eachCrash(t, upCalls, func(t *testing.T, c crash) {
		c.Create(rig.Volume{ID: "v"})
		c.during(func() { c.Submit(writer) }, func() { c.Berth("job", "stop", "-detach", "db") })
		require.Zero(t, c.Settled("db")[0].TaskStates["main"].StartedAt)
		c.plugin.Clean()
	})
}

func TestKillOnTheWayDown(t *testing.T) {
	eachCrash(t, downCalls, func(t *testing.T, c crash) {
		c.Create(rig.Volume{ID: "v"})
		c.Printed(c.Run(writer), "x\n")
		c.during(func() { c.Berth("job", "stop", "-detach", "db") }, nil)
		c.Settled("db")
		c.plugin.Clean()
		require.Equal(t, "x\n", c.Output(rig.Job{ID: "next", Volume: "v", Script: "cat /data/f"}))
	})
}

func TestKillDuringCreate(t *testing.T) {
	eachCrash(t, []strict.RPC{strict.Create}, func(_ *testing.T, c crash) {
		start, wait := c.background(rig.Volume{ID: "v"}.String(), "volume", "create", "-")
		c.during(start, nil)
		wait()
		rig.Until(c.Agent, "/v1/volume/csi/v", func(v nomadcompat.VolumeView) bool { return v.State == "ready" })
		c.Berth("volume", "delete", "v")
		c.requireNoVolumes()
	})
}

func TestKillDuringValidate(t *testing.T) {
	eachCrash(t, []strict.RPC{strict.Validate}, func(t *testing.T, c crash) {
		require.NoError(t, c.plugin.Seed(strict.Volume{ID: "v"}))
		start, wait := c.background(rig.Volume{ID: "v"}.String(), "volume", "register", "-")
		c.during(start, nil)
		wait()
		rig.Until(c.Agent, "/v1/volumes?type=csi", func(all []api.CSIVolumeListStub) bool { return len(all) == 1 })
		c.Berth("volume", "delete", "v")
		c.requireNoVolumes()
	})
}

func TestKillDuringDelete(t *testing.T) {
	eachCrash(t, []strict.RPC{strict.Delete}, func(_ *testing.T, c crash) {
		c.Create(rig.Volume{ID: "v"})
		start, wait := c.background("", "volume", "delete", "v")
		c.during(start, nil)
		wait()
		c.requireNoVolumes()
	})
}

func TestOnePassingErrorOnEachCallCostsNoAllocation(t *testing.T) {
	for _, code := range []codes.Code{codes.Internal, codes.Unavailable, codes.Aborted, codes.DeadlineExceeded, codes.ResourceExhausted} {
		for name, when := range moments {
			t.Run(fmt.Sprint(code, " ", name), func(t *testing.T) {
				if !enter(t) {
					return
				}
				a := rig.Start(t)
				p := a.Plugin(strict.Settings{})
				require.NoError(t, p.Seed(strict.Volume{ID: "seeded"}))
				var twice []strict.RPC
				for _, rpc := range []strict.RPC{strict.Validate, strict.Create, strict.Attach, strict.Stage, strict.Publish,
					strict.Unpublish, strict.Unstage, strict.Detach, strict.Delete} {
					p.Fault(strict.Fault{RPC: rpc, Times: 1, When: when, Code: code, Message: "a passing error"})
					twice = append(twice, rpc, rpc)
				}

				a.Register(rig.Volume{ID: "seeded"})
				a.Create(rig.Volume{ID: "v"})
				a.Printed(a.Run(writer), "x\n")
				a.Berth("job", "stop", "db")
				a.Berth("volume", "delete", "v")

				allocs := a.Allocs("db")
				require.Len(t, allocs, 1)
				require.Equal(t, "complete", allocs[0].ClientStatus)
				require.Zero(t, allocs[0].TaskStates["main"].Restarts)
				require.Equal(t, twice, p.Sequence())
				p.Clean()
			})
		}
	}
}

func TestAnUndoThatIsRefusedForEverCanBeDropped(t *testing.T) {
	for _, rpc := range downCalls {
		t.Run(string(rpc), func(t *testing.T) {
			if !enter(t) {
				return
			}
			a := rig.Start(t)
			p := a.Plugin(strict.Settings{})
			a.Create(rig.Volume{ID: "v"})
			a.Run(writer)
			node := a.Running("db").NodeID
			require.Contains(t, a.Refused("", "volume", "detach", "v", node), "in use")

			p.Fault(strict.Fault{RPC: rpc, When: strict.After, Code: codes.NotFound, Message: "never heard of it"})
			a.Berth("job", "stop", "-detach", "db")
			_, why := a.Waiting("db", problem.PluginNotFound)
			require.Contains(t, why.PluginSaid, "never heard of it")
			require.Contains(t, why.WayOut, "berth volume detach")

			a.Berth("volume", "detach", "v", node)
			a.Settled("db")
			a.NothingMounted()
			require.Empty(t, a.Volume("v").Attachments)
		})
	}
}

func TestDetachDropsNothingThatIsStillMounted(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	node := a.Run(writer).NodeID
	refusal := p.Fault(strict.Fault{RPC: strict.Unpublish, Code: codes.NotFound})
	a.Berth("job", "stop", "-detach", "db")
	a.Waiting("db", problem.PluginNotFound)

	detached := make(chan rig.Result)
	go func() { detached <- rig.Command(t, "", "volume", "detach", "v", node) }()
	a.Waiting("db", problem.StillMounted)
	require.Empty(t, p.Made(strict.Unstage, strict.Detach))
	require.NoError(t, refusal.Clear())
	require.Zero(t, (<-detached).Code)
	p.Clean()
}
