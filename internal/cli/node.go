package cli

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
)

func nodeStatusCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "status", Usage: "List the nodes, or show one by its name or ID", ArgsUsage: "[NODE]",
		Flags: []cli.Flag{
			jsonFlag(), statsFlag(),
			&cli.BoolFlag{Name: "verbose", Usage: "show whole IDs, and the attributes that constraints can test"},
			&cli.BoolFlag{Name: "self", Usage: "show the agent's own node"},
		},
	}, 0, 1, (*client).nodeStatus)
}

func (c *client) nodeStatus(ctx context.Context) error {
	if c.arg(0) == "" && !c.cmd.Bool("self") {
		return show(ctx, c, "/v1/nodes", c.printNodes)
	}
	id, err := c.chosenNode(ctx)
	if err != nil {
		return err
	}
	allocs, err := get[[]*nomadcompat.AllocView](ctx, c, route("/v1/node/%s/allocations", id))
	if err != nil {
		return err
	}
	err = show(ctx, c, route("/v1/node/%s", id), func(n *nomadcompat.NodeView) { c.printNode(n, allocs) })
	if err != nil || !c.wantsStats() {
		return err
	}
	return c.showNodeStats(ctx, id)
}

func (c *client) printNodes(nodes []*api.NodeListStub) {
	var rows []row
	for _, n := range nodes {
		rows = append(rows, row{c.id(n.ID), n.Name, n.Datacenter, n.NodePool, n.NodeClass, n.Status, eligibility(n.SchedulingEligibility, n.Drain)})
	}
	c.listing("nodes", row{"ID", "Name", "Datacenter", "Pool", "Class", "Status", "Eligibility"}, rows)
}

func (c *client) printNode(n *nomadcompat.NodeView, allocs []*nomadcompat.AllocView) {
	var cpu, memory int64
	var stubs []*nomadcompat.AllocStubView
	for _, a := range allocs {
		if !a.ClientTerminalStatus() {
			for _, task := range a.AllocatedResources.Tasks {
				cpu, memory = cpu+task.Cpu.CpuShares, memory+task.Memory.MemoryMB
			}
		}
		stubs = append(stubs, &nomadcompat.AllocStubView{AllocationListStub: *a.Stub(), Waits: a.Waits})
	}
	c.fields(
		row{"ID", n.ID},
		row{"Name", n.Name},
		row{"Datacenter", n.Datacenter},
		row{"Pool", n.NodePool},
		row{"Class", n.NodeClass},
		row{"Status", strings.TrimSuffix(n.Status+": "+n.StatusDescription, ": ")},
		row{"Eligibility", eligibility(n.SchedulingEligibility, n.Drain)},
		row{"Cores", strconv.Itoa(int(n.NodeResources.Cpu.TotalCpuCores))},
		row{"CPU Allocated", ratio(cpu, n.NodeResources.Cpu.CpuShares) + " MHz"},
		row{"Memory Allocated", ratio(memory, n.NodeResources.Memory.MemoryMB) + " MiB"},
		row{"Meta", pairs(n.Meta)},
	)
	var drivers, attributes []row
	for _, name := range slices.Sorted(maps.Keys(n.Drivers)) {
		drivers = append(drivers, row{name, n.Drivers[name].HealthDescription})
	}
	c.section("Drivers", row{"Name", "Health"}, drivers)
	c.section("Plugins", row{"ID", "Role", "Health"},
		append(pluginRows("controller", n.CSIControllerPlugins), pluginRows("node", n.CSINodePlugins)...))
	c.printAllocs(stubs)
	if c.cmd.Bool("verbose") {
		for _, name := range slices.Sorted(maps.Keys(n.Attributes)) {
			attributes = append(attributes, row{name, n.Attributes[name]})
		}
		c.section("Attributes", row{"Name", "Value"}, attributes)
	}
	c.waits(append(n.Waits, c.allocWaits(stubs...)...))
}

func eligibility(word string, draining bool) string {
	if draining {
		return "draining"
	}
	return word
}

func pluginRows(role string, plugins map[string]*api.CSIInfo) []row {
	var rows []row
	for _, id := range slices.Sorted(maps.Keys(plugins)) {
		rows = append(rows, row{id, role, plugins[id].HealthDescription})
	}
	return rows
}
