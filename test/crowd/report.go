package crowd

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/wire"
)

// told is what the server has stored of a node's reports.
type told struct {
	phases map[model.AllocID]model.Phase
	// released has each attachment that the node has spoken of.
	released map[model.AttachmentID]bool
	plugins  []model.PluginInstance
}

func (t *told) note(report wire.Report, plugins []model.PluginInstance) {
	for _, status := range report.Allocs {
		t.phases[status.ID] = status.Phase
	}
	for _, at := range report.Attachments {
		t.released[at.ID] = at.Released
	}
	t.plugins = plugins
}

func (t *told) running() (count int) {
	for _, phase := range t.phases {
		if phase == model.Running {
			count++
		}
	}
	return count
}

// news is what a real node would report in the end: first that an allocation is pending, and
// then the filesystem that it found and that the task runs.
func (n *Node) news(assignment wire.Assignment, told *told) (news wire.Report, plugins []model.PluginInstance) {
	for _, assigned := range assignment.Allocs {
		a, phase := assigned.Alloc, model.Running
		switch {
		case a.Stop:
			phase = model.Complete
		case slices.ContainsFunc(a.Claims, func(claim model.Claim) bool { return !n.mayMount(assignment, a, claim) }):
			phase = model.Pending
		default:
			for _, task := range assigned.Group.Plugins() {
				plugins = append(plugins, n.instance(a, task))
			}
		}
		if told.phases[a.ID] != phase {
			news.Allocs = append(news.Allocs, status(a, phase))
		}
	}
	for _, assigned := range assignment.Attachments {
		at := assigned.Attachment
		if released, known := told.released[at.ID]; !known || released != at.Unwanted() {
			news.Attachments = append(news.Attachments, model.AttachmentReport{
				Handle: at.Handle, ID: at.ID, Released: at.Unwanted(), Filesystem: new("uuid-of-" + string(at.Handle.External)), Written: true,
			})
		}
	}
	return news, plugins
}

// mayMount fails the test if the assignment allows what the back end would not (G5).
func (n *Node) mayMount(assignment wire.Assignment, a *model.Alloc, claim model.Claim) bool {
	allowed := slices.ContainsFunc(assignment.Attachments, func(assigned wire.AssignedAttachment) bool {
		at := assigned.Attachment
		return at.Handle == claim.Handle && at.Phase == model.Attached && at.Serves(a.ID)
	})
	if allowed && n.crowd.backEnd.holder(claim.Handle.External) != n.Name {
		n.crowd.T.Errorf("node %s is to mount %s, which is not attached to it", n.Name, claim.Handle.External)
	}
	return allowed
}

func status(a *model.Alloc, phase model.Phase) *model.AllocStatus {
	now := time.Now()
	task := model.TaskStatus{State: model.TaskPending, Events: []model.TaskEvent{{Type: model.EventReceived, At: now, Message: "Task received by client"}}}
	if phase != model.Pending {
		task.State, task.Started = model.TaskRunning, now
		task.Events = append(task.Events, model.TaskEvent{Type: model.EventStarted, At: now, Message: "Task started by client"})
	}
	if phase == model.Complete {
		task.State, task.Finished = model.TaskDead, now
	}
	return &model.AllocStatus{ID: a.ID, Phase: phase, Changed: now, Released: phase.Final(), Tasks: map[string]model.TaskStatus{"main": task}}
}
