package cli

import (
	"context"
	"fmt"
	"net/url"
	"strconv"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
)

func evalCommands() *cli.Command {
	return group("eval", "Examine the scheduler's answers",
		clientCommand(&cli.Command{Name: "list", Usage: "List the evaluations", Flags: []cli.Flag{
			jsonFlag(), verboseFlag(),
			&cli.StringFlag{Name: "job", Usage: "only those of `JOB`"},
			&cli.StringFlag{Name: "status", Usage: "only those with `STATUS`"},
			&cli.StringFlag{Name: "filter", Usage: "only those that match `EXPRESSION`"},
		}}, 0, 0, (*client).listEvals),
		clientCommand(&cli.Command{
			Name: "status", Usage: "Show an evaluation", ArgsUsage: "EVALUATION", Flags: []cli.Flag{jsonFlag(), verboseFlag()},
		}, 1, 1, (*client).evalStatus),
	)
}

func (c *client) listEvals(ctx context.Context) error {
	query := url.Values{"job": {c.cmd.String("job")}, "status": {c.cmd.String("status")}, "filter": {c.cmd.String("filter")}}
	return show(ctx, c, "/v1/evaluations?"+query.Encode(), func(evals []*nomadcompat.EvalView) {
		var rows []row
		for _, e := range evals {
			rows = append(rows, row{c.id(e.ID), c.listedID(e.Namespace, e.JobID), e.TriggeredBy, flagged(e.Status, e.Waits), ago(e.CreateTime)})
		}
		c.listing("evaluations", row{"ID", "Job ID", "Triggered By", "Status", "Created"}, rows)
	})
}

func (c *client) evalStatus(ctx context.Context) error {
	id, err := c.resolve(ctx, "evaluation", "/v1/evaluations", c.arg(0))
	if err != nil {
		return err
	}
	return show(ctx, c, route("/v1/evaluation/%s", id), func(e *nomadcompat.EvalView) {
		c.fields(
			row{"ID", c.id(e.ID)},
			row{"Job ID", e.JobID},
			row{"Triggered By", e.TriggeredBy},
			row{"Created", ago(e.CreateTime)},
			row{"Status", e.Status},
			row{"Deployment", c.id(e.DeploymentID)},
			row{"Placement Failures", strconv.FormatBool(len(e.Waits) > 0)},
		)
		c.waits(e.Waits)
	})
}

func jobEvalCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "eval", Usage: "Have the scheduler look at a job again", ArgsUsage: "JOB",
		Flags: append(followFlags(), &cli.BoolFlag{Name: "force-reschedule", Usage: "replace failed allocations now, whatever their reschedule block says"}),
	}, 1, 1, (*client).evalJob)
}

func (c *client) evalJob(ctx context.Context) error {
	id := c.arg(0)
	request := api.JobEvaluateRequest{JobID: id, EvalOptions: api.EvalOptions{ForceReschedule: c.cmd.Bool("force-reschedule")}}
	created, err := put[api.JobRegisterResponse](ctx, c, route("/v1/job/%s/evaluate", id), request)
	if err != nil {
		return c.exactly(ctx, "/v1/jobs", id, err)
	}
	c.say("Created evaluation %s", c.id(created.EvalID))
	if c.cmd.Bool("detach") {
		return nil
	}
	return c.follow(ctx, fmt.Sprintf("Job %q stays queued. `berth job status %[1]s` shows what it waits for.", id), func(ctx context.Context) (p progress, err error) {
		eval, err := get[nomadcompat.EvalView](ctx, c, route("/v1/evaluation/%s", created.EvalID))
		if err != nil || eval.Status != api.EvalStatusComplete {
			return progress{waits: []wait{notYet("evaluation", "the scheduler has not looked at the job")}}, err
		}
		job, err := get[nomadcompat.JobView](ctx, c, route("/v1/job/%s", id))
		if p.waits = placementWaits(job.Waits); len(p.waits) == 0 {
			p.outcome = fmt.Sprintf("Job %q waits for no place", id)
		}
		return p, err
	})
}
