package cli

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
)

func jobPeriodicCommands() *cli.Command {
	return group("periodic", "Launch a periodic job out of turn", clientCommand(&cli.Command{
		Name: "force", Usage: "Launch a periodic job now, and follow the launch until it runs", ArgsUsage: "JOB",
		Description: "JOB is a whole ID, not a prefix. The launch ignores prohibit_overlap.",
		Flags:       followFlags(),
	}, 1, 1, (*client).forceLaunch))
}

func (c *client) forceLaunch(ctx context.Context) error {
	child, err := put[nomadcompat.LaunchedView](ctx, c, route("/v1/job/%s/periodic/force", c.arg(0)), struct{}{})
	if err != nil {
		return c.exactly(ctx, "/v1/jobs", c.arg(0), err)
	}
	c.say("Launched job %q", child.JobID)
	if c.cmd.Bool("detach") {
		return nil
	}
	return c.followRun(ctx, child.JobID, nomadcompat.SubmittedView{}, false)
}

// nextLaunch says when a periodic job next launches.
func nextLaunch(job *api.Job) string {
	next := nomadcompat.NextLaunch(job, time.Now())
	if next.IsZero() {
		return "none"
	}
	return next.Format(time.RFC3339)
}

// printLaunches follows the status of a periodic or parameterized job with its children, newest first.
func (c *client) printLaunches(ctx context.Context, job *api.Job) error {
	children, err := get[[]*nomadcompat.JobStubView](ctx, c, "/v1/jobs?prefix="+url.QueryEscape(*job.ID+"/"))
	if err != nil {
		return err
	}
	var rows []row
	for _, child := range slices.Backward(children) {
		if child.ParentID != *job.ID {
			continue
		}
		state := jobState(child.Status, child.Stop)
		for _, group := range child.JobSummary.Summary {
			if group.Failed > 0 {
				state = child.Status + " (with failures)"
			}
		}
		rows = append(rows, row{child.ID, flagged(state, child.Waits), ago(child.SubmitTime)})
	}
	c.section("Launches", row{"ID", "Status", "Launched"}, rows)
	if job.Periodic != nil {
		c.say("\nNext launch: %s", nextLaunch(job))
	}
	if job.StatusDescription != nil && *job.StatusDescription != "" {
		c.say("Note: %s", *job.StatusDescription)
	}
	return nil
}
