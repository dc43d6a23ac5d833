package cli

import (
	"context"
	"strconv"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

func pluginStatusCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "status", Usage: "List the plugins, or show one", ArgsUsage: "[PLUGIN]",
		Flags: []cli.Flag{jsonFlag(), verboseFlag(), typeFlag()},
	}, 0, 1, (*client).pluginStatus)
}

func (c *client) pluginStatus(ctx context.Context) error {
	if c.arg(0) == "" {
		return show(ctx, c, "/v1/plugins", c.printPlugins)
	}
	id, err := c.resolve(ctx, "plugin", "/v1/plugins", c.arg(0))
	if err != nil {
		return err
	}
	return show(ctx, c, route("/v1/plugin/csi/%s", id), c.printPlugin)
}

func (c *client) printPlugins(plugins []*api.CSIPluginListStub) {
	var rows []row
	for _, p := range plugins {
		rows = append(rows, row{p.ID, p.Provider, ratio(p.ControllersHealthy, p.ControllersExpected), ratio(p.NodesHealthy, p.NodesExpected)})
	}
	c.listing("plugins", row{"ID", "Provider", "Controllers Healthy", "Nodes Healthy"}, rows)
}

func (c *client) printPlugin(p *nomadcompat.PluginView) {
	c.fields(
		row{"ID", p.ID},
		row{"Provider", p.Provider},
		row{"Version", p.Version},
		row{"Controllers Healthy", ratio(p.ControllersHealthy, p.ControllersExpected)},
		row{"Nodes Healthy", ratio(p.NodesHealthy, p.NodesExpected)},
		row{"Detach Fences", strconv.FormatBool(p.Fences)},
	)
	var instances []row
	var waits []problem.Problem
	for _, instance := range p.Instances {
		health := "healthy"
		if instance.Problem != nil {
			health, waits = "unhealthy", append(waits, instanceWait(instance))
		} else if instance.Degraded != nil {
			health, waits = "degraded", append(waits, *instance.Degraded.At("", instance.NodeName, ""))
		}
		if instance.Warning != nil {
			waits = append(waits, *instance.Warning)
		}
		instances = append(instances, row{
			instance.NodeName, string(instance.Type), c.id(instance.AllocID), instance.Task, health, moment(instance.Since),
		})
	}
	c.section("Instances", row{"Node", "Type", "Allocation", "Task", "Health", "Since"}, instances)
	c.printAllocs(p.Allocations)
	c.waits(append(waits, c.allocWaits(p.Allocations...)...))
}

// instanceWait is why an instance is unhealthy, with its node named.
func instanceWait(instance nomadcompat.InstanceView) problem.Problem {
	return *instance.Problem.At(instance.Problem.Volume, instance.NodeName, instance.Problem.Step)
}
