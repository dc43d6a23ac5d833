package e2e

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

func (tf terraform) job() {
	t, jobs := tf.T, tf.API.Jobs()
	_, _, err := jobs.Info("site", tfRead())
	require.True(t, forgets(err), "%v", err)
	first := tf.applyJob(0, "v0")
	second := tf.applyJob(first, "v1")
	require.Greater(t, second, first)

	job, _ := tf.parseJob("v2")
	_, _, err = jobs.EnforceRegister(job, first, tfWrite())
	require.ErrorContains(t, err, "(Enforcing job modify index ")

	for _, purge := range []bool{false, true} {
		_, _, err = jobs.Deregister("site", purge, tfWrite())
		require.NoError(t, err)
		read, _, err := jobs.Info("site", tfRead())
		require.Equal(t, purge, forgets(err), "%v", err)
		require.True(t, purge || *read.Stop)
	}
	tf.applyJob(0, "v0")
	_, _, err = jobs.Deregister("site", true, tfWrite())
	require.NoError(t, err)
}

// parseJob stands in for the provider's own parser. The source has what a careless server would tidy.
func (tf terraform) parseJob(release string) (*api.Job, *api.JobSubmission) {
	source := "# <naïve> & \"odd\"\r\nvariable \"release\" {}\n\n" + rig.Job{
		ID: "site", InJob: fmt.Sprintf("namespace = %q\ndatacenters = [\"dc1\"]", terraformNamespace),
		InGroup: "update {\nmin_healthy_time = \"0s\"\n}\nmeta {\nrelease = var.release\n}",
	}.String() + "\t \n"
	var parsed api.JobRegisterRequest
	require.NoError(tf.T, json.Unmarshal([]byte(tf.Pipe(source, "job", "run", "-output", "-var", "release="+release, "-")), &parsed))
	return parsed.Job, &api.JobSubmission{Source: source, Format: "hcl2", VariableFlags: map[string]string{"release": release}}
}

// applyJob plans, registers, monitors and reads back, as with detach = false. It takes and returns the state's modify_index.
func (tf terraform) applyJob(known uint64, release string) uint64 {
	t, jobs := tf.T, tf.API.Jobs()
	job, submission := tf.parseJob(release)
	plan, _, err := jobs.PlanOpts(job, &api.PlanOptions{}, tfWrite())
	require.NoError(t, err)
	require.Equal(t, known, plan.JobModifyIndex)
	registered, _, err := jobs.RegisterOpts(job, &api.RegisterOptions{EnforceIndex: true, ModifyIndex: known, Submission: submission}, tfWrite())
	require.NoError(t, err)
	require.Empty(t, strings.TrimSpace(registered.Warnings))

	const in = "?namespace=" + terraformNamespace
	eval := rig.Until(tf.Agent, "/v1/evaluation/"+registered.EvalID+in, func(e api.Evaluation) bool { return e.Status == api.EvalStatusComplete })
	require.Empty(t, eval.NextEval)
	require.NotEmpty(t, eval.DeploymentID)
	rig.Until(tf.Agent, "/v1/deployment/"+eval.DeploymentID+in, func(d api.Deployment) bool { return d.Status == api.DeploymentStatusSuccessful })

	read, _, err := jobs.Info("site", tfRead())
	require.NoError(t, err)
	require.Equal(t, registered.JobModifyIndex, *read.JobModifyIndex, "a deployment must not move the index")
	job.Canonicalize()
	compared := func(j *api.Job) api.Job {
		return api.Job{ID: j.ID, Name: j.Name, Namespace: j.Namespace, Type: j.Type, Region: j.Region, Datacenters: j.Datacenters, TaskGroups: j.TaskGroups}
	}
	require.Equal(t, compared(job), compared(read))
	stored, _, err := jobs.Submission("site", int(*read.Version), tfRead())
	require.NoError(t, err)
	require.Equal(t, submission, stored)
	allocs, _, err := jobs.Allocations("site", false, tfRead())
	require.NoError(t, err)
	require.NotEmpty(t, allocs)
	return *read.JobModifyIndex
}
