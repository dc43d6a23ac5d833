package model

import "slices"

// Hook is when a task runs, measured by its group's main tasks.
type Hook string

// The hooks. A main task has none.
const (
	MainTask  Hook = ""
	Prestart  Hook = "prestart"
	Poststart Hook = "poststart"
	Poststop  Hook = "poststop"
)

// Once reports whether the task is done when it succeeds, whatever its job's type.
func (t *Task) Once() bool { return t.Hook != MainTask && !t.Sidecar }

// Hooked reports whether some of the group's tasks wait for others.
func (g *Group) Hooked() bool {
	return slices.ContainsFunc(g.Tasks, func(t Task) bool { return t.Hook != MainTask })
}

// Resources is the most that the group's tasks ask for at one time.
func (g *Group) Resources() Resources {
	var before, during, after Resources
	for i := range g.Tasks {
		task := &g.Tasks[i]
		if task.Hook == Prestart {
			before = before.Add(task.Resources)
		}
		if task.Hook == Poststop {
			after = after.Add(task.Resources)
		} else if task.Hook != Prestart || task.Sidecar {
			during = during.Add(task.Resources)
		}
	}
	during.CPUMHz = max(before.CPUMHz, during.CPUMHz, after.CPUMHz)
	during.MemoryMiB = max(before.MemoryMiB, during.MemoryMiB, after.MemoryMiB)
	return during
}
