package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

func volumeStatusCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "status", Usage: "List the volumes, or show one", ArgsUsage: "[VOLUME]",
		Flags: []cli.Flag{jsonFlag(), verboseFlag(), typeFlag()},
	}, 0, 1, (*client).volumeStatus)
}

func (c *client) volumeStatus(ctx context.Context) error {
	if c.arg(0) == "" {
		return show(ctx, c, "/v1/volumes", c.printVolumes)
	}
	id, err := c.resolve(ctx, "volume", "/v1/volumes", c.arg(0))
	if err != nil {
		return err
	}
	return show(ctx, c, route("/v1/volume/csi/%s", id), c.printVolume)
}

func (c *client) printVolumes(volumes []*nomadcompat.VolumeStubView) {
	var rows []row
	for _, v := range volumes {
		rows = append(rows, row{
			c.listedID(v.Namespace, v.ID), v.PluginID, size(v.Capacity), usedShare(v.Usage), v.State,
			strconv.FormatBool(v.Schedulable), strconv.Itoa(v.CurrentWriters), strconv.Itoa(v.CurrentReaders), strconv.Itoa(len(v.Waits)),
		})
	}
	c.listing("volumes", row{"ID", "Plugin", "Capacity", "Used", "State", "Schedulable", "Writers", "Readers", "Waits"}, rows)
}

func (c *client) printVolume(v *nomadcompat.VolumeView) {
	var uses, places []string
	for _, use := range v.RequestedCapabilities {
		uses = append(uses, fmt.Sprintf("%s %s", use.AccessMode, use.AttachmentMode))
	}
	for _, topology := range v.Topologies {
		places = append(places, pairs(topology.Segments))
	}
	options := ""
	if v.MountOptions != nil {
		options = mountOptions(v.MountOptions.FSType, v.ShownMountFlags)
	}
	handover := ""
	if last := v.Handover; last != nil {
		handover = fmt.Sprintf("%s (evidence: %s)", last.NodeName, last.Evidence)
	}
	c.fields(
		row{"ID", v.ID},
		row{"Name", v.Name},
		row{"Namespace", v.Namespace},
		row{"External ID", v.ExternalID},
		row{"Plugin", v.PluginID},
		row{"Provider", strings.TrimSpace(v.Provider + " " + v.ProviderVersion)},
		row{"Controllers Healthy", ratio(v.ControllersHealthy, v.ControllersExpected)},
		row{"Nodes Healthy", ratio(v.NodesHealthy, v.NodesExpected)},
		row{"State", v.State},
		row{"Schedulable", strconv.FormatBool(v.Schedulable)},
		row{"Capacity", capacity(v)},
		row{"Usage", usage(v.Usage)},
		row{"Capabilities", strings.Join(uses, "; ")},
		row{"Mount Options", cmp.Or(options, "none")},
		row{"Parameters", pairs(v.Parameters)},
		row{"Applied Mutable Parameters", pairs(v.AppliedMutableParameters)},
		row{"Made For", origin(v.Origin)},
		row{"Topology", strings.Join(places, "; ")},
		row{"Last Left", handover},
		row{"Created", ago(v.CreateTime)},
	)
	var attachments, users []row
	for _, at := range v.Attachments {
		attachments = append(attachments, row{at.NodeName, string(at.Phase), capability(at.Capability)})
	}
	c.section("Attachments", row{"Node", "Phase", "Options In Force"}, attachments)
	for _, a := range v.Allocations {
		access := "read"
		if _, writes := v.WriteAllocs[a.ID]; writes {
			access = "write"
		}
		users = append(users, row{c.id(a.ID), a.Name, a.NodeName, access, a.DesiredStatus, flagged(a.ClientStatus, a.Waits)})
	}
	c.section("Users", row{"Allocation", "Name", "Node", "Access", "Desired", "Status"}, users)
	c.printVolumeSnapshots(v)
	c.waits(v.Waits)
}

// capacity shows the wanted size beside the actual one until they agree.
func capacity(v *nomadcompat.VolumeView) string {
	if v.Capacity != 0 && v.RequestedCapacityMin > v.Capacity {
		return fmt.Sprintf("%s (wanted: %s)", size(v.Capacity), size(v.RequestedCapacityMin))
	}
	return size(v.Capacity)
}

func origin(o *model.Origin) string {
	switch {
	case o == nil:
		return ""
	case o.Ephemeral:
		return fmt.Sprintf("%s.%s[%d], and deleted with its allocation", o.Job.ID, o.Group, o.Index)
	default:
		return fmt.Sprintf("%s.%s[%d]", o.Job.ID, o.Group, o.Index)
	}
}
