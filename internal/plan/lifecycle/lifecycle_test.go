package lifecycle_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/lifecycle"
)

var specs = []model.Task{
	{Name: "init", Hook: model.Prestart}, {Name: "proxy", Hook: model.Prestart, Sidecar: true},
	{Name: "leader", Leader: true}, {Name: "main"}, {Name: "hello", Hook: model.Poststart}, {Name: "bye", Hook: model.Poststop},
}

// alloc takes a letter for each task: pending, waiting to restart, running, running from an
// older round, done, failed, or x for stopped before it started.
func alloc(states string) (a lifecycle.Alloc) {
	for i, letter := range states {
		task := lifecycle.Task{Task: &specs[i], State: model.TaskDead, Failed: letter == 'f',
			Ran: strings.ContainsRune("wrod", letter), Begun: strings.ContainsRune("wrd", letter)}
		switch letter {
		case 'p', 'w':
			task.State = model.TaskPending
		case 'r', 'o':
			task.State = model.TaskRunning
		}
		a.Tasks = append(a.Tasks, task)
	}
	return a
}

func TestTurns(t *testing.T) {
	for name, c := range map[string]struct {
		states              string
		stop, lost, volumes bool
		starts, stops       string
		phase               model.Phase
	}{
		"new":                           {states: "pppppp", starts: "init proxy", phase: model.Pending},
		"prestart runs":                 {states: "rrpppp", phase: model.Running},
		"prestart is retried":           {states: "wrpppp", starts: "init", phase: model.Running},
		"sidecar has not started":       {states: "dppppp", starts: "proxy", phase: model.Pending},
		"prestart is done":              {states: "drpppp", starts: "leader main", phase: model.Running},
		"one main task runs":            {states: "drrppp", starts: "main", phase: model.Running},
		"all main tasks run":            {states: "drrrpp", starts: "hello", phase: model.Running},
		"restarts wait for no sidecar":  {states: "dwrwdp", starts: "proxy main", phase: model.Running},
		"starting over":                 {states: "pppopp", phase: model.Running},
		"prestart failed":               {states: "frxxxp", stops: "proxy", phase: model.Running},
		"poststop follows a failure":    {states: "fxxxxp", starts: "bye", phase: model.Pending},
		"leader ended":                  {states: "drdrdp", stops: "main", phase: model.Running},
		"a main task ended":             {states: "drrddp", phase: model.Running},
		"leader stops first":            {states: "drrrrp", stop: true, stops: "leader", phase: model.Running},
		"sidecar stops last":            {states: "drdddp", stop: true, stops: "proxy", phase: model.Running},
		"poststop":                      {states: "dddddp", volumes: true, starts: "bye", phase: model.Running},
		"lost":                          {states: "drrrdp", stop: true, lost: true, volumes: true, stops: "proxy leader main bye", phase: model.Running},
		"lost while poststop runs":      {states: "dddddr", lost: true, volumes: true, stops: "bye", phase: model.Running},
		"lost without volumes":          {states: "dddddp", lost: true, starts: "bye", phase: model.Running},
		"stopped before anything began": {states: "xxxxxp", stop: true, stops: "bye", phase: model.Pending},
		"complete":                      {states: "dddddd", phase: model.Complete},
		"poststop failed":               {states: "dddddf", phase: model.Failed},
	} {
		a := alloc(c.states)
		a.Stopping, a.Lost, a.HasVolumes = c.stop || a.Ending() != "", c.lost, c.volumes
		var starts, stops []string
		for _, task := range a.Tasks {
			if task.State == model.TaskPending && a.MayStart(task) {
				starts = append(starts, task.Name)
			}
			if task.State != model.TaskDead && a.MustStop(task) != "" {
				stops = append(stops, task.Name)
			}
		}
		assert.Equal(t, c.starts, strings.Join(starts, " "), "%s: starts", name)
		assert.Equal(t, c.stops, strings.Join(stops, " "), "%s: stops", name)
		assert.Equal(t, c.phase, a.Phase(), name)
	}
}

func TestAGroupReservesTheMostThatRunsAtOnce(t *testing.T) {
	var group model.Group
	for i, amount := range [][2]int{{900, 1}, {10, 10}, {100, 100}, {100, 100}, {20, 20}, {50, 200}} {
		task := specs[i]
		task.Resources = model.Resources{CPUMHz: amount[0], MemoryMiB: amount[1]}
		group.Tasks = append(group.Tasks, task)
	}
	assert.Equal(t, model.Resources{CPUMHz: 910, MemoryMiB: 230}, group.Resources())
}
