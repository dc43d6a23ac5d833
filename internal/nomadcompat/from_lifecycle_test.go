package nomadcompat_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestLifecycleAndArtifactRefusals(t *testing.T) {
	with := func(change func(*api.Task)) func(jobParts) {
		return func(p jobParts) {
			task := api.NewTask("other", "exec").SetConfig("command", "/bin/true")
			change(task)
			p.group.Tasks[0].Leader = true
			p.group.AddTask(task)
		}
	}
	fetching := func(a api.TaskArtifact) func(jobParts) {
		return with(func(task *api.Task) { task.Artifacts = []*api.TaskArtifact{&a} })
	}
	assertJobFindings(t, true, map[string]func(jobParts){
		`hook is required`:               with(func(task *api.Task) { task.Lifecycle = &api.TaskLifecycle{} }),
		`task "t" is already the leader`: with(func(task *api.Task) { task.Leader = true }),
		`has no main task`:               func(p jobParts) { p.group.Tasks[0].Lifecycle = &api.TaskLifecycle{Hook: "prestart", Sidecar: true} },
		`no path or file://`:             fetching(api.TaskArtifact{GetterSource: new("file:///data")}),
		`destination must lie in`:        fetching(api.TaskArtifact{GetterSource: new("https://example.com/a"), RelativeDest: new("../t")}),
	})
}
