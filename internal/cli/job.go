package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
)

// validateTimeout bounds the part of a validation that is optional.
const validateTimeout = 5 * time.Second

func jobRunCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "run", Usage: "Submit a job, and follow it until it runs", ArgsUsage: "FILE",
		Description: "FILE is a job in HCL or JSON, or - for standard input.\n" +
			"A file with an update block is followed until its deployment has ended.\n" +
			"The exit code is 0 once the job runs, 2 if it is still waiting, and 1 if it failed or was refused.",
		Flags: slices.Concat(jobFileFlags(), followFlags(), []cli.Flag{
			&cli.BoolFlag{Name: "output", Usage: "print the job as JSON instead of submitting it"},
			&cli.BoolFlag{Name: "preserve-counts", Usage: "keep the counts that the job's groups have now"},
			&cli.BoolFlag{Name: "preserve-resources", Usage: "keep the resources that the job's tasks have now"},
			&cli.Uint64Flag{Name: "check-index", HideDefault: true, Usage: "submit only if the job's modify index is `N`; 0 means that the job must be new"},
		}),
	}, 1, 1, (*client).runJob)
}

func (c *client) runJob(ctx context.Context) error {
	file, err := c.readJob()
	if err != nil {
		return err
	}
	if c.cmd.Bool("output") {
		return printJSON(c.out, struct{ Job *api.Job }{file.Job})
	}
	findings, err := c.checkJob(file)
	if err != nil {
		return err
	}
	submitted, err := put[nomadcompat.SubmittedView](ctx, c, "/v1/jobs", &api.JobRegisterRequest{
		Job: file.Job, Submission: file.Submission,
		PreserveCounts: c.cmd.Bool("preserve-counts"), PreserveResources: c.cmd.Bool("preserve-resources"),
		EnforceIndex: c.cmd.IsSet("check-index"), JobModifyIndex: c.cmd.Uint64("check-index"),
	})
	if err != nil {
		return err
	}
	c.reportRest(submitted.Warnings, findings)
	c.say("Submitted job %q, version %d", *file.Job.ID, submitted.JobVersion)
	if file.Job.Periodic != nil {
		c.say("Next launch: %s", nextLaunch(file.Job))
		return nil
	}
	if c.cmd.Bool("detach") || file.Job.ParameterizedJob != nil {
		return nil
	}
	return c.followRun(ctx, *file.Job.ID, submitted, hasUpdateBlock(file.Job))
}

func jobValidateCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "validate", Usage: "Check a job file", ArgsUsage: "FILE",
		Description: "No agent is needed. If one answers, it also checks the job against its volumes.",
		Flags:       jobFileFlags(),
	}, 1, 1, (*client).validateJob)
}

func (c *client) validateJob(ctx context.Context) error {
	file, findings, err := c.readCheckedJob()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, validateTimeout)
	defer cancel()
	verdict, err := put[api.JobValidateResponse](ctx, c, "/v1/validate/job", &api.JobValidateRequest{Job: file.Job})
	if _, absent := errors.AsType[unreachable](err); absent || errors.Is(err, context.DeadlineExceeded) {
		c.say("Job %q is valid. No agent answers at %s, so it was not checked against volumes.", *file.Job.ID, c.address)
		return nil
	} else if err != nil {
		return err
	}
	c.reportRest(verdict.Warnings, findings)
	if verdict.Error != "" {
		return errors.New(verdict.Error)
	}
	c.say("Job %q is valid", *file.Job.ID)
	return nil
}

func jobStopCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "stop", Usage: "Stop a job, and wait until it has let go of its volumes", ArgsUsage: "JOB",
		Description: "JOB is a whole ID, not a prefix.",
		Flags: append(followFlags(),
			noDelayFlag(),
			&cli.BoolFlag{Name: "purge", Usage: "also forget the job, its versions and its logs"},
			yesFlag(),
		),
	}, 1, 1, (*client).stopJob)
}

func (c *client) stopJob(ctx context.Context) error {
	id := c.arg(0)
	options := &api.DeregisterOptions{Purge: c.cmd.Bool("purge"), NoShutdownDelay: c.cmd.Bool("no-shutdown-delay")}
	if _, _, err := c.api.Jobs().DeregisterOpts(id, options, c.writeOptions(ctx)); err != nil {
		return c.exactly(ctx, "/v1/jobs", id, c.explain(err))
	}
	c.say("Stopping job %q", id)
	if c.cmd.Bool("detach") {
		return nil
	}
	return c.followStop(ctx, id)
}

func jobInspectCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "inspect", Usage: "Print a job as it was submitted", ArgsUsage: "JOB",
		Flags: []cli.Flag{
			&cli.Uint64Flag{Name: "version", HideDefault: true, Usage: "print version `N` instead of the latest"},
			&cli.BoolFlag{Name: "hcl", Usage: "print the file that the job came from"},
			&cli.BoolFlag{Name: "json", Usage: `print the job without the {"Job": …} around it`},
		},
	}, 1, 1, (*client).inspectJob)
}

func (c *client) inspectJob(ctx context.Context) error {
	id, err := c.resolve(ctx, "job", "/v1/jobs", c.arg(0))
	if err != nil {
		return err
	}
	history, err := get[api.JobVersionsResponse](ctx, c, route("/v1/job/%s/versions", id))
	if err != nil {
		return err
	}
	found := slices.IndexFunc(history.Versions, func(job *api.Job) bool {
		return !c.cmd.IsSet("version") || *job.Version == c.cmd.Uint64("version")
	})
	switch {
	case found < 0:
		return fmt.Errorf("job %q has no version %d", id, c.cmd.Uint64("version"))
	case c.cmd.Bool("hcl"):
		submission, _, err := c.api.Jobs().Submission(id, int(*history.Versions[found].Version), c.queryOptions(ctx))
		if err != nil {
			return c.explain(err)
		}
		_, err = io.WriteString(c.out, submission.Source)
		return err
	case c.cmd.Bool("json"):
		return printJSON(c.out, history.Versions[found])
	default:
		return printJSON(c.out, struct{ Job *api.Job }{history.Versions[found]})
	}
}
