package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
)

// controlled is the reply to a restart or a signal.
type controlled struct{ Tasks []string }

func allTasksFlag() cli.Flag {
	return &cli.BoolFlag{Name: "all-tasks", Usage: "also run the tasks that have ended, in the order of their lifecycle"}
}

func allocRestartCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "restart", Usage: "Restart an allocation's running tasks in place", ArgsUsage: "ALLOCATION [TASK]",
		Flags: append(followFlags(), allTasksFlag(), &cli.StringFlag{Name: "task", Usage: "restart only the task of this `NAME`"}),
	}, 1, 2, func(c *client, ctx context.Context) error {
		a, task, err := c.allocAndTask(ctx)
		if err != nil {
			return err
		}
		return c.restartInPlace(ctx, a.ID, api.AllocationRestartRequest{TaskName: task, AllTasks: c.cmd.Bool("all-tasks")})
	})
}

func allocSignalCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "signal", Usage: "Signal an allocation's running tasks", ArgsUsage: "ALLOCATION [TASK]",
		Flags: []cli.Flag{
			verboseFlag(), &cli.StringFlag{Name: "task", Usage: "signal only the task of this `NAME`"},
			&cli.StringFlag{Name: "s", Value: "SIGKILL", Usage: "the `SIGNAL` to send"},
		},
	}, 1, 2, func(c *client, ctx context.Context) error {
		a, task, err := c.allocAndTask(ctx)
		if err != nil {
			return err
		}
		done, err := put[controlled](ctx, c, route("/v1/client/allocation/%s/signal", a.ID), api.AllocSignalRequest{Task: task, Signal: c.cmd.String("s")})
		if err == nil {
			c.say("Signalled %s in allocation %s", strings.Join(done.Tasks, ", "), c.id(a.ID))
		}
		return err
	})
}

func allocStopCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "stop", Usage: "Stop an allocation, and wait until its replacement runs", ArgsUsage: "ALLOCATION",
		Flags: append(followFlags(), noDelayFlag()),
	}, 1, 1, func(c *client, ctx context.Context) error {
		a, _, err := c.allocAndTask(ctx)
		if err != nil {
			return err
		}
		return c.replaceAlloc(ctx, a.ID)
	})
}

// allocAndTask takes an allocation's whole ID or the short one that listings show, and no shorter prefix (G7).
func (c *client) allocAndTask(ctx context.Context) (a *nomadcompat.AllocView, task string, err error) {
	const shortID = 8
	if task = c.cmd.String("task"); task == "" {
		task = c.arg(1)
	} else if c.arg(1) != "" && c.arg(1) != task {
		return nil, "", usageError(c.cmd, "name the task once")
	}
	if len(c.arg(0)) < shortID {
		return nil, "", usageError(c.cmd, "give at least the first %d characters of the allocation's ID", shortID)
	}
	id, err := c.resolve(ctx, "allocation", "/v1/allocations", c.arg(0))
	if err != nil {
		return nil, "", err
	}
	a, err = c.fetchAlloc(ctx, id)
	return a, task, err
}

// restartInPlace returns once the tasks run again.
func (c *client) restartInPlace(ctx context.Context, id string, request api.AllocationRestartRequest) error {
	before, err := c.fetchAlloc(ctx, id)
	if err != nil {
		return err
	}
	done, err := put[controlled](ctx, c, route("/v1/client/allocation/%s/restart", id), request)
	if err != nil || c.cmd.Bool("detach") {
		return err
	}
	return c.follow(ctx, "The restart goes on", func(ctx context.Context) (progress, error) {
		a, err := c.fetchAlloc(ctx, id)
		if err != nil {
			return progress{}, err
		}
		p := c.startProgress(a, func(name string, task *api.TaskState) bool {
			was := before.TaskStates[name]
			return slices.Contains(done.Tasks, name) && (task.State == "pending" || was != nil && task.StartedAt.Equal(was.StartedAt))
		})
		if p.failure == nil && len(p.waits) == 0 {
			p.outcome = fmt.Sprintf("Restarted %s in allocation %s", strings.Join(done.Tasks, ", "), c.id(id))
		}
		return p, nil
	})
}

// startProgress waits while the allocation has a task that is late.
func (c *client) startProgress(a *nomadcompat.AllocView, late func(string, *api.TaskState) bool) (p progress) {
	if a.ClientStatus == api.AllocClientStatusFailed || a.DesiredStatus != api.AllocDesiredStatusRun {
		p.failure = fmt.Errorf("allocation %s has failed or been stopped; `berth alloc status %[1]s` shows its events", c.id(a.ID))
	}
	waiting := a.ClientStatus == api.AllocClientStatusPending
	for name, task := range a.TaskStates {
		waiting = waiting || late(name, task)
	}
	if waiting && a.ClientStatus != api.AllocClientStatusComplete {
		p.waits = []wait{notYet(a.ID, "allocation %s has not started; `berth alloc status %[1]s` shows its events", c.id(a.ID))}
		for _, why := range a.Waits {
			p.waits = append(p.waits, newWait(a.ID, why))
		}
	}
	return p
}

// replaceAlloc returns once the replacement runs.
func (c *client) replaceAlloc(ctx context.Context, id string) error {
	old, err := c.fetchAlloc(ctx, id)
	if err != nil {
		return err
	}
	if old.DesiredStatus != api.AllocDesiredStatusRun {
		return errors.New("allocation " + c.id(id) + " has been stopped already")
	}
	path := route("/v1/allocation/%s/stop", id) + "?no_shutdown_delay=" + strconv.FormatBool(c.cmd.Bool("no-shutdown-delay"))
	if _, err := put[api.AllocStopResponse](ctx, c, path, struct{}{}); err != nil {
		return err
	}
	c.say("Stopping allocation %s", c.id(id))
	if c.cmd.Bool("detach") {
		return nil
	}
	return c.follow(ctx, "The replacement goes on", func(ctx context.Context) (progress, error) {
		old, err := c.fetchAlloc(ctx, id)
		if err != nil || old.NextAllocation == "" {
			return progress{waits: []wait{notYet(id, "allocation %s has no replacement; `berth job status` says why", c.id(id))}}, err
		}
		a, err := c.fetchAlloc(ctx, old.NextAllocation)
		if err != nil {
			return progress{}, err
		}
		p := c.startProgress(a, func(name string, task *api.TaskState) bool {
			return task.State == "pending" && !runsLast(a.Job.LookupTaskGroup(a.TaskGroup), name)
		})
		if p.failure == nil && len(p.waits) == 0 {
			p.outcome = fmt.Sprintf("Allocation %s has replaced %s, on %s", c.id(a.ID), c.id(id), a.NodeName)
		}
		return p, nil
	})
}

// runsLast reports whether the task stays pending for as long as its group runs.
func runsLast(group *api.TaskGroup, name string) bool {
	return slices.ContainsFunc(group.Tasks, func(task *api.Task) bool {
		return task.Name == name && task.Lifecycle != nil && task.Lifecycle.Hook == api.TaskLifecycleHookPoststop
	})
}
