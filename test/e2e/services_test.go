package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
)

const dynamicHTTP = "network {\nport \"http\" {}\n}\n"

// serviceBlock offers the port "http" in the built-in catalogue.
func serviceBlock(name string, lines ...string) string {
	return fmt.Sprintf("service {\nname = %q\nport = \"http\"\nprovider = \"nomad\"\n%s\n}\n", name, strings.Join(lines, "\n"))
}

func checkBlock(name, kind string, lines ...string) string {
	return fmt.Sprintf("check {\nname = %q\ntype = %q\ninterval = \"1s\"\ntimeout = \"30s\"\n%s\n}", name, kind, strings.Join(lines, "\n"))
}

func untilInstances(a *rig.Agent, name string, count int) []nomadcompat.RegistrationView {
	a.T.Helper()
	return rig.Until(a, "/v1/service/"+name, func(found []nomadcompat.RegistrationView) bool { return len(found) == count })
}

// untilChecks returns the allocation's checks by name, once they are as wanted.
func untilChecks(a *rig.Agent, alloc rig.Alloc, want map[string]model.CheckHealth) (named map[string]nomadcompat.CheckView) {
	a.T.Helper()
	rig.Until(a, "/v1/allocation/"+alloc.ID+"/checks", func(checks map[string]nomadcompat.CheckView) bool {
		named = map[string]nomadcompat.CheckView{}
		for _, check := range checks {
			named[check.Check] = check
		}
		return maps.EqualFunc(named, want, func(c nomadcompat.CheckView, health model.CheckHealth) bool { return c.Health == health })
	})
	return named
}

// servedFile is a file that a task running serve hands out.
func servedFile(t *testing.T, a *rig.Agent, alloc rig.Alloc, name string) string {
	var found []string
	rig.Eventually(t, "the task has written its page", func() bool {
		found, _ = filepath.Glob(filepath.Join(a.DataDir, "client", "*", alloc.ID, "main", "local", "index.html"))
		return len(found) == 1
	})
	return filepath.Join(filepath.Dir(found[0]), name)
}

func noticesOf(alloc rig.Alloc) (all string) {
	for _, event := range alloc.TaskStates["main"].Events {
		all += event.DisplayMessage + "\n"
	}
	return all
}

func TestChecksFollowAServiceAndOutliveTheAgent(t *testing.T) {
	if !enter(t, "busybox") {
		return
	}
	a := rig.Start(t)
	alloc := a.Run(rig.Job{ID: "web", Script: serve,
		InGroup: dynamicHTTP + serviceBlock("${JOB}-group", checkBlock("tcp", "tcp")),
		InTask: "env {\nCOLOUR = \"red\"\n}\n" + serviceBlock("web", `tags = ["${COLOUR}", "on-${node.unique.name}"]`,
			checkBlock("http", "http", `path = "/ready"`))})
	web := untilInstances(a, "web", 1)[0]
	require.Equal(t, []string{"red", "on-alpha"}, web.Tags)
	require.Equal(t, fmt.Sprint("127.0.0.1:", hostPort(a, alloc)), fmt.Sprint(web.Address, ":", web.Port))
	untilInstances(a, "web-group", 1)
	require.Len(t, rig.Get[[]nomadcompat.RegistrationView](a, "/v1/job/web/services"), 2)
	require.Len(t, rig.Get[[]nomadcompat.RegistrationView](a, "/v1/allocation/"+alloc.ID+"/services"), 2)

	unready := map[string]model.CheckHealth{"tcp": model.CheckPassing, "http": model.CheckCritical}
	untilChecks(a, alloc, unready)
	ready := servedFile(t, a, alloc, "ready")
	require.NoError(t, os.WriteFile(ready, nil, 0o644))
	passing := map[string]model.CheckHealth{"tcp": model.CheckPassing, "http": model.CheckPassing}
	before := untilChecks(a, alloc, passing)
	require.Regexp(t, `web +main +http +passing .* 200 OK`, a.Berth("alloc", "checks", alloc.ID[:8]))
	require.Regexp(t, `web-group .*tcp +passing`, a.Berth("alloc", "status", alloc.ID))
	require.Regexp(t, `web +on-alpha,red`, a.Berth("service", "list"))
	require.Regexp(t, fmt.Sprintf(`web +127.0.0.1:%d +passing`, web.Port), a.Berth("service", "info", "web"))

	a.Stop()
	a.Start()
	require.NoError(t, os.Remove(ready))
	after := untilChecks(a, alloc, unready)
	require.Equal(t, 404, after["http"].StatusCode)
	require.Equal(t, before["tcp"], after["tcp"], "a steady check is not disturbed")

	a.Berth("job", "stop", "web")
	require.Equal(t, "[]", strings.TrimSpace(a.Berth("service", "list", "-json")))
	untilChecks(a, alloc, nil)
}

func TestAFailingCheckRestartsItsTask(t *testing.T) {
	if !enter(t, "busybox") {
		return
	}
	a := rig.Start(t)
	job := func(id, grace string) rig.Job {
		return rig.Job{ID: id, InGroup: dynamicHTTP + "restart {\nattempts = 1\ndelay = \"10ms\"\nmode = \"fail\"\n}\nreschedule {\nattempts = 0\nunlimited = false\n}",
			InTask: serviceBlock(id, checkBlock("alive", "tcp"), fmt.Sprintf("check_restart {\nlimit = 2\ngrace = %q\n}", grace))}
	}
	spared := a.Run(job("spared", "1h"))
	untilChecks(a, spared, map[string]model.CheckHealth{"alive": model.CheckCritical})
	a.Submit(job("deaf", "0s"))
	failed := a.UntilLatest("deaf", func(alloc rig.Alloc) bool { return alloc.ClientStatus == "failed" })
	require.EqualValues(t, 1, failed.TaskStates["main"].Restarts)
	require.Contains(t, noticesOf(failed), `Check "alive" of service "deaf" is critical`)
	require.Empty(t, rig.Get[[]nomadcompat.RegistrationView](a, "/v1/service/deaf"))
	require.Zero(t, a.Running("spared").TaskStates["main"].Restarts)
}

func TestServicesBehindTheBridge(t *testing.T) {
	if !enterWithBridge(t, "busybox") {
		return
	}
	a := rig.Start(t)
	alloc := a.Run(rig.Job{ID: "web", Script: serve, InGroup: "network {\nmode = \"bridge\"\nport \"http\" {\nto = 8080\n}\n}\n" +
		serviceBlock("outer", checkBlock("outer", "http", `path = "/"`)) +
		serviceBlock("inner", `address_mode = "alloc"`, checkBlock("inner", "http", `path = "/"`, `address_mode = "alloc"`))})
	untilChecks(a, alloc, map[string]model.CheckHealth{"outer": model.CheckPassing, "inner": model.CheckPassing})
	outer, inner := untilInstances(a, "outer", 1)[0], untilInstances(a, "inner", 1)[0]
	require.Equal(t, hostPort(a, alloc), outer.Port)
	require.Equal(t, "172.26.64.2:8080", fmt.Sprint(inner.Address, ":", inner.Port))
}

func TestAServiceAtItsContainersAddress(t *testing.T) {
	if !enter(t, engines.Tools...) {
		return
	}
	rig.Engines(t, []model.DriverName{model.Docker})
	a := rig.Start(t)
	alloc := a.Run(rig.Job{ID: "web", Driver: model.Docker, Script: serve, InGroup: "network {\nport \"http\" {\nto = 80\n}\n}",
		InTask: serviceBlock("web", `address_mode = "driver"`, checkBlock("page", "http", `path = "/"`, `address_mode = "driver"`))})
	untilChecks(a, alloc, map[string]model.CheckHealth{"page": model.CheckPassing})
	require.Equal(t, 80, untilInstances(a, "web", 1)[0].Port)
}

func TestWithoutConsulAServiceGoesToTheCatalogue(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	job := rig.Job{ID: "db", Count: 3, InTask: "service {\nname = \"db\"\nport = 5432\naddress = \"db.example\"\n}"}
	result := a.Command(job.String(), "job", "run", "-detach", "-")
	require.Contains(t, fmt.Sprint(result), `these services go to the built-in catalogue: "db"`)
	all := untilInstances(a, "db", 3)
	require.Equal(t, "db.example:5432", fmt.Sprint(all[0].Address, ":", all[0].Port))
	require.Contains(t, noticesOf(a.Running("db")), `Service "db" is in the built-in catalogue`)

	chosen := untilInstances(a, "db?choose=2%7Ckey", 2)
	require.Equal(t, chosen, untilInstances(a, "db?choose=2%7Ckey", 2))
	require.True(t, slices.ContainsFunc(all, func(r nomadcompat.RegistrationView) bool { return r.ID == chosen[0].ID }))
	_, err := a.API.Raw().Query("/v1/service/db?choose=many", &chosen, nil)
	require.ErrorContains(t, err, "must be a number and a key")

	job.InTask = "service {\nconnect {\nsidecar_service {}\n}\n}"
	require.Regexp(t, `:\d+.*connect is not supported yet`, a.Refused(job.String(), "job", "run", "-"))
}

func TestAScriptCheckRunsInsideItsTask(t *testing.T) {
	if !enter(t, "busybox") {
		return
	}
	a := rig.Start(t)
	alloc := a.Run(rig.Job{ID: "web", Script: serve, InTask: "env {\nWORD = \"well\"\n}", InGroup: dynamicHTTP + serviceBlock("web",
		checkBlock("script", "script", `command = "/bin/sh"`, `args = ["-c", "test -e /local/ready && echo all is $WORD"]`))})
	untilChecks(a, alloc, map[string]model.CheckHealth{"script": model.CheckWarning})
	a.Kill()
	a.Start()
	require.NoError(t, os.WriteFile(servedFile(t, a, alloc, "ready"), nil, 0o644))
	require.Equal(t, "all is well", untilChecks(a, alloc, map[string]model.CheckHealth{"script": model.CheckPassing})["script"].Output)
}

func TestACanaryHasItsOwnTagsUntilItIsPromoted(t *testing.T) {
	if !enter(t, "busybox") {
		return
	}
	a := rig.Start(t)
	job := rig.Job{ID: "web", Script: serve, InGroup: dynamicHTTP + "update {\ncanary = 1\nmin_healthy_time = \"10ms\"\n}\n" +
		serviceBlock("web", `tags = ["live"]`, `canary_tags = ["trial"]`, checkBlock("port", "tcp"))}
	a.Run(job)
	job.InTask = "env {\nVERSION = \"2\"\n}"
	a.Submit(job)
	both := untilInstances(a, "web", 2)
	require.ElementsMatch(t, []string{"live", "trial"}, slices.Concat(both[0].Tags, both[1].Tags))
	canary := both[slices.IndexFunc(both, func(r nomadcompat.RegistrationView) bool { return r.Tags[0] == "trial" })]
	deployment := rig.Until(a, "/v1/job/web/deployment", func(d api.Deployment) bool { return d.TaskGroups["main"].HealthyAllocs == 1 })
	_, _, err := a.API.Deployments().PromoteAll(deployment.ID, nil)
	require.NoError(t, err)
	rig.Until(a, "/v1/service/web", func(found []nomadcompat.RegistrationView) bool {
		return len(found) == 1 && found[0].ID == canary.ID && found[0].Tags[0] == "live"
	})
}
