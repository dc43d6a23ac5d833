package httpapi_test

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
)

func (f *fixture) jobIDs(options api.QueryOptions) (ids []string, meta *api.QueryMeta) {
	f.t.Helper()
	jobs, meta, err := f.Jobs().List(&options)
	require.NoError(f.t, err)
	for _, job := range jobs {
		ids = append(ids, job.ID)
	}
	return ids, meta
}

func TestListingsPageFilterAndBlock(t *testing.T) {
	f := start(t)
	for _, id := range []string{"c", "a", "d"} {
		f.submit(newJob(id).SetMeta("team", "red"))
	}
	f.submit(newJob("b"))

	ids, meta := f.jobIDs(api.QueryOptions{PerPage: 2, Filter: `Meta.team == "red"`})
	require.Equal(t, []string{"a", "c"}, ids)
	ids, meta = f.jobIDs(api.QueryOptions{PerPage: 2, Filter: `Meta.team == "red"`, NextToken: meta.NextToken})
	require.Equal(t, []string{"d"}, ids)
	require.Empty(t, meta.NextToken)

	ids, meta = f.jobIDs(api.QueryOptions{PerPage: 1, Reverse: true})
	require.Equal(t, []string{"d"}, ids)
	_, _, err := f.Jobs().Deregister("c", true, nil)
	require.NoError(t, err)
	ids, _ = f.jobIDs(api.QueryOptions{Reverse: true, NextToken: meta.NextToken})
	require.ElementsMatch(t, []string{"b", "a"}, ids, "a token outlives its entry")

	for filter, want := range map[string][]string{
		`Periodic is not nil`:                            nil,
		`Priority == 50 and Stop == false and ID != "a"`: {"b", "d"},
		`Meta is empty and "*" in Datacenters`:           {"b"},
		`ParentID == "" and ID matches "^d"`:             {"d"},
	} {
		ids, _ = f.jobIDs(api.QueryOptions{Filter: filter})
		require.Equal(t, want, ids, filter)
	}
	_, _, err = f.Jobs().List(&api.QueryOptions{Filter: `Colour == "red"`})
	require.ErrorContains(t, err, "Colour")

	// A query that begins late returns at once, so one that sat through a change is looked for.
	const wait = 300 * time.Millisecond
	require.Eventually(t, func() bool {
		_, meta = f.jobIDs(api.QueryOptions{Prefix: "a"})
		began, ended := time.Now(), make(chan *api.QueryMeta)
		go func() {
			_, after, _ := f.Jobs().List(&api.QueryOptions{Prefix: "a", WaitIndex: meta.LastIndex, WaitTime: wait})
			ended <- after
		}()
		f.submit(newJob("d").SetMeta("at", began.String()))
		changed := time.Since(began)
		return (<-ended).LastIndex > meta.LastIndex && changed < wait && time.Since(began) >= wait
	}, time.Minute, time.Millisecond)
}
