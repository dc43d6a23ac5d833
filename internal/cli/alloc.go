package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
)

func allocStatusCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "status", Usage: "List the allocations, or show one", ArgsUsage: "[ALLOCATION]",
		Flags: []cli.Flag{jsonFlag(), verboseFlag(), statsFlag()},
	}, 0, 1, (*client).allocStatus)
}

func (c *client) allocStatus(ctx context.Context) error {
	if c.arg(0) == "" {
		return show(ctx, c, "/v1/allocations", func(allocs []*nomadcompat.AllocStubView) {
			c.listing("allocations", allocHeader, c.allocRows(allocs))
		})
	}
	id, err := c.resolve(ctx, "allocation", "/v1/allocations", c.arg(0))
	if err != nil {
		return err
	}
	err = show(ctx, c, route("/v1/allocation/%s", id), func(a *nomadcompat.AllocView) {
		c.printAlloc(a)
		c.printChecks(ctx, id)
	})
	if err != nil || !c.wantsStats() {
		return err
	}
	return c.showAllocStats(ctx, id)
}

func (c *client) printAlloc(a *nomadcompat.AllocView) {
	desired := a.DesiredStatus
	if a.DesiredDescription != "" {
		desired += " (" + a.DesiredDescription + ")"
	}
	c.fields(
		row{"ID", a.ID},
		row{"Name", a.Name},
		row{"Job", fmt.Sprintf("%s, version %d", a.JobID, *a.Job.Version)},
		row{"Node", fmt.Sprintf("%s (%s)", a.NodeName, c.id(a.NodeID))},
		row{"Desired", desired},
		row{"Status", flagged(a.ClientStatus, a.Waits)},
		row{"Replaces", c.id(a.PreviousAllocation)},
		row{"Replaced By", c.id(a.NextAllocation)},
		row{"Created", ago(a.CreateTime)},
		row{"Modified", ago(a.ModifyTime)},
	)
	var volumes []row
	for _, claim := range a.Claims {
		volumes = append(volumes, row{
			claim.Name, claim.VolumeID, claim.PluginID, strconv.FormatBool(claim.ReadOnly), capability(claim.Capability),
		})
	}
	c.section("Volumes", row{"Name", "ID", "Plugin", "Read Only", "Options"}, volumes)
	for _, name := range slices.Sorted(maps.Keys(a.TaskStates)) {
		c.printTask(name, a.TaskStates[name], a.AllocatedResources.Tasks[name])
	}
	c.waits(a.Waits)
}

func (c *client) printTask(name string, task *api.TaskState, resources *api.AllocatedTaskResources) {
	state := task.State
	if task.Failed {
		state += " (failed)"
	}
	amounts := fmt.Sprintf("%d MHz, %d MiB", resources.Cpu.CpuShares, resources.Memory.MemoryMB)
	if most := resources.Memory.MemoryMaxMB; most > 0 {
		amounts += fmt.Sprintf(" (at most %d MiB)", most)
	}
	c.say("\nTask %q is %s", name, state)
	c.fields(
		row{"Resources", amounts},
		row{"Started", moment(task.StartedAt)},
		row{"Finished", moment(task.FinishedAt)},
		row{"Restarts", strconv.FormatUint(task.Restarts, 10)},
	)
	var events []row
	for _, event := range slices.Backward(task.Events) {
		events = append(events, row{moment(time.Unix(0, event.Time)), event.Type, event.DisplayMessage})
	}
	c.section("Recent Events", row{"Time", "Type", "Description"}, events)
}

func capability(c nomadcompat.CapabilityView) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", c.AccessMode, c.AttachmentMode, mountOptions(c.FSType, c.ShownMountFlags)))
}

func mountOptions(fsType string, flags []string) string {
	var options []string
	if fsType != "" {
		options = append(options, "fs_type="+fsType)
	}
	if len(flags) > 0 {
		options = append(options, "flags="+strings.Join(flags, ","))
	}
	return strings.Join(options, " ")
}
