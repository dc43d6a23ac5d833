package nomadcompat_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/test/capped"
)

func many[T any](n int, named func(name string) T) []T {
	all := make([]T, n)
	for i := range all {
		all[i] = named(fmt.Sprint("n", i))
	}
	return all
}

func plainTask(name string) *api.Task { return api.NewTask(name, "exec").SetConfig("command", "c") }

func plainGroup(name string) *api.TaskGroup { return api.NewTaskGroup(name, 1).AddTask(plainTask("t")) }

func plainService(name string) *api.Service { return &api.Service{Name: name, Provider: "nomad"} }

func templateOf(text string) *api.Template {
	return &api.Template{DestPath: new(fmt.Sprintf("local/%.9x", text)), EmbeddedTmpl: &text}
}

// counts has each limit by its refusal, with a way to give a job that many.
var counts = map[string]struct {
	most int
	give func(p jobParts, n int)
}{
	"a job may have at most 1000 groups": {1000, func(p jobParts, n int) { p.job.TaskGroups = many(n, plainGroup) }},
	"a job may have at most 2000 tasks":  {2000, func(p jobParts, n int) { p.group.Tasks = many(n, plainTask) }},
	"count must be from 0 to 50000": {50_000, func(p jobParts, n int) {
		p.job.TaskGroups = []*api.TaskGroup{plainGroup("g")}
		p.job.TaskGroups[0].Count = &n
	}},
	"a group may have at most 1000 services": {1000, func(p jobParts, n int) { p.group.Services = many(n, plainService) }},
	"a task may have at most 1000 services":  {1000, func(p jobParts, n int) { p.task.Services = many(n, plainService) }},
	"a task may have at most 1000 templates": {1000, func(p jobParts, n int) { p.task.Templates = many(n, templateOf) }},
	"a group may have at most 16 volumes": {16, func(p jobParts, n int) {
		for _, name := range many(n-len(p.group.Volumes), strings.Clone) {
			p.group.Volumes[name] = &api.VolumeRequest{Source: name}
		}
	}},
	"a group may have at most 10000 ports": {10_000, func(p jobParts, n int) {
		p.group.Networks = []*api.NetworkResource{{DynamicPorts: many(n, func(name string) api.Port { return api.Port{Label: name} })}}
	}},
	"a task may have at most 1000 volume mounts": {1000, func(p jobParts, n int) {
		p.task.VolumeMounts = many(n, func(name string) *api.VolumeMount {
			return &api.VolumeMount{Volume: new("data"), Destination: new("/" + name)}
		})
	}},
	"a task may have at most 1000 artifacts": {1000, func(p jobParts, n int) {
		p.task.Artifacts = many(n, func(name string) *api.TaskArtifact {
			return &api.TaskArtifact{GetterSource: new("https://example.test/" + name)}
		})
	}},
	"a template may have at most 50000 actions": {50_000, func(p jobParts, n int) {
		p.task.Templates = []*api.Template{templateOf(strings.Repeat("{{if env 1}}", n/2) + strings.Repeat("{{end}}", n-n/2))}
	}},
	"inherit come to more than the limit of 16 MiB": {15, func(p jobParts, n int) {
		p.group.Meta, p.group.Tasks = map[string]string{"a": strings.Repeat("x", 1<<20)}, many(n, plainTask)
	}},
}

func TestCountsAreLimited(t *testing.T) {
	capped.Run(t, func() {
		for refusal, c := range counts {
			_, findings := convertChanged(func(p jobParts) { c.give(p, c.most) })
			assert.NoError(t, findings.Err(), refusal)
			_, findings = convertChanged(func(p jobParts) { c.give(p, c.most+1) })
			assert.ErrorContains(t, findings.Err(), refusal)
		}
	})
}

func TestManyMistakesStayCheap(t *testing.T) {
	capped.Run(t, func() {
		_, findings := convertChanged(func(p jobParts) {
			p.group.Name = new(strings.Repeat("g", 2<<20))
			p.task.Driver = strings.Repeat("d", 1<<20)
			p.group.Networks = []*api.NetworkResource{{ReservedPorts: many(10_000, func(name string) api.Port { return api.Port{Label: name, Value: 80} })}}
		})
		assert.Len(t, findings, 1000)
		assert.Less(t, len(findings.Err().Error()), 1<<20)

		_, findings = convertChanged(func(p jobParts) {
			p.task.Templates = []*api.Template{templateOf("{{" + strings.Repeat("(", 1<<20))}
		})
		assert.ErrorContains(t, findings.Err(), "max expression depth exceeded")
	})
}

func TestARefusalIsKeptAfterAnyNumberOfWarnings(t *testing.T) {
	capped.Run(t, func() {
		_, findings := convertChanged(func(p jobParts) {
			p.group.Networks = []*api.NetworkResource{{DynamicPorts: many(1500, func(name string) api.Port { return api.Port{Label: name, IgnoreCollision: true} })}}
			p.task.Name = "alloc"
		})
		assert.Len(t, findings.Warnings(), 1000)
		assert.ErrorContains(t, findings.Err(), "must not be named")
	})
}

func TestConversionGrowsLinearly(t *testing.T) {
	for refusal, c := range counts {
		if c.most < 1000 || strings.HasPrefix(refusal, "count") {
			continue
		}
		t.Run(refusal, func(t *testing.T) {
			capped.Linear(t, c.most/20, func(n int) func() {
				return func() { convertChanged(func(p jobParts) { c.give(p, n) }) }
			})
		})
	}
}
