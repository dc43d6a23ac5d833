package place

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
)

// judge gives each allocation of the deployment its verdict, once that is clear.
func (j *jobPlan) judge() {
	d := j.deployment
	for a := range j.draft.JobAllocs(j.job.Key) {
		if a.Deployment != d.ID || a.Health != nil || a.Stop || j.draft.Full() {
			continue
		}
		if verdict := j.verdict(a, d.Groups[a.Group].Policy); verdict != nil {
			judged := *a
			judged.Health = verdict
			j.put(&judged)
		}
	}
}

func (j *jobPlan) verdict(a *model.Alloc, policy model.UpdatePolicy) *model.Verdict {
	status := j.draft.Status(a.ID)
	for _, name := range slices.Sorted(maps.Keys(status.Tasks)) {
		if task := status.Tasks[name]; task.Failed {
			return &model.Verdict{At: j.Now, Why: fmt.Sprintf("task %q failed%s", name, lastTrouble(task))}
		}
	}
	if status.Phase == model.Failed {
		return &model.Verdict{At: j.Now, Why: "it failed"}
	}
	if policy.HealthCheck == model.ByHand {
		return nil
	}
	lack := j.lack(a, policy.HealthCheck == model.ByChecks)
	if lack == "" && j.steady(a, policy.MinHealthyTime) {
		return &model.Verdict{At: j.Now, Healthy: true}
	}
	if !j.lasted(timer{what: "unjudged", deployment: a.Deployment, subject: string(a.ID)}, policy.HealthyDeadline) {
		return nil
	}
	if lack == "" {
		lack = fmt.Sprintf("it had not been well for %v", policy.MinHealthyTime)
	}
	return &model.Verdict{At: j.Now, Why: fmt.Sprintf("at its healthy_deadline of %v, %s", policy.HealthyDeadline, lack)}
}

// lack says what keeps the allocation from being well just now, or returns "".
func (j *jobPlan) lack(a *model.Alloc, checks bool) string {
	status, group := j.draft.Status(a.ID), j.draft.AllocGroup(a)
	if !j.linked(a.Node) {
		return "its node was not connected"
	}
	if status.Phase == model.Pending {
		if waits := attach.Waits(j.draft.State, a); len(waits) > 0 {
			return "it was waiting: " + waits[0].Summary()
		}
	}
	for i := range group.Tasks {
		task := &group.Tasks[i]
		if state := status.Tasks[task.Name]; state.Failed || state.State != model.TaskRunning && state.State != model.TaskDead && task.Hook != model.Poststop {
			return fmt.Sprintf("task %q was not running%s", task.Name, lastTrouble(state))
		}
	}
	if status.Phase != model.Running {
		return "it was not running"
	}
	for _, plugin := range group.Plugins() {
		if !slices.ContainsFunc(j.draft.Node(a.Node).Plugins, func(i model.PluginInstance) bool { return i.Alloc == a.ID && i.ID == plugin.ID && i.Healthy() }) {
			return fmt.Sprintf("plugin %q was not healthy", plugin.ID)
		}
	}
	if checks && !status.ChecksPass(group) {
		return "its checks did not pass"
	}
	return ""
}

// steady reports whether an allocation that is well has been so for the period, without a restart.
func (j *jobPlan) steady(a *model.Alloc, period time.Duration) bool {
	well := timer{what: "well", deployment: a.Deployment, subject: string(a.ID)}
	for _, task := range j.draft.Status(a.ID).Tasks {
		well.round += task.Restarts
	}
	return j.lasted(well, period)
}

// lastTrouble quotes the task's last exit or failure to start, in brackets.
func lastTrouble(task model.TaskStatus) string {
	for _, e := range slices.Backward(task.Events) {
		if e.Type == model.EventTerminated || e.Type == model.EventDriverFailure || e.Type == model.EventSetupFailure || e.Type == model.EventFetchFailure {
			return " (" + e.Message + ")"
		}
	}
	return ""
}
