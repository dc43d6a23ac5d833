package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

func making(more string) rig.Job {
	return rig.Job{
		ID: "db", Volume: "data", InVolume: "create {\nplugin_id = \"strict\"\ncapacity_min = \"1GiB\"\n" + more + "\n}",
		Script: "echo ${NOMAD_ALLOC_INDEX} >>/data/f; echo $(cat /data/f)$(env | grep hunter2).; exec sleep infinity",
	}
}

func running(a *rig.Agent, job string) []rig.Alloc {
	return slices.DeleteFunc(a.Allocs(job), func(alloc rig.Alloc) bool { return alloc.DesiredStatus != "run" })
}

func TestAJobMakesItsVolumesWhereItCanRunAndFindsThemAgain(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Servers: 1})
	p := c.Plugin(strict.Settings{Topology: true}, model.FencingNone)
	job := making(`secrets { key = "hunter2" }`)
	job.Count, job.InGroup = 3, "constraint { distinct_hosts = true }"
	c.Run(job)
	for _, alloc := range running(c.Agent, "db") {
		index := alloc.Name[len("db.main[") : len(alloc.Name)-1]
		c.Printed(alloc, index+".")
		require.Equal(t, "csi-"+alloc.NodeName, c.Volume("data[" + index + "]").Topologies[0].Segments[strict.TopologyKey])
	}

	c.Pipe(strings.Replace(job.String(), "count = 3", "count = 0", 1), "job", "run", "-")
	c.Settled("db")
	p.Clean()
	c.Run(job)
	again := running(c.Agent, "db")
	require.Len(t, again, 3)
	for _, alloc := range again {
		index := alloc.Name[len("db.main[") : len(alloc.Name)-1]
		c.Printed(alloc, index+" "+index+".")
	}
	c.Berth("job", "stop", "-purge", "db")
	require.Len(t, p.Made(strict.Create), 3)
	require.Empty(t, p.Made(strict.Delete))
	p.Clean()
}

func TestAnEphemeralVolumeLivesAsLongAsItsAllocation(t *testing.T) {
	eachCrash(t, []strict.RPC{strict.Create, strict.Delete}, func(t *testing.T, c crash) {
		job := making("ephemeral = true")
		first := c.Run(job)
		c.Printed(first, "0.")
		job.InTask = `env { VERSION = "2" }`
		c.during(func() { c.Submit(job) }, nil)
		second := c.UntilLatest("db", func(a rig.Alloc) bool { return a.ID != first.ID && a.ClientStatus == "running" })
		require.Equal(t, "0.", c.Printed(second, "."))
		rig.Until(c.Agent, "/v1/volumes", func(all []nomadcompat.VolumeStubView) bool { return len(all) == 1 })

		c.Berth("job", "stop", "-purge", "db")
		c.requireNoVolumes()
	})
}

func TestAVolumeThatCannotBeMadeSaysWhy(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	fault := p.Fault(strict.Fault{RPC: strict.Create, Code: codes.InvalidArgument, Message: "no such tier"})
	a.Submit(making(`parameters { tier = "gold" }`))
	require.Contains(t, a.Blocked("db", problem.PluginRefused).PluginSaid, "no such tier")
	require.Len(t, p.Made(strict.Create), 1)

	require.NoError(t, fault.Clear())
	a.Run(making(`parameters { tier = "silver" }`))
	require.Contains(t, a.Pipe(making(`parameters { tier = "bronze" }`).String(), "job", "run", "-"), "keeps its own spec")
	require.Equal(t, "silver", a.Volume("data[0]").Parameters["tier"])
}
