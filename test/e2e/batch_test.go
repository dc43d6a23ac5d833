package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/layout"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

func launches(a *rig.Agent, parent string, done func([]api.JobListStub) bool) []api.JobListStub {
	return rig.Until(a, "/v1/jobs?prefix="+url.QueryEscape(parent+"/"), done)
}

func TestAPeriodicJobSharesItsVolumeAndCatchesUpOnceAfterARestart(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "data"})
	require.Contains(t, a.Pipe(rig.Job{
		ID: "tick", Type: "batch", Volume: "data", InJob: `periodic { crons = ["* * * * * * *"] }`,
		Script: "echo $NOMAD_JOB_PARENT_ID $NOMAD_JOB_ID >>/data/f",
	}.String(), "job", "run", "-"), "Next launch: 20")
	launches(a, "tick", func(all []api.JobListStub) bool { return len(all) > 0 && all[0].Status == "dead" })

	a.Kill()
	killed := time.Now().Unix()
	rig.Eventually(t, "launches have been missed", func() bool { return time.Now().Unix() > killed+3 })
	a.Start()
	launches(a, "tick", func(all []api.JobListStub) bool { return all[len(all)-1].ID > fmt.Sprint("tick/periodic-", killed) })
	a.Berth("job", "stop", "tick")

	var want []string
	for _, child := range launches(a, "tick", func(all []api.JobListStub) bool {
		return !slices.ContainsFunc(all, func(j api.JobListStub) bool { return j.Status != "dead" })
	}) {
		require.NotContains(t, []string{fmt.Sprint("tick/periodic-", killed+1), fmt.Sprint("tick/periodic-", killed+2)}, child.ID)
		require.Contains(t, a.Berth("job", "status", "tick"), child.ID)
		want = append(want, "tick "+child.ID)
	}
	require.ElementsMatch(t, want, strings.Split(strings.TrimSpace(a.Output(rig.Job{ID: "reader", Volume: "data", Script: "cat /data/f"})), "\n"))
}

func TestASysbatchJobRunsOnceOnEachNode(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Servers: 1})
	job := rig.Job{ID: "once", Type: "sysbatch", Script: "true"}
	c.Submit(job)
	nodes := len(rig.Get[[]api.NodeListStub](c.Agent, "/v1/nodes"))
	require.Greater(t, nodes, 1)
	for round := 1; round <= 2; round++ {
		c.UntilAllocs("once", func(all []rig.Alloc) bool { return len(all) >= round*nodes })
		c.Settled("once")
		c.Run(rig.Job{ID: fmt.Sprint("later-", round)}) // The scheduler has seen the end.
		perNode := map[string]int{}
		for _, alloc := range c.Allocs("once") {
			require.Equal(t, "complete", alloc.ClientStatus)
			perNode[alloc.NodeID]++
		}
		require.Len(t, perNode, nodes)
		require.Len(t, c.Allocs("once"), round*nodes)
		c.Submit(job)
	}
}

func TestNamespacesKeepTheSameIDsApart(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	a.Plugin(strict.Settings{})
	job := making("")
	job.Script = "echo $NOMAD_NAMESPACE >>/data/f; echo [$(cat /data/f)]; exec sleep infinity"
	require.Contains(t, a.Refused(job.String(), "job", "run", "-namespace", "team", "-"), "berth namespace apply team")
	a.Pipe("name = \"team\"\nmeta { owner = \"us\" }", "namespace", "apply", "-")
	a.Berth("namespace", "apply", "-description", "ours", "team")
	a.Pipe(a.Berth("namespace", "inspect", "te"), "namespace", "apply", "-")
	require.Regexp(t, `(?s)ours.*owner=us`, a.Berth("namespace", "status", "team"))
	require.Contains(t, a.Refused("name = \"team\"\nquota = \"q\"", "namespace", "apply", "-"), "quota")

	first := a.Run(job)
	a.Printed(first, "[default]")
	a.Pipe(job.String(), "job", "run", "-timeout", "0", "-namespace", "team", "-")
	a.Printed(rig.Get[[]rig.Alloc](a, "/v1/allocations?namespace=team")[0], "[team]")
	require.Regexp(t, `(?s)db \(default\).*db \(team\)`, a.Berth("job", "status", "-namespace", "*"))

	require.Contains(t, a.Refused("", "namespace", "delete", "team"), `job "db"`)
	a.Berth("job", "stop", "-timeout", "0", "-purge", "-namespace", "team", "db")
	require.Contains(t, a.Refused("", "namespace", "delete", "team"), `volume "data[0]"`)
	a.Berth("volume", "delete", "-namespace", "team", "data[0]")
	a.Berth("namespace", "delete", "team")
	require.NotContains(t, a.Berth("namespace", "list"), "team")
	require.Equal(t, first.ID, a.Running("db").ID)
	require.Len(t, a.Volume("data[0]").WriteAllocs, 1)
}

func TestCollectionRemovesDirectoriesButNeverAVolumesHolder(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "data"})
	exists := func(alloc rig.Alloc) bool {
		_, err := os.Stat(string(layout.Root(filepath.Join(a.DataDir, "client")).Alloc(model.AllocID(alloc.ID))))
		return err == nil
	}
	done, holder := a.Run(rig.Job{ID: "done", Type: "batch", Script: "true"}), a.Run(rig.Job{ID: "db", Volume: "data"})
	a.Settled("done")
	refusal := p.Fault(strict.Fault{RPC: strict.Detach, Code: codes.Internal})
	a.Berth("job", "stop", "-detach", "db")
	p.Reached(refusal)
	require.True(t, exists(done))

	a.Berth("system", "gc")
	require.Contains(t, a.Refused("", "job", "status", "done"), "no job")
	rig.Eventually(t, "the directory has gone", func() bool { return !exists(done) })
	require.Len(t, a.Allocs("db"), 1)
	require.True(t, exists(holder))

	require.NoError(t, refusal.Clear())
	a.Settled("db")
	a.Berth("system", "gc")
	require.Empty(t, a.Allocs("db"))
	rig.Eventually(t, "the holder's directory has gone", func() bool { return !exists(holder) })
}

func TestCompletionOffersCommandsFlagsAndIDsAndRunsNothing(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	a.Run(rig.Job{ID: "web"})
	a.Submit(rig.Job{ID: "$(web)"})
	offers := func(words ...string) string { return a.Berth(append(words, "--generate-shell-completion")...) }
	require.Contains(t, offers(), "namespace:")
	require.Contains(t, offers("job"), "periodic:")
	require.Contains(t, offers("job", "stop", "-pu"), "-purge\n")
	require.Contains(t, offers("job", "stop", "web", "--"), "-purge\n")
	require.Equal(t, "web\n", offers("job", "stop", "-purge"))
	require.Equal(t, "default\n", offers("job", "stop", "-namespace"))
	require.Empty(t, offers("job", "stop", "web"))
	require.Empty(t, offers("job", "stop", "-address", "127.0.0.1:1"))
	require.False(t, *rig.Get[api.Job](a, "/v1/job/web").Stop)
	for _, shell := range []string{"bash", "zsh", "fish"} {
		require.Contains(t, a.Berth("completion", shell), "--generate-shell-completion")
	}
}
