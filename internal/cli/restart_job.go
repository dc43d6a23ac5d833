package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
)

func jobRestartCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "restart", Usage: "Restart or replace a job's running allocations, in batches", ArgsUsage: "JOB",
		Description: "JOB is a whole ID. A batch begins once the one before it runs again.",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "task", Usage: "restart only the task of this `NAME`; may be repeated"},
			&cli.StringSliceFlag{Name: "group", Usage: "restart only the group of this `NAME`; may be repeated"},
			&cli.StringFlag{Name: "batch-size", Value: "1", Usage: "allocations at a time: a `NUMBER`, or a percentage such as 25%"},
			&cli.DurationFlag{Name: "batch-wait", Usage: "pause for this `DURATION` between batches"},
			&cli.BoolFlag{Name: "reschedule", Usage: "replace the allocations instead of restarting them in place"},
			&cli.StringFlag{Name: "on-error", Value: "fail", Usage: "only `fail`: the first batch with an error is the last"},
			yesFlag(), timeoutFlag(5 * time.Minute), allTasksFlag(), noDelayFlag(), verboseFlag(),
		},
	}, 1, 1, (*client).restartJob)
}

func (c *client) restartJob(ctx context.Context) error {
	tasks := c.cmd.StringSlice("task")
	switch {
	case len(tasks) > 0 && (c.cmd.Bool("all-tasks") || c.cmd.Bool("reschedule")):
		return usageError(c.cmd, "-task goes with neither -all-tasks nor -reschedule")
	case c.cmd.Bool("no-shutdown-delay") && !c.cmd.Bool("reschedule"):
		return usageError(c.cmd, "-no-shutdown-delay needs -reschedule")
	case c.cmd.String("on-error") != "fail":
		return usageError(c.cmd, "Berth asks no question, so -on-error takes only fail")
	}
	allocs, err := c.restartable(ctx, c.arg(0), c.cmd.StringSlice("group"), tasks)
	if err != nil {
		return err
	}
	size, ok := batchSize(c.cmd.String("batch-size"), len(allocs))
	if !ok {
		return usageError(c.cmd, "-batch-size takes a number above 0, or a percentage such as 25%%")
	}
	var pause time.Duration
	for batch := range slices.Chunk(allocs, size) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
		errs := make([]error, len(batch))
		var running sync.WaitGroup
		for i, a := range batch {
			running.Go(func() { errs[i] = c.restartOne(ctx, a, tasks) })
		}
		running.Wait()
		if err := errors.Join(errs...); err != nil {
			return err
		}
		pause = c.cmd.Duration("batch-wait")
	}
	c.say("Job %q is restarted", c.arg(0))
	return nil
}

func (c *client) restartOne(ctx context.Context, a *nomadcompat.AllocStubView, tasks []string) error {
	if c.cmd.Bool("reschedule") {
		return c.replaceAlloc(ctx, a.ID)
	}
	if len(tasks) == 0 {
		return c.restartInPlace(ctx, a.ID, api.AllocationRestartRequest{AllTasks: c.cmd.Bool("all-tasks")})
	}
	for _, task := range tasks {
		if a.TaskStates[task] == nil {
			continue
		}
		if err := c.restartInPlace(ctx, a.ID, api.AllocationRestartRequest{TaskName: task}); err != nil {
			return err
		}
	}
	return nil
}

// restartable lists the running allocations of the groups that have one of the tasks. A name that matches none is a mistake.
func (c *client) restartable(ctx context.Context, job string, groups, tasks []string) ([]*nomadcompat.AllocStubView, error) {
	if _, err := get[named](ctx, c, route("/v1/job/%s", job)); err != nil {
		return nil, c.exactly(ctx, "/v1/jobs", job, err)
	}
	allocs, err := get[[]*nomadcompat.AllocStubView](ctx, c, route("/v1/job/%s/allocations", job))
	if err != nil {
		return nil, err
	}
	allocs = slices.DeleteFunc(allocs, func(a *nomadcompat.AllocStubView) bool {
		return a.DesiredStatus != api.AllocDesiredStatusRun || a.ClientStatus != api.AllocClientStatusRunning ||
			len(groups) > 0 && !slices.Contains(groups, a.TaskGroup) ||
			len(tasks) > 0 && !slices.ContainsFunc(tasks, func(task string) bool { return a.TaskStates[task] != nil })
	})
	for _, task := range tasks {
		if !slices.ContainsFunc(allocs, func(a *nomadcompat.AllocStubView) bool { return a.TaskStates[task] != nil }) {
			return nil, fmt.Errorf("no running allocation that was chosen has a task %q", task)
		}
	}
	for _, group := range groups {
		if !slices.ContainsFunc(allocs, func(a *nomadcompat.AllocStubView) bool { return a.TaskGroup == group }) {
			return nil, fmt.Errorf("no running allocation that was chosen is of a group %q", group)
		}
	}
	if len(allocs) == 0 {
		return nil, fmt.Errorf("job %q has no running allocation", job)
	}
	slices.SortFunc(allocs, func(a, b *nomadcompat.AllocStubView) int { return cmp.Compare(a.Name, b.Name) })
	return allocs, nil
}

// batchSize rounds a percentage up.
func batchSize(text string, total int) (size int, ok bool) {
	digits, percent := strings.CutSuffix(text, "%")
	size, err := strconv.Atoi(digits)
	if percent {
		size = (min(size, 100)*total + 99) / 100
	}
	return size, err == nil && size > 0
}
