package httpapi_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
)

func TestAJobForAnotherRegionNeverRunsHereUnannounced(t *testing.T) {
	f := start(t)
	job, east := newJob("web"), &api.WriteOptions{Region: "east"}
	_, _, err := f.Jobs().Plan(job, false, east)
	require.ErrorContains(t, err, `"region"`)
	_, _, err = f.Jobs().Register(job, east)
	require.ErrorContains(t, err, `"region"`)

	job.Region = new("east")
	submitted, _, err := f.Jobs().Register(job, east)
	require.NoError(t, err)
	require.Contains(t, submitted.Warnings, "region has no effect")
}

func TestAChangeToTheSourceAloneIsKeptWithoutANewVersion(t *testing.T) {
	f := start(t)
	for _, c := range []struct {
		sent *api.JobSubmission
		kept string
	}{
		{&api.JobSubmission{Source: "# first", Format: "hcl2"}, "# first"},
		{&api.JobSubmission{Source: "# second", Format: "hcl2"}, "# second"},
		{nil, "# second"},
	} {
		_, _, err := f.Jobs().RegisterOpts(newJob("web"), &api.RegisterOptions{Submission: c.sent}, nil)
		require.NoError(t, err)
		job, _, err := f.Jobs().Info("web", nil)
		require.NoError(t, err)
		require.Zero(t, *job.Version)
		stored, _, err := f.Jobs().Submission("web", 0, nil)
		require.NoError(t, err)
		require.Equal(t, c.kept, stored.Source)
	}
}
