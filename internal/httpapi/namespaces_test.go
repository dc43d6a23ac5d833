package httpapi_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/hashicorp/nomad/api/contexts"
	"github.com/stretchr/testify/require"
)

func TestLifeOfANamespace(t *testing.T) {
	f := start(t)
	job, volume, in := newJob("web"), newVolume("data"), &api.WriteOptions{Namespace: "team"}
	_, _, err := f.Jobs().Register(job, in)
	require.ErrorContains(t, err, "berth namespace apply team")
	_, _, err = f.CSIVolumes().Create(volume, in)
	require.ErrorContains(t, err, "berth namespace apply team")
	for says, n := range map[string]*api.Namespace{"cannot name": {Name: "a/b"}, "quota is not supported": {Name: "team", Quota: "q"}} {
		_, err = f.Namespaces().Register(n, nil)
		require.ErrorContains(t, err, says)
	}

	_, err = f.Namespaces().Register(&api.Namespace{Name: "team"}, &api.WriteOptions{Namespace: "*"})
	require.NoError(t, err)
	_, _, err = f.CSIVolumes().Create(volume, in)
	require.NoError(t, err)
	for name, says := range map[string]string{"team": `holds volume "data"`, "default": "cannot be deleted", "te": "not found"} {
		_, err = f.Namespaces().Delete(name, nil)
		require.ErrorContains(t, err, says)
	}
	require.NoError(t, f.CSIVolumes().Deregister("data", false, in))
	_, _, err = f.Variables().Create(&api.Variable{Path: "key", Items: api.VariableItems{"a": "b"}}, in)
	require.NoError(t, err)
	_, err = f.Namespaces().Delete("team", nil)
	require.ErrorContains(t, err, `holds variable "key"`)
	_, err = f.Variables().Delete("key", in)
	require.NoError(t, err)
	_, err = f.Namespaces().Delete("team", nil)
	require.NoError(t, err)
	all, _, err := f.Namespaces().List(nil)
	require.NoError(t, err)
	require.Len(t, all, 1)
}

func TestLifeOfANodePool(t *testing.T) {
	f := start(t)
	_, err := f.NodePools().Register(&api.NodePool{Name: "drain", Description: "named as a node's route"}, nil)
	require.NoError(t, err)
	job := newJob("web")
	job.NodePool = new("drain")
	f.submit(job)
	for pool, want := range map[string][2]int{"drain": {1, 0}, "default": {0, 1}, "all": {0, 1}} {
		jobs, _, err := f.NodePools().ListJobs(pool, nil)
		require.NoError(t, err)
		nodes, _, err := f.NodePools().ListNodes(pool, nil)
		require.NoError(t, err)
		require.Equal(t, want, [2]int{len(jobs), len(nodes)}, pool)
	}
	_, err = f.NodePools().Delete("drain", nil)
	require.ErrorContains(t, err, `has job "web"`)
	_, _, err = f.Jobs().Deregister("web", false, nil)
	require.NoError(t, err)
	_, err = f.NodePools().Delete("drain", nil)
	require.NoError(t, err)
	require.Equal(t, http.StatusNotFound, f.send("GET", "/v1/node/pool/drain", "").status)
}

func TestAForcedLaunchIsAJobOfItsOwn(t *testing.T) {
	f := start(t)
	job := newJob("team/report")
	job.Type, job.Periodic = new("batch"), &api.PeriodicConfig{Spec: new("0 0 1 1 * 2099")}
	f.submit(job)
	require.JSONEq(t, "[]", f.send("GET", "/v1/allocations", "").body)
	require.Equal(t, http.StatusOK, f.send("PUT", "/v1/job/team%2Freport/periodic/force", "").status)

	children, _ := f.jobIDs(api.QueryOptions{Filter: `ParentID == "team/report" and Periodic is nil`})
	require.Len(t, children, 1)
	require.Contains(t, f.send("GET", "/v1/job/"+children[0], "").body, `"ParentID":"team/report"`)
	require.Equal(t, http.StatusOK, f.send("GET", "/v1/job/"+children[0]+"/summary", "").status)
	summary, _, err := f.Jobs().Summary("team/report", nil)
	require.NoError(t, err)
	require.EqualValues(t, 1, summary.Children.Sum())
	_, _, err = f.Jobs().PeriodicForce(children[0], nil)
	require.ErrorContains(t, err, "not periodic")
}

func TestSearch(t *testing.T) {
	f := start(t)
	for i := range 21 {
		_, _, err := f.Jobs().Register(newJob(fmt.Sprint("web-", i)), nil)
		require.NoError(t, err)
	}
	found, _, err := f.Search().PrefixSearch("web", contexts.Jobs, nil)
	require.NoError(t, err)
	require.Len(t, found.Matches[contexts.Jobs], 20)
	require.True(t, found.Truncations[contexts.Jobs])
	for namespace, want := range map[string][]string{"other": nil, "*": {"web-2", "web-20"}} {
		found, _, err = f.Search().PrefixSearch("web-2", contexts.All, &api.QueryOptions{Namespace: namespace})
		require.NoError(t, err)
		require.Equal(t, want, found.Matches[contexts.Jobs])
	}
	found, _, err = f.Search().PrefixSearch(nodeID[:9], contexts.All, nil)
	require.NoError(t, err)
	require.Equal(t, []string{nodeID}, found.Matches[contexts.Nodes])
	_, _, err = f.Search().PrefixSearch("", "colours", nil)
	require.ErrorContains(t, err, "Context")

	near, _, err := f.Search().FuzzySearch("B-20", contexts.Jobs, nil)
	require.NoError(t, err)
	require.Equal(t, []api.FuzzyMatch{{ID: "web-20", Scope: []string{"default", "web-20"}}}, near.Matches[contexts.Jobs])
	near, _, err = f.Search().FuzzySearch("true", contexts.All, nil)
	require.NoError(t, err)
	require.Equal(t, api.FuzzyMatch{ID: "/bin/true", Scope: []string{"default", "web-0", "main", "work"}}, near.Matches[contexts.Commands][0])
}
