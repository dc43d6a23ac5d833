package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
)

func jobHistoryCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "history", Usage: "List a job's versions", ArgsUsage: "JOB",
		Flags: []cli.Flag{
			jsonFlag(),
			&cli.BoolFlag{Name: "p", Usage: "show how each differs from the one before"},
			&cli.Uint64Flag{Name: "version", HideDefault: true, Usage: "show only version `N`"},
		},
	}, 1, 1, (*client).jobHistory)
}

func (c *client) jobHistory(ctx context.Context) error {
	id, err := c.resolve(ctx, "job", "/v1/jobs", c.arg(0))
	if err != nil {
		return err
	}
	history, err := get[api.JobVersionsResponse](ctx, c, route("/v1/job/%s/versions?diffs=", id)+strconv.FormatBool(c.cmd.Bool("p")))
	if err != nil {
		return err
	}
	if c.cmd.IsSet("version") {
		i := slices.IndexFunc(history.Versions, func(job *api.Job) bool { return *job.Version == c.cmd.Uint64("version") })
		if i < 0 {
			return fmt.Errorf("job %q has no version %d", id, c.cmd.Uint64("version"))
		}
		history.Versions, history.Diffs = history.Versions[i:i+1], history.Diffs[min(i, len(history.Diffs)):]
	}
	if c.cmd.Bool("json") {
		return printJSON(c.out, history.Versions)
	}
	for i, job := range history.Versions {
		if i > 0 {
			c.say("")
		}
		c.fields(
			row{"Version", strconv.FormatUint(*job.Version, 10)},
			row{"Stable", strconv.FormatBool(*job.Stable)},
			row{"Submitted", moment(time.Unix(0, *job.SubmitTime))},
		)
		if i < len(history.Diffs) {
			c.printDiff(history.Diffs[i], false)
		}
	}
	return nil
}

func jobRevertCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "revert", Usage: "Submit an earlier version of a job again", ArgsUsage: "JOB VERSION", Flags: followFlags(),
	}, 2, 2, func(c *client, ctx context.Context) error {
		version, err := strconv.ParseUint(c.arg(1), 10, 64)
		if err != nil {
			return usageError(c.cmd, "the version %q is not a whole number", c.arg(1))
		}
		submitted, err := put[nomadcompat.SubmittedView](ctx, c, route("/v1/job/%s/revert", c.arg(0)), api.JobRevertRequest{JobID: c.arg(0), JobVersion: version})
		if err != nil {
			return c.exactly(ctx, "/v1/jobs", c.arg(0), err)
		}
		return c.followRevision(ctx, c.arg(0), submitted)
	})
}

// followRevision follows a version that came from no file, until its allocations run.
func (c *client) followRevision(ctx context.Context, id string, submitted nomadcompat.SubmittedView) error {
	c.reportRest(submitted.Warnings, nil)
	c.say("Submitted job %q, version %d", id, submitted.JobVersion)
	if c.cmd.Bool("detach") {
		return nil
	}
	return c.followRun(ctx, id, submitted, false)
}

func jobScaleCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "scale", Usage: "Change the count of a job's group", ArgsUsage: "JOB [GROUP] COUNT",
		Flags: append(followFlags(), &cli.Uint64Flag{Name: "check-index", HideDefault: true, Usage: "scale only if the job's modify index is `N`"}),
	}, 2, 3, (*client).scaleJob)
}

func (c *client) scaleJob(ctx context.Context) error {
	id, name, last := c.arg(0), c.arg(1), c.arg(c.cmd.NArg()-1)
	count, err := strconv.ParseInt(last, 10, 32)
	if err != nil {
		return usageError(c.cmd, "the count %q is not a whole number", last)
	}
	status, err := get[api.JobScaleStatusResponse](ctx, c, route("/v1/job/%s/scale", id))
	if err != nil {
		return c.exactly(ctx, "/v1/jobs", id, err)
	}
	if groups := slices.Sorted(maps.Keys(status.TaskGroups)); c.cmd.NArg() == 2 && len(groups) != 1 {
		return usageError(c.cmd, "name one of the groups %q", groups)
	} else if c.cmd.NArg() == 2 {
		name = groups[0]
	}
	submitted, err := put[nomadcompat.SubmittedView](ctx, c, route("/v1/job/%s/scale", id),
		api.ScalingRequest{Count: &count, Target: map[string]string{"Job": id, "Group": name}, JobModifyIndex: c.cmd.Uint64("check-index")})
	if err != nil {
		return err
	}
	return c.followRevision(ctx, id, submitted)
}

func jobAllocsCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "allocs", Usage: "List a job's allocations", ArgsUsage: "JOB", Flags: []cli.Flag{jsonFlag(), verboseFlag(), allFlag()},
	}, 1, 1, func(c *client, ctx context.Context) error {
		id, err := c.resolve(ctx, "job", "/v1/jobs", c.arg(0))
		if err != nil {
			return err
		}
		return show(ctx, c, route("/v1/job/%s/allocations", id), func(allocs []*nomadcompat.AllocStubView) {
			c.listing("allocations", allocHeader, c.allocRows(allocs))
		})
	})
}
