package e2e

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

func scrape(a *rig.Agent) string {
	a.T.Helper()
	text, err := a.API.Operator().Metrics(&api.QueryOptions{Params: map[string]string{"format": "prometheus"}})
	require.NoError(a.T, err)
	return string(text)
}

// untilMetric returns the first scrape that has a line which matches.
func untilMetric(a *rig.Agent, line string) (text string) {
	a.T.Helper()
	rig.Eventually(a.T, "the metrics have "+line, func() bool { text = scrape(a); return regexp.MustCompile("(?m)^" + line + "$").MatchString(text) })
	return text
}

func healthOf(a *rig.Agent, query string) (status int, health api.AgentHealthResponse) {
	a.T.Helper()
	body, err := a.API.Raw().Response("/v1/agent/health"+query, nil)
	if refusal, ok := errors.AsType[api.UnexpectedResponseError](err); ok {
		status, body = refusal.StatusCode(), io.NopCloser(strings.NewReader(refusal.Body()))
	} else {
		require.NoError(a.T, err)
		status = http.StatusOK
	}
	defer body.Close()
	if status != http.StatusBadRequest {
		require.NoError(a.T, json.NewDecoder(body).Decode(&health))
	}
	return status, health
}

func untilHealth(a *rig.Agent, query string, want int) (health api.AgentHealthResponse) {
	a.T.Helper()
	rig.Eventually(a.T, "health"+query+" is "+http.StatusText(want), func() bool {
		var status int
		status, health = healthOf(a, query)
		return status == want
	})
	return health
}

func TestMetricsShowWhatGoesWrong(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Fences: true, Stats: true})
	a.Create(rig.Volume{ID: "v", More: `capacity_min = "400MiB"`})
	require.NotRegexp(t, `berth_(waits|mount_unhealthy|volume_used)`, scrape(a))

	refusal := p.Fault(strict.Fault{RPC: strict.Stage, Code: codes.Internal})
	a.Submit(patient)
	a.Waiting("db", problem.PluginFailed)
	served := untilMetric(a, `berth_waits\{namespace="default",kind="alloc",code="plugin-failed"\} 1`)
	require.Regexp(t, `berth_csi_calls_total\{code="Internal",method="NodeStageVolume",plugin="strict"\} [1-9]`, served)
	require.Contains(t, served, `berth_csi_call_duration_seconds_count{method="CreateVolume",plugin="strict"} 1`)
	require.NoError(t, refusal.Clear())
	a.Printed(a.Running("db"), "run\n")
	require.NotContains(t, untilMetric(a, `berth_volume_size_bytes\{namespace="default",volume="v",plugin="strict"\} 4.194304e\+08`), "berth_waits")

	hold := p.Fault(strict.Fault{RPC: strict.Unpublish, Hold: true})
	require.NoError(t, unix.Kill(fuseServer(t, p, strict.VolumeID("v")), unix.SIGKILL))
	served += untilMetric(a, `berth_mount_unhealthy\{namespace="default",plugin="strict",state="dead",volume="v"\} 1`)
	require.NoError(t, hold.Clear())
	a.Printed(a.Running("db"), "run run\n")
	untilWell(a, "v")
	last := untilMetric(a, "berth_mount_repairs_total 1")
	require.NotContains(t, last, "berth_mount_unhealthy")

	findings, err := promlint.New(strings.NewReader(last)).Lint()
	require.NoError(t, err)
	require.Empty(t, slices.DeleteFunc(findings, func(p promlint.Problem) bool { return !strings.HasPrefix(p.Metric, "berth_") }))
	requireDocumentedMetrics(t, served)

	summary, _, err := a.API.Operator().MetricsSummary(nil)
	require.NoError(t, err)
	require.Contains(t, summary.Gauges, api.GaugeValue{Name: "berth_store_healthy", Value: 1, DisplayLabels: map[string]string{}})
	require.True(t, slices.ContainsFunc(summary.Samples, func(s api.SampledValue) bool { return s.DisplayLabels["method"] == "CreateVolume" && s.Count == 1 }))
	a.Berth("job", "stop", "db")
	p.Clean()
}

// requireDocumentedMetrics requires that what the rules and the manual name is served, and that the manual lacks nothing.
func requireDocumentedMetrics(t *testing.T, served string) {
	names := func(text string) []string {
		return regexp.MustCompile(`\b(berth|etcd)_[a-z_]*[a-z]\b`).FindAllString(text, -1)
	}
	for _, file := range []string{"../../examples/alerts.yml", "../../docs/monitoring.md"} {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		named := names(string(text))
		require.NotEmpty(t, named)
		require.Subset(t, names(served), named, file)
		if strings.HasSuffix(file, ".md") {
			require.Subset(t, named, names(strings.Join(regexp.MustCompile(`# TYPE berth_\w+`).FindAllString(served, -1), " ")))
		}
	}
}

func TestTheNomadCLIReadsMetrics(t *testing.T) {
	if !enter(t, "nomad") {
		return
	}
	rig.Start(t)
	for args, want := range map[string]string{"-json": `"Name": "berth_server_leader"`, "-pretty": "berth_server_leader", "-format=prometheus": "\nberth_server_leader 1\n"} {
		out, err := clientOf(t, "nomad", "operator", "metrics", args).CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Contains(t, string(out), want)
	}
}

func TestAClusterIsWatchedThroughItsFailures(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Nodes: 2})
	p, near, far := c.NewPlugin(strict.Settings{}), c.Nodes[0], c.Nodes[1]
	controller := p.Job(model.Exec, strict.Controller)
	controller.InJob = rig.OnlyOn(near)
	c.Run(controller)
	c.Submit(p.Job(model.Exec, strict.Node))
	c.UntilHealthy("strict")
	c.Create(rig.Volume{ID: "v"})
	follower := c.Servers[(slices.Index(c.Servers, c.Leader())+1)%len(c.Servers)]
	stream, err := follower.API.EventStream().Stream(rig.Context(t), map[api.Topic][]string{api.TopicService: {"web"}}, 0, nil)
	require.NoError(t, err)
	c.Run(rig.Job{ID: "db", Volume: "v", InJob: rig.OnlyOn(far), InGroup: "service {\nname = \"web\"\nprovider = \"nomad\"\n}"})
	frame := <-stream
	require.NoError(t, frame.Err)
	service, err := frame.Events[0].Service()
	require.NoError(t, err)
	require.Equal(t, "db", service.JobID)

	traced := func(unreached ...string) (all []string) {
		var trace model.Trace
		rig.Eventually(t, "the nodes within reach answer", func() bool { trace = traceOf(follower.Agent, "v"); return slices.Equal(trace.Unreached, unreached) })
		for _, call := range trace.Calls {
			all = append(all, call.Node+" "+call.Method)
		}
		return all
	}
	whole := []string{"n1 CreateVolume", "n1 ControllerPublishVolume", "n2 NodeStageVolume", "n2 NodePublishVolume"}
	require.Equal(t, whole, traced())
	own := untilMetric(far.Agent, "berth_node_linked 1")
	require.Contains(t, own, `berth_csi_calls_total{code="OK",method="NodeStageVolume",plugin="strict"} 1`)
	require.NotRegexp(t, "etcd_|CreateVolume|berth_store", own)
	require.Nil(t, untilHealth(far.Agent, "", http.StatusOK).Server)
	require.Contains(t, untilHealth(far.Agent, "?type=server", http.StatusInternalServerError).Server.Message, "has no server")
	require.True(t, untilHealth(follower.Agent, "?type=server", http.StatusOK).Server.Ok)
	require.False(t, untilHealth(follower.Agent, "?type=server&type=client", http.StatusInternalServerError).Client.Ok)
	untilHealth(follower.Agent, "?type=both", http.StatusBadRequest)
	untilMetric(follower.Agent, "berth_store_healthy 1")

	far.Partition()
	require.Equal(t, whole[:2], traced("n2"))
	far.Heal()

	for _, server := range c.Servers {
		if server != follower {
			server.Kill()
		}
	}
	require.Contains(t, untilHealth(follower.Agent, "", http.StatusInternalServerError).Server.Message, "quorum")
	untilMetric(follower.Agent, "berth_store_healthy 0")
	require.False(t, untilHealth(near.Agent, "?type=client", http.StatusInternalServerError).Client.Ok)
	untilMetric(near.Agent, "berth_node_linked 0")
	for frame.Err == nil {
		frame = <-stream
		require.NotNil(t, frame, "a stream without a quorum must end")
	}
}
