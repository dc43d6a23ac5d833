package nomadcompat

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// The limits on what a job may hold. They are checked first, since the conversion multiplies some by others.
const (
	mostGroups = 1000
	mostTasks  = 2000
	// mostPorts is for a group.
	mostPorts = 10_000
	// mostOfAKind is for a task's mounts, templates, artifacts and services, and a group's services.
	mostOfAKind = 1000
	// mostActions bounds the nesting of a template too, which Go's parser does not.
	mostActions = 50_000
	// mostInherited bounds the copies that groups and tasks get of what stands above them.
	mostInherited = 16 << 20
)

// atMost refuses too many of something.
func (f field) atMost(limit, count int, owner, things string) {
	if count > limit {
		f.refuse("%s may have at most %d %s, not %d; split it", owner, limit, things, count)
	}
}

// withinLimits refuses a job that holds too much. The job has no null entries, and may lack its defaults.
func withinLimits(at field, job *api.Job) bool {
	before := len(at.review.findings)
	at.child("group").atMost(mostGroups, len(job.TaskGroups), "a job", "groups")
	tasks, inherited := 0, 0
	fromJob := sizeOf(job.Meta) + sizeOf(job.Update) + sizeOf(job.Migrate) + sizeOf(job.Reschedule)
	placement := sizeOf(job.Constraints) + sizeOf(job.Affinities) + sizeOf(job.Spreads)
	for _, group := range job.TaskGroups {
		checkGroupCounts(at.child("group").key(orZero(group.Name)), group)
		tasks += len(group.Tasks)
		inherited += placement + fromJob + len(group.Tasks)*(fromJob+sizeOf(group.Meta))
	}
	at.atMost(mostTasks, tasks, "a job", "tasks")
	if inherited > mostInherited {
		at.refuse("the meta and constraints that groups and tasks inherit come to more than the limit of %d MiB; set them where they are needed", mostInherited>>20)
	}
	return len(at.review.findings) == before
}

func checkGroupCounts(groupAt field, group *api.TaskGroup) {
	groupAt.child("service").atMost(mostOfAKind, len(group.Services), "a group", "services")
	ports := portsIn(group.Networks)
	for _, task := range group.Tasks {
		at := groupAt.child("task").key(task.Name)
		ports += portsIn(orZero(task.Resources).Networks)
		at.child("volume_mount").atMost(mostOfAKind, len(task.VolumeMounts), "a task", "volume mounts")
		at.child("artifact").atMost(mostOfAKind, len(task.Artifacts), "a task", "artifacts")
		at.child("service").atMost(mostOfAKind, len(task.Services), "a task", "services")
		at.child("template").atMost(mostOfAKind, len(task.Templates), "a task", "templates")
		for i, template := range task.Templates {
			actions := strings.Count(orZero(template.EmbeddedTmpl), cmp.Or(orZero(template.LeftDelim), "{{"))
			at.child("template").index(i).child("data").atMost(mostActions, actions, "a template", "actions")
		}
	}
	groupAt.child("network").atMost(mostPorts, ports, "a group", "ports")
}

func portsIn(networks []*api.NetworkResource) (ports int) {
	for _, network := range networks {
		ports += len(network.ReservedPorts) + len(network.DynamicPorts)
	}
	return ports
}

func sizeOf[T any](part T) int {
	encoded, _ := json.Marshal(part) // The whole job has just been encoded.
	return len(encoded)
}
