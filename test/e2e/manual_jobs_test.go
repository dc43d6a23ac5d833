package e2e

import (
	"slices"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

func followTemplates(r reader, a *rig.Agent) {
	r.Follow("docs/templates.md#variables-and-templates sh")
	job := rig.Job{ID: "db", Script: "echo $POSTGRES_PASSWORD", InTask: r.Quote("docs/templates.md#variables-and-templates hcl")}
	require.Equal(r.T, "secret\n", a.Output(job))
}

func followBatch(r reader, a *rig.Agent) {
	child := func(parent, output string) rig.Alloc { return a.Settled(pick(r.T, `(`+parent+`-[\w-]+)`, output))[0] }

	a.Submit(rig.Job{
		ID: "restore", Type: "batch", Script: "echo $NOMAD_META_database $(cat /local/plan.json)",
		InJob: r.Quote("docs/batch.md#parameterized-jobs hcl"), InTask: `dispatch_payload { file = "plan.json" }`,
	})
	r.Save("plan.json", "[1,2]")
	a.Printed(child("restore/dispatch", r.Follow("docs/batch.md#parameterized-jobs sh")), "orders [1,2]\n")

	const group = `group "main" {
		task "main" {
			driver = "exec"
			config {
				command = "/bin/echo"
				args    = ["of ${NOMAD_JOB_PARENT_ID}"]
			}
		}
	}`
	a.Pipe(r.Quote("docs/batch.md#periodic-jobs hcl", "# groups as in any job", group), "job", "run", "-")
	a.Printed(child("report/periodic", a.Berth("job", "periodic", "force", "report")), "of report\n")
}

func followNamespaces(r reader, _ *rig.Agent) {
	r.Save("db.nomad.hcl", rig.Job{ID: "db", Script: "echo in $NOMAD_NAMESPACE; exec sleep infinity"}.String())
	require.Regexp(r.T, `db \(data\) +service +running .*\ndb \(default\) +batch`, r.Follow("docs/namespaces.md#namespaces sh"))
	r.Until("in data\n", "berth alloc logs -namespace data -job db")
}

func followOperating(r reader, a *rig.Agent) {
	t := r.T
	web := a.Run(rig.Job{ID: "web", Script: "touch /local/index.html; seq 101 130 >/alloc/data/progress.txt; echo up; exec sleep infinity"})
	a.Printed(web, "up")
	output := r.Follow("docs/operating.md#run-a-command sh",
		"web sh", "web sh <<<'echo in $NOMAD_JOB_ID'", "-task db 4f1c pg_dump app", "-task main "+web.ID[:6]+" ls /local")
	require.Equal(t, "in web\n", output)
	require.Equal(t, "index.html\n", r.Type("cat app.sql"))

	output = r.Begin("docs/operating.md#read-files sh", "\n130\n", "4f1c", web.ID[:6], "web/", "main/")()
	require.Contains(t, output, "index.html\n111\n112\n")
	a.Berth("job", "stop", "-purge", "web")
}

// followDeployments rolls out a job that has the service of docs/services.md.
func followDeployments(r reader, a *rig.Agent) {
	t := r.T
	version := func(text string) string {
		return rig.Job{
			ID: "web", Count: 2, InGroup: "network {\nport \"http\" {}\n}",
			Script: "echo " + text + " >/local/health; exec busybox httpd -f -p $NOMAD_PORT_http -h /local",
			InJob:  r.Quote("docs/deployments.md#deployments hcl", `"5s"`, "\"0s\"\ncanary = 1"),
			InTask: r.Quote("docs/services.md#services-and-checks hcl", `"10s"`, `"1s"`),
		}.String()
	}
	served := func() string {
		return r.Type(`for at in $(berth service info web | grep -o '127[^ ]*'); do curl -sSf $at/health; done | sort`)
	}
	r.Save("web.nomad.hcl", version("old"))
	r.Type("berth job run web.nomad.hcl")

	r.Save("web.nomad.hcl", version("new"))
	require.Contains(t, r.Follow("docs/deployments.md#try-a-version-as-a-canary sh"), "1 canary")
	rig.Until(a, "/v1/job/web/deployment", func(d api.Deployment) bool { return d.JobVersion == 1 && d.TaskGroups["main"].HealthyAllocs == 1 })
	require.Equal(t, "new\nold\nold\n", served())
	r.Follow("docs/deployments.md#try-a-version-as-a-canary sh 2")
	rig.Until(a, "/v1/job/web/deployment", func(d api.Deployment) bool { return d.Status == api.DeploymentStatusSuccessful })
	a.UntilAllocs("web", func(allocs []rig.Alloc) bool {
		return !slices.ContainsFunc(allocs, func(alloc rig.Alloc) bool { return alloc.JobVersion == 0 && !alloc.Settled })
	})
	require.Equal(t, "new\nnew\n", served())
}

// followAFailingTask goes where `job run` points when a task has started, and ended again.
func followAFailingTask(r reader, a *rig.Agent) {
	job := rig.Job{ID: "failing", Script: "exit 3", InGroup: "restart {\ndelay = \"1h\"\ninterval = \"24h\"\n}"}
	a.Submit(job)
	r.Until("task-failed", "berth why failing")
	result := a.Command(job.String(), "job", "run", "-timeout", "1s", "-")
	require.Equal(r.T, 2, result.Code, result.Output)
	r.Until("Exit Code: 3", pick(r.T, "has a task that does not run; `(.*?)`", result.Output))
}
