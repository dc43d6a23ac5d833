package wire

import "github.com/berth-project/berth/internal/model"

// Control asks for a restart of an allocation's tasks, or for a signal to them.
type Control struct {
	Alloc model.AllocID
	// Task is empty for all that run.
	Task string
	// Signal is a name such as "SIGHUP", or empty for a restart.
	Signal string
	// AllTasks starts the group over, with the tasks that have ended.
	AllTasks bool
}
