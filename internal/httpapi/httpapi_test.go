package httpapi_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

const jobBody = `{"Job": {"ID": "web", "TaskGroups": [{"Name": "main", "Tasks": [
	{"Name": "work", "Driver": "exec", "Config": {"command": "/bin/true"}, "Kill_timeout": 0, "Retired": null}]}]}}`

func TestRefusalsNameTheirCauseAndChangeNothing(t *testing.T) {
	f := start(t)
	for _, c := range []struct {
		request, body string
		status        int
		says          string
	}{
		{"GET /v1/nothing", "", 404, "no route /v1/nothing"},
		{"DELETE /v1/volume/csi//delete", "", 404, "no route"},
		{"DELETE /v1/jobs", "", 405, "takes GET, POST, PUT"},
		{"GET /v1/jobs?filter=x", "", 400, `"filter" must be an expression`},
		{"GET /v1/job/web?per_page=5", "", 400, `does not take the parameter "per_page"`},
		{"GET /v1/jobs?next_token=.", "", 400, `"next_token"`},
		{"GET /v1/jobs?region=east", "", 400, `"region"`},
		{"DELETE /v1/job/web?region=east", "", 400, `"region"`},
		{"PUT /v1/jobs?region=east", `{}`, 400, "has no job"},
		{"GET /v1/evaluation/e?region=east", "", 404, "not found"},
		{"GET /v1/jobs?index=x", "", 400, `"index"`},
		{"GET /v1/jobs?index=1&wait=5", "", 400, `"wait"`},
		{"GET /v1/jobs?prefix=%zz", "", 400, "malformed"},
		{"GET /v1/volumes?type=disk", "", 400, `"type"`},
		{"GET /v1/job/web", "", 404, `job "web" not found`},
		{"GET /v1/allocation/a", "", 404, "not found"},
		{"GET /v1/evaluation/e", "", 404, "not found"},
		{"GET /v1/plugin/csi/p", "", 404, "not found"},
		{"DELETE /v1/job/web?purge=maybe", "", 400, `"purge"`},
		{"DELETE /v1/job/web?namespace=*", "", 400, "one namespace"},
		{"DELETE /v1/volume/csi/v/detach", "", 400, `"node"`},
		{"PUT /v1/volume/csi/v/accept", "", 404, "not found"},
		{"PUT /v1/jobs", "", 400, "needs a JSON body"},
		{"PUT /v1/jobs", `{"Job": `, 400, "not valid JSON"},
		{"PUT /v1/jobs", `[]`, 400, "not a JSON object"},
		{"PUT /v1/jobs", `{}`, 400, "has no job"},
		{"PUT /v1/jobs", `{"Job": {"Priority": "high"}}`, 400, "Priority takes int"},
		{"PUT /v1/jobs", `{"Job": {"ID": "a", "TaskGroups": [null]}}`, 400, "null entry"},
		{"PUT /v1/jobs", `{"PreserveCounts": true}`, 400, "has no job"},
		{"PUT /v1/job/web/scale", `{"Count": 1}`, 404, "not found"},
		{"PUT /v1/deployment/fail/d", "", 404, "not found"},
		{"PUT /v1/deployment/promote/d", "{}", 400, "set All"},
		{"PUT /v1/jobs", strings.Repeat(" ", 4<<20+1), 400, "larger than 4 MiB"},
		{"PUT /v1/jobs?namespace=other", jobBody, 400, "namespace"},
		{"PUT /v1/job/other", jobBody, 400, `URL names the job "other"`},
		{"PUT /v1/jobs/parse", `{"JobHCL": "job {"}`, 400, "input.hcl:1:"},
		{"PUT /v1/volume/csi/a", `{"Volumes": [null]}`, 400, "exactly one volume"},
		{"PUT /v1/volume/csi/a/create", `{"Volumes": [{"ID": "b"}]}`, 400, `URL names the volume "a"`},
		{"PUT /v1/volume/csi/a", `{"Volumes": [{"ID": "a", "MountOptions": {"MountFlags": ["[REDACTED]"]}}]}`, 400, "the real ones"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		got := f.send(method, path, c.body)
		require.Equal(t, c.status, got.status, "%s: %s", c.request, got.body)
		require.Contains(t, got.body, c.says, c.request)
		require.Contains(t, got.header.Get("Content-Type"), "text/plain", c.request)
	}
	require.Empty(t, slices.Collect(f.server.State().Jobs()))
	require.Empty(t, slices.Collect(f.server.State().Volumes()))

	require.Equal(t, http.StatusOK, f.send("POST", "/v1/job/web", jobBody).status)
	require.Len(t, slices.Collect(f.server.State().Jobs()), 1)
}

func TestEmptyListingsAreNotNull(t *testing.T) {
	f := start(t)
	for _, path := range []string{"jobs", "allocations", "evaluations", "volumes?type=csi", "volumes?type=host", "nodes?prefix=ff", "plugins?prefix=ff"} {
		got := f.send("GET", "/v1/"+path, "")
		require.JSONEq(t, "[]", got.body, path)
		require.NotEmpty(t, got.header.Get("X-Nomad-Index"), path)
		require.Equal(t, "0", got.header.Get("X-Nomad-LastContact"), path)
		require.Equal(t, "true", got.header.Get("X-Nomad-KnownLeader"), path)
	}
}

func TestWebPagesCannotWrite(t *testing.T) {
	f := start(t)
	require.Equal(t, http.StatusForbidden, f.send("POST", "/v1/jobs", jobBody, "Origin", "https://site.example").status)
	require.Equal(t, http.StatusForbidden, f.send("POST", "/v1/jobs", jobBody, "Sec-Fetch-Site", "cross-site").status)
	require.Equal(t, http.StatusForbidden, f.send("POST", "/v1/jobs", jobBody, "Origin", "http://site.example", "Host", "site.example").status)
	require.Empty(t, slices.Collect(f.server.State().Jobs()))
	require.Equal(t, http.StatusOK, f.send("POST", "/v1/jobs", jobBody, "Origin", f.url).status)
}

func TestUnknownFieldsDrawWarnings(t *testing.T) {
	f := start(t)
	warnings := func(body string) string {
		var reply api.JobRegisterResponse
		require.NoError(t, json.Unmarshal([]byte(f.send("PUT", "/v1/jobs", body).body), &reply))
		return reply.Warnings
	}
	require.Equal(t, "Job.TaskGroups[0].Tasks[0].Kill_timeout: unknown field, which has no effect", warnings(jobBody))
	require.Empty(t, warnings(fmt.Sprintf(`{"Job": %s}`, f.send("GET", "/v1/job/web", "").body)))
}

func TestBlockingQueries(t *testing.T) {
	f := start(t)
	f.submit(newJob("first"))
	_, meta, err := f.Jobs().List(nil)
	require.NoError(t, err)

	began := time.Now()
	_, idle, err := f.Jobs().List(&api.QueryOptions{WaitIndex: meta.LastIndex, WaitTime: 50 * time.Millisecond})
	require.NoError(t, err)
	require.Equal(t, meta.LastIndex, idle.LastIndex)
	require.GreaterOrEqual(t, time.Since(began), 50*time.Millisecond)

	woken := make(chan []*api.JobListStub)
	go func() {
		jobs, _, _ := f.Jobs().List(&api.QueryOptions{WaitIndex: meta.LastIndex})
		woken <- jobs
	}()
	f.submit(newJob("second"))
	require.Len(t, <-woken, 2)
}

func TestLifeOfAJob(t *testing.T) {
	f := start(t)
	f.submit(newJob("team/db-old"))
	eval := f.submit(newJob("team/db"))
	require.Empty(t, eval.FailedTGAllocs)

	matches, _, err := f.Jobs().PrefixList("team/db")
	require.NoError(t, err)
	require.Equal(t, "team/db", matches[0].ID)
	require.Equal(t, 1, matches[0].JobSummary.Summary["main"].Starting)
	require.Equal(t, 200, f.send("GET", "/v1/job/team%2Fdb/deployment", "").status)
	require.JSONEq(t, "[]", f.send("GET", "/v1/jobs?namespace=other", "").body)

	changed, source := newJob("team/db").SetMeta("a", "b"), &api.JobSubmission{Source: "text", Format: "hcl2"}
	_, _, err = f.Jobs().EnforceRegister(changed, 0, nil)
	require.ErrorContains(t, err, "Enforcing job modify index")
	_, _, err = f.Jobs().RegisterOpts(changed, &api.RegisterOptions{EnforceIndex: true, ModifyIndex: matches[0].JobModifyIndex, Submission: source}, nil)
	require.NoError(t, err)
	versions, _, _, err := f.Jobs().Versions("team/db", false, nil)
	require.NoError(t, err)
	require.Equal(t, []uint64{1, 0}, []uint64{*versions[0].Version, *versions[1].Version})
	stored, _, err := f.Jobs().Submission("team/db", 1, nil)
	require.NoError(t, err)
	require.Equal(t, source, stored)

	_, _, err = f.Jobs().Deregister("team/db-o", true, nil)
	require.ErrorContains(t, err, "404")
	_, _, err = f.Jobs().Deregister("team/db", true, nil)
	require.NoError(t, err)
	_, _, err = f.Jobs().Info("team/db", nil)
	require.ErrorContains(t, err, "404")
	matches, _, err = f.Jobs().List(nil)
	require.NoError(t, err)
	require.Len(t, matches, 1)
	require.Contains(t, f.send("GET", "/v1/allocations?job=team%2Fdb", "").body, `"Settled":false`)
}

func TestBlockedGroupFailsItsEvaluation(t *testing.T) {
	f := start(t)
	job := newJob("far")
	job.Datacenters = []string{"elsewhere"}
	require.Contains(t, f.submit(job).FailedTGAllocs, "main")
	require.Contains(t, f.send("GET", "/v1/job/far", "").body, `"Code":"no-node"`)
}

func TestValidateAndParse(t *testing.T) {
	f := start(t)
	job, err := f.Jobs().ParseHCLOpts(&api.JobsParseRequest{Canonicalize: true, Variables: `driver = "exec"`, JobHCL: `
		variable "driver" {}
		job "a" {
			group "b" {
				task "c" {
					driver = var.driver
					config { command = "/bin/true" }
				}
			}
		}`})
	require.NoError(t, err)
	verdict, _, err := f.Jobs().Validate(job, nil)
	require.NoError(t, err)
	require.Empty(t, verdict.Error)

	job.TaskGroups[0].Tasks[0].Driver = "qemu"
	verdict, _, err = f.Jobs().Validate(job, nil)
	require.NoError(t, err)
	require.Contains(t, verdict.Error, "qemu")
	require.Empty(t, slices.Collect(f.server.State().Jobs()))
}

func TestLifeOfAVolume(t *testing.T) {
	f := start(t)
	volume := newVolume("data[0]")
	volume.Secrets = api.CSISecrets{"key": "hidden-secret"}
	volume.MountOptions = &api.CSIMountOptions{MountFlags: []string{"pass=hidden-flag"}}
	body, err := json.Marshal(api.CSIVolumeCreateRequest{Volumes: []*api.CSIVolume{volume}})
	require.NoError(t, err)
	for _, got := range []response{
		f.send("PUT", "/v1/volume/csi/data[0]/create", string(body)),
		f.send("GET", "/v1/volume/csi/data%5B0%5D", ""),
		f.send("GET", "/v1/volumes?type=csi&plugin_id=disk", ""),
	} {
		require.Contains(t, got.body, `"ExternalID":"made-data[0]"`)
		require.NotContains(t, got.body, "hidden")
	}

	require.ErrorContains(t, f.CSIVolumes().DeleteOpts(&api.CSIVolumeDeleteRequest{ExternalVolumeID: "data"}, nil), "404")
	require.Empty(t, f.node.deleted())
	require.NoError(t, f.CSIVolumes().DeleteOpts(&api.CSIVolumeDeleteRequest{ExternalVolumeID: "data[0]", Secrets: api.CSISecrets{"key": "a=b"}}, nil))
	require.Equal(t, []model.Secrets{{"key": "a=b"}}, f.node.deleted())
	require.Equal(t, http.StatusNotFound, f.send("GET", "/v1/volume/csi/data[0]", "").status)
}

func TestRefusedRegistrationIsInvisible(t *testing.T) {
	f := start(t)
	volume := newVolume("old")
	_, err := f.CSIVolumes().Register(volume, nil)
	require.ErrorContains(t, err, "400")
	require.JSONEq(t, "[]", f.send("GET", "/v1/volumes", "").body)
	require.Equal(t, http.StatusNotFound, f.send("GET", "/v1/volume/csi/old", "").status)

	volume.ExternalID = "real"
	_, err = f.CSIVolumes().Register(volume, nil)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, f.send("GET", "/v1/volume/csi/old", "").status)
	require.NoError(t, f.CSIVolumes().Deregister("old", true, nil))
	require.Empty(t, f.node.deleted())
}

func TestLogs(t *testing.T) {
	f := start(t)
	stubs, _, err := f.Evaluations().Allocations(f.submit(newJob("web")).ID, nil)
	require.NoError(t, err)
	a, _, err := f.Allocations().Info(stubs[0].ID, nil)
	require.NoError(t, err)

	frames, _ := f.AllocFS().Logs(a, false, "work", "stdout", "start", 0, nil, nil)
	require.Equal(t, &api.StreamFrame{File: "work.0", Offset: 6, Data: []byte("hello\n")}, <-frames)
	require.Nil(t, <-frames)
	_, failures := f.AllocFS().Logs(a, true, "work", "stderr", "start", 0, nil, nil)
	require.ErrorContains(t, <-failures, "the disk failed")

	path := "/v1/client/fs/logs/" + a.ID + "?type=stdout&plain=true&task="
	require.Equal(t, "hello\n", f.send("GET", path+"work", "").body)
	require.Contains(t, f.send("GET", path+"play", "").body, `no task "play"; it has work`)
}

func TestAgentDescribesItself(t *testing.T) {
	f := start(t)
	leader, err := f.Status().Leader()
	require.NoError(t, err)
	members, err := f.Agent().Members()
	require.NoError(t, err)
	require.Equal(t, leader, members.Members[0].Addr+":"+members.Members[0].Tags["port"])

	self, err := f.Agent().Self()
	require.NoError(t, err)
	node, _, err := f.Nodes().Info(self.Stats["client"]["node_id"], nil)
	require.NoError(t, err)
	require.Equal(t, api.NodeStatusReady, node.Status)
	health, err := f.Agent().Health()
	require.NoError(t, err)
	require.True(t, health.Server.Ok && health.Client.Ok)
}
