package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
)

func switchFlags(enable, disable string) []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "enable", Usage: enable},
		&cli.BoolFlag{Name: "disable", Usage: disable},
		&cli.BoolFlag{Name: "self", Usage: "take the agent's own node"},
	}
}

func nodeDrainCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "drain", Usage: "Empty a node, users first and plugins last, and wait until it holds no volume", ArgsUsage: "[NODE]",
		Flags: append(switchFlags("start the drain", "call the drain off, and make the node eligible"),
			&cli.DurationFlag{Name: "deadline", Value: time.Hour, Usage: "give batch jobs this `DURATION` to finish"},
			&cli.BoolFlag{Name: "no-deadline", Usage: "wait for batch jobs however long they take"},
			&cli.BoolFlag{Name: "force", Usage: "stop batch jobs at once; plugins still stay until their volumes are detached"},
			&cli.BoolFlag{Name: "ignore-system", Usage: "leave system jobs running"},
			&cli.BoolFlag{Name: "keep-ineligible", Usage: "with -disable, leave the node ineligible"},
			detachFlag(), timeoutFlag(0), yesFlag(), verboseFlag(),
		),
	}, 0, 1, (*client).drainNode)
}

func nodeEligibilityCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "eligibility", Usage: "Say whether a node takes new allocations", ArgsUsage: "[NODE]",
		Flags: switchFlags("let it take them", "keep them away; what runs there goes on"),
	}, 0, 1, (*client).setEligibility)
}

// switchedNode returns the node to switch. Since a drain stops work, no prefix will do.
func (c *client) switchedNode(ctx context.Context) (string, error) {
	switch {
	case c.cmd.Bool("enable") == c.cmd.Bool("disable"):
		return "", errors.New("pass either -enable or -disable")
	case c.cmd.Bool("self") == (c.arg(0) != ""):
		return "", errors.New("name a node, or pass -self")
	case c.cmd.Bool("self"):
		return c.chosenNode(ctx)
	}
	return c.exactNode(ctx)
}

func (c *client) drainSpec() (*api.DrainSpec, error) {
	spec := &api.DrainSpec{Deadline: c.cmd.Duration("deadline"), IgnoreSystemJobs: c.cmd.Bool("ignore-system")}
	force, endless := c.cmd.Bool("force"), c.cmd.Bool("no-deadline")
	switch {
	case force && endless || (force || endless) && c.cmd.IsSet("deadline"):
		return nil, errors.New("pass only one of -deadline, -no-deadline and -force")
	case spec.Deadline <= 0:
		return nil, errors.New("-deadline must be more than zero; use -force or -no-deadline")
	case force:
		spec.Deadline = -time.Second
	case endless:
		spec.Deadline = 0
	}
	return spec, nil
}

func (c *client) drainNode(ctx context.Context) error {
	id, err := c.switchedNode(ctx)
	request := api.NodeUpdateDrainRequest{MarkEligible: !c.cmd.Bool("keep-ineligible")}
	if err == nil && c.cmd.Bool("enable") {
		request.DrainSpec, err = c.drainSpec()
	}
	if err == nil {
		_, err = put[api.NodeDrainUpdateResponse](ctx, c, route("/v1/node/%s/drain", id), request)
	}
	switch {
	case err != nil:
		return err
	case request.DrainSpec == nil:
		c.say("Node %s is not being drained", c.id(id))
		return nil
	}
	c.say("Draining node %s", c.id(id))
	if c.cmd.Bool("detach") {
		return nil
	}
	return c.follow(ctx, "The drain goes on. `berth node status` shows what is left.", func(ctx context.Context) (progress, error) {
		return c.drainProgress(ctx, id, request.DrainSpec.IgnoreSystemJobs)
	})
}

func (c *client) drainProgress(ctx context.Context, id string, keepSystem bool) (p progress, err error) {
	node, err := get[api.Node](ctx, c, route("/v1/node/%s", id))
	if err != nil {
		return p, err
	}
	allocs, err := get[[]*nomadcompat.AllocView](ctx, c, route("/v1/node/%s/allocations", id))
	for _, a := range allocs {
		switch {
		case a.Settled || keepSystem && *a.Job.Type == api.JobTypeSystem:
		case len(a.Waits) > 0:
			p.waits = append(p.waits, allocWaits(&nomadcompat.AllocStubView{AllocationListStub: *a.Stub(), Waits: a.Waits})...)
		default:
			w := notYet(a.ID, "allocation %s of the %s job %q has not ended", c.id(a.ID), *a.Job.Type, a.JobID)
			w.silent = false
			p.waits = append(p.waits, w)
		}
	}
	switch {
	case node.Drain:
	case len(p.waits) > 0 || node.SchedulingEligibility == api.NodeSchedulingEligible:
		p.failure = errors.New("the drain has been called off meanwhile")
	default:
		p.outcome = fmt.Sprintf("Node %s is drained; `berth node eligibility -enable %s` lets it take work again", c.id(id), node.Name)
	}
	return p, err
}

func (c *client) setEligibility(ctx context.Context) error {
	id, err := c.switchedNode(ctx)
	if err != nil {
		return err
	}
	request := api.NodeUpdateEligibilityRequest{Eligibility: api.NodeSchedulingIneligible}
	if c.cmd.Bool("enable") {
		request.Eligibility = api.NodeSchedulingEligible
	}
	if _, err := put[api.NodeEligibilityUpdateResponse](ctx, c, route("/v1/node/%s/eligibility", id), request); err != nil {
		return err
	}
	c.say("Node %s is %s", c.id(id), request.Eligibility)
	return nil
}
