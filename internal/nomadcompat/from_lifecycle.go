package nomadcompat

import (
	"math"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// addLifecycle gives the task its place in the order of its group's starts and stops.
func addLifecycle(at field, task *api.Task, result *model.Task) {
	result.Leader, result.ShutdownDelay = task.Leader, at.child("shutdown_delay").duration(task.ShutdownDelay)
	if task.Lifecycle == nil {
		return
	}
	block := at.child("lifecycle")
	result.Hook = oneOf(block.child("hook"), model.Hook(task.Lifecycle.Hook), model.Prestart, model.Poststart, model.Poststop)
	result.Sidecar = task.Lifecycle.Sidecar && result.Hook != model.Poststop
	if task.Lifecycle.Sidecar && !result.Sidecar {
		block.child("sidecar").warn("sidecar has no effect on a poststop task")
	}
	if result.Once() && result.Plugin != nil {
		block.refuse("a CSI plugin must keep running; make it a main task or a sidecar")
	}
	if result.Once() && result.Leader && result.Hook == model.Prestart {
		at.child("leader").refuse("the group would stop before its main tasks start; make one of those the leader")
	}
}

// addGroupLifecycle comes once the group has its tasks.
func (g groupIn) addGroupLifecycle(group *model.Group) {
	group.ShutdownDelay = g.at.child("shutdown_delay").duration(orZero(g.group.ShutdownDelay))
	leader, hasMain := "", false
	for _, task := range group.Tasks {
		hasMain = hasMain || task.Hook == model.MainTask
		if task.Leader && leader != "" {
			g.at.child("task").key(task.Name).child("leader").refuse("task %q is already the leader, and a group has only one", leader)
		} else if task.Leader {
			leader = task.Name
		}
	}
	if !hasMain && len(group.Tasks) > 0 {
		g.at.refuse("group %q has no main task; leave out the lifecycle block of one", group.Name)
	}

	disk, at := g.group.EphemeralDisk, g.at.child("ephemeral_disk")
	group.Sticky = *disk.Sticky || *disk.Migrate
	if *disk.Migrate {
		at.child("migrate").warn("migrate acts as sticky: data passes to a replacement on the same node, and does not cross nodes; use a volume for that")
	}
	if at.child("size").between(*disk.SizeMB, 0, math.MaxInt32) != *api.DefaultEphemeralDisk().SizeMB {
		at.child("size").warn("size is not enforced, and no space is reserved")
	}
}
