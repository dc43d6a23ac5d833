package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
)

func groupFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "group", Usage: "promote only the canaries of the group `NAME`"}
}

func deploymentCommands() *cli.Command {
	steer := func(name, usage string, action func(*client, context.Context, *api.Deployment) error, flags ...cli.Flag) *cli.Command {
		return clientCommand(&cli.Command{Name: name, Usage: usage, ArgsUsage: "DEPLOYMENT", Flags: flags}, 1, 1, func(c *client, ctx context.Context) error {
			d, err := c.findDeployment(ctx)
			if err != nil {
				return err
			}
			return action(c, ctx, d)
		})
	}
	return group("deployment", "Examine and steer the rollout of a job's version",
		clientCommand(&cli.Command{Name: "list", Usage: "List the deployments", Flags: []cli.Flag{jsonFlag(), verboseFlag()}}, 0, 0, (*client).deploymentStatus),
		clientCommand(&cli.Command{
			Name: "status", Usage: "Show a deployment", ArgsUsage: "[DEPLOYMENT]",
			Flags: []cli.Flag{jsonFlag(), verboseFlag(), &cli.BoolFlag{Name: "monitor", Usage: "follow it until it ends"}},
		}, 0, 1, (*client).deploymentStatus),
		steer("promote", "Promote the canaries, and follow the rest", (*client).promote, append(followFlags(), groupFlag())...),
		steer("fail", "End a deployment, and revert if the job has auto_revert", (*client).failDeployment, followFlags()...),
		steer("pause", "Replace no further allocation", (*client).pauseDeployment, verboseFlag()),
		steer("resume", "Go on after a pause", (*client).pauseDeployment, followFlags()...),
	)
}

// findDeployment takes a prefix, since listings show no more, and one of a UUID names nothing else.
func (c *client) findDeployment(ctx context.Context) (*api.Deployment, error) {
	id, err := c.resolve(ctx, "deployment", "/v1/deployments", c.arg(0))
	if err != nil {
		return nil, err
	}
	return get[*api.Deployment](ctx, c, route("/v1/deployment/%s", id))
}

func (c *client) deploymentStatus(ctx context.Context) error {
	if c.arg(0) == "" {
		return show(ctx, c, "/v1/deployments", c.printDeployments)
	}
	d, err := c.findDeployment(ctx)
	switch {
	case err != nil:
		return err
	case c.cmd.Bool("json"):
		return printJSON(c.out, d)
	case c.cmd.Bool("monitor") && (d.Status == api.DeploymentStatusRunning || d.Status == api.DeploymentStatusPaused):
		return c.followDeployment(ctx, d)
	}
	allocs, err := get[[]*nomadcompat.AllocStubView](ctx, c, route("/v1/deployment/allocations/%s", d.ID))
	if err != nil {
		return err
	}
	c.printDeployment(d)
	c.printAllocs(allocs)
	c.waits(c.allocWaits(allocs...))
	if c.cmd.Bool("monitor") && d.Status != api.DeploymentStatusSuccessful {
		return errors.New("the deployment did not succeed")
	}
	return nil
}

func (c *client) printDeployments(deployments []*api.Deployment) {
	var rows []row
	for _, d := range deployments {
		rows = append(rows, row{c.id(d.ID), c.listedID(d.Namespace, d.JobID), strconv.FormatUint(d.JobVersion, 10), d.Status, d.StatusDescription})
	}
	c.listing("deployments", row{"ID", "Job ID", "Job Version", "Status", "Description"}, rows)
}

func (c *client) printDeployment(d *api.Deployment) {
	c.fields(
		row{"ID", c.id(d.ID)},
		row{"Job ID", d.JobID},
		row{"Job Version", strconv.FormatUint(d.JobVersion, 10)},
		row{"Status", d.Status},
		row{"Description", d.StatusDescription},
	)
	var rows []row
	for _, name := range slices.Sorted(maps.Keys(d.TaskGroups)) {
		g := d.TaskGroups[name]
		rows = append(rows, row{
			name, strconv.FormatBool(g.AutoRevert), strconv.FormatBool(g.Promoted), strconv.Itoa(g.DesiredTotal), strconv.Itoa(g.DesiredCanaries),
			strconv.Itoa(g.PlacedAllocs), strconv.Itoa(g.HealthyAllocs), strconv.Itoa(g.UnhealthyAllocs),
		})
	}
	c.section("Deployed", row{"Group", "Auto Revert", "Promoted", "Desired", "Canaries", "Placed", "Healthy", "Unhealthy"}, rows)
}

func (c *client) followDeployment(ctx context.Context, d *api.Deployment) error {
	if c.cmd.Bool("detach") {
		return nil
	}
	submitted := nomadcompat.SubmittedView{JobVersion: d.JobVersion}
	submitted.JobModifyIndex = d.ModifyIndex + 1
	return c.followRun(ctx, d.JobID, submitted, true)
}

func (c *client) promote(ctx context.Context, d *api.Deployment) error {
	groups := c.cmd.StringSlice("group")
	request := api.DeploymentPromoteRequest{DeploymentID: d.ID, All: len(groups) == 0, Groups: groups}
	if _, err := put[api.DeploymentUpdateResponse](ctx, c, route("/v1/deployment/promote/%s", d.ID), request); err != nil {
		return err
	}
	c.say("Promoted the canaries of deployment %s", c.id(d.ID))
	return c.followDeployment(ctx, d)
}

func (c *client) failDeployment(ctx context.Context, d *api.Deployment) error {
	result, err := put[api.DeploymentUpdateResponse](ctx, c, route("/v1/deployment/fail/%s", d.ID), api.DeploymentFailRequest{DeploymentID: d.ID})
	if err != nil {
		return err
	}
	c.say("Deployment %s is marked as failed", c.id(d.ID))
	if result.RevertedJobVersion == nil {
		return nil
	}
	c.say("Job %q goes back to version %d", d.JobID, *result.RevertedJobVersion)
	reverted := nomadcompat.SubmittedView{JobVersion: d.JobVersion + 1}
	reverted.JobModifyIndex = result.DeploymentModifyIndex
	return c.followRevision(ctx, d.JobID, reverted)
}

func (c *client) pauseDeployment(ctx context.Context, d *api.Deployment) error {
	request := api.DeploymentPauseRequest{DeploymentID: d.ID, Pause: c.cmd.Name == "pause"}
	if _, err := put[api.DeploymentUpdateResponse](ctx, c, route("/v1/deployment/pause/%s", d.ID), request); err != nil {
		return err
	}
	c.say("Deployment %s is %sd", c.id(d.ID), c.cmd.Name)
	if request.Pause {
		return nil
	}
	return c.followDeployment(ctx, d)
}

func jobPromoteCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "promote", Usage: "Promote the canaries of a job's deployment", ArgsUsage: "JOB", Flags: append(followFlags(), groupFlag()),
	}, 1, 1, func(c *client, ctx context.Context) error {
		d, err := get[*api.Deployment](ctx, c, route("/v1/job/%s/deployment", c.arg(0)))
		if err != nil {
			return c.exactly(ctx, "/v1/jobs", c.arg(0), err)
		} else if d == nil {
			return fmt.Errorf("job %q has no deployment", c.arg(0))
		}
		return c.promote(ctx, d)
	})
}

func jobDeploymentsCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "deployments", Usage: "List a job's deployments", ArgsUsage: "JOB",
		Flags: []cli.Flag{jsonFlag(), verboseFlag(), allFlag(), &cli.BoolFlag{Name: "latest", Usage: "show only the latest"}},
	}, 1, 1, func(c *client, ctx context.Context) error {
		id, err := c.resolve(ctx, "job", "/v1/jobs", c.arg(0))
		if err != nil {
			return err
		} else if !c.cmd.Bool("latest") {
			return show(ctx, c, route("/v1/job/%s/deployments", id), c.printDeployments)
		}
		return show(ctx, c, route("/v1/job/%s/deployment", id), func(d *api.Deployment) {
			if d == nil {
				c.printDeployments(nil)
			} else {
				c.printDeployment(d)
			}
		})
	})
}
