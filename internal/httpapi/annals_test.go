package httpapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/seal"
	"github.com/berth-project/berth/internal/store"
)

func TestAFailedDeploymentRevertsToTheVersionMarkedStable(t *testing.T) {
	f := start(t)
	deploy := func(release string) string {
		job := newJob("web").SetMeta("release", release)
		job.Update = &api.UpdateStrategy{AutoRevert: new(true)}
		return f.submit(job).DeploymentID
	}
	revertsTo := func(deployment string) *uint64 {
		failed, _, err := f.Deployments().Fail(deployment, nil)
		require.NoError(t, err)
		return failed.RevertedJobVersion
	}
	deploy("a")
	before, _, err := f.Jobs().Info("web", nil)
	require.NoError(t, err)
	marked, _, err := f.Jobs().Stable("web", 0, true, nil)
	require.NoError(t, err)
	after, _, err := f.Jobs().Info("web", nil)
	require.NoError(t, err)
	require.Equal(t, []bool{false, true}, []bool{*before.Stable, *after.Stable})
	require.Equal(t, []uint64{*before.JobModifyIndex, *before.JobModifyIndex}, []uint64{marked.JobModifyIndex, *after.JobModifyIndex})
	require.Equal(t, new(uint64(0)), revertsTo(deploy("b")))

	_, _, err = f.Jobs().Stable("web", 0, false, nil)
	require.NoError(t, err)
	require.Nil(t, revertsTo(deploy("c")))
	_, _, err = f.Jobs().Stable("web", 9, true, nil)
	require.ErrorContains(t, err, "no version 9")
	require.Contains(t, f.send("PUT", "/v1/job/web/stable", `{"JobID": "other"}`).body, `the body names "other"`)

	newest, meta, err := f.Jobs().Deployments("web", false, &api.QueryOptions{PerPage: 1, Filter: `Status == "failed"`})
	require.NoError(t, err)
	older, _, err := f.Jobs().Deployments("web", false, &api.QueryOptions{NextToken: meta.NextToken, Filter: `Status == "failed"`})
	require.NoError(t, err)
	require.Equal(t, []int{1, 1}, []int{len(newest), len(older)})
	require.Equal(t, []uint64{3, 1}, []uint64{newest[0].JobVersion, older[0].JobVersion})
}

func TestScalingEventsAreKeptUntilThePurge(t *testing.T) {
	f := start(t)
	job := newJob("web")
	job.Datacenters = []string{"elsewhere"}
	f.submit(job)
	events := func() []api.ScalingEvent {
		status, _, err := f.Jobs().ScaleStatus("web", nil)
		require.NoError(t, err)
		return status.TaskGroups["main"].Events
	}
	scaled, _, err := f.Jobs().Scale("web", "main", new(3), "busy", false, map[string]any{"load": 0.5}, nil)
	require.NoError(t, err)
	noted, _, err := f.Jobs().Scale("web", "main", nil, "no metrics", true, nil, nil)
	require.NoError(t, err)
	require.Empty(t, noted.EvalID)
	require.Equal(t, scaled.JobModifyIndex, noted.JobModifyIndex)
	for body, says := range map[string]string{
		`{"Target": {"Group": "other"}, "Count": 1}`:                                    `no group "other"`,
		`{"Target": {"Group": "main"}, "Count": -1}`:                                    "count",
		`{"Target": {"Group": "main"}, "Count": 1, "JobModifyIndex": 1}`:                "Enforcing job modify index",
		`{"Target": {"Group": "main"}, "Count": 1, "Error": true}`:                      "cannot have a Count",
		`{"Target": {"Group": "main"}}`:                                                 "needs a Count",
		`{"Target": {"Group": "main"}, "Message": "` + strings.Repeat("x", 5000) + `"}`: "4 KiB",
	} {
		require.Contains(t, f.send("PUT", "/v1/job/web/scale", body).body, says)
	}
	got := events()
	require.Len(t, got, 2, "a refusal is no event")
	require.Equal(t, []api.ScalingEvent{
		{PreviousCount: 3, Error: true, Message: "no metrics", Time: got[0].Time},
		{Count: new(int64(3)), PreviousCount: 1, Message: "busy", Meta: map[string]any{"load": 0.5}, EvalID: &scaled.EvalID, Time: got[1].Time},
	}, got)

	for i := range 50 {
		_, _, err = f.Jobs().Scale("web", "main", nil, fmt.Sprint(i), false, nil, nil)
		require.NoError(t, err)
	}
	got = events()
	require.Equal(t, []string{"49", "0"}, []string{got[0].Message, got[len(got)-1].Message})

	_, _, err = f.Jobs().Deregister("web", true, nil)
	require.NoError(t, err)
	for s := f.server.State(); s.Job(model.JobKey{Namespace: "default", ID: "web"}) != nil; {
		s = f.server.WaitPast(t.Context(), s.Index)
	}
	f.submit(job)
	require.Empty(t, events())
}

func TestAJobIsScaledWhileAServerIsNotUpgraded(t *testing.T) {
	ring, err := seal.OpenRing(t.TempDir())
	require.NoError(t, err)
	// A server that names no format counts as an earlier version.
	f := startOn(t, store.Embedded{Dir: t.TempDir(), Keyring: store.Keyring{Ring: ring}})
	job := newJob("web")
	job.Datacenters = []string{"elsewhere"}
	f.submit(job)
	_, _, err = f.Jobs().Scale("web", "main", nil, "only a note", false, nil, nil)
	require.ErrorContains(t, err, "needs every server to be upgraded")

	_, _, err = f.Jobs().Scale("web", "main", new(3), "busy", false, nil, nil)
	require.NoError(t, err)
	status, _, err := f.Jobs().ScaleStatus("web", nil)
	require.NoError(t, err)
	require.Equal(t, 3, status.TaskGroups["main"].Desired)
	require.Empty(t, status.TaskGroups["main"].Events)
}
