package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

const snapshotsRoute = "/v1/volumes/snapshot"

func volumeSnapshotCommands() *cli.Command {
	return group("snapshot", "Take, list and delete snapshots of volumes",
		clientCommand(&cli.Command{
			Name: "create", Usage: "Take a snapshot of a volume, or of several in one cut", ArgsUsage: "VOLUME [NAME], or -group NAME VOLUME...",
			Description: wholeIDHelp + " The command returns once the snapshot is cut; a plugin may need longer to make it ready.",
			Flags: []cli.Flag{
				&cli.StringSliceFlag{Name: "parameter", Usage: "give the plugin a parameter, as `KEY=VALUE`"}, secretFlag(),
				&cli.StringFlag{Name: "group", Usage: "cut all the volumes together, as the group `NAME`"},
				&cli.BoolFlag{Name: "wait", Usage: "wait until the snapshot can be restored"}, jsonFlag(), verboseFlag(),
			},
		}, 1, math.MaxInt, (*client).createVolumeSnapshot),
		clientCommand(&cli.Command{
			Name: "list", Usage: "List the snapshots, or those of one volume", ArgsUsage: "[VOLUME]",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "plugin", Usage: "list all that the plugin `ID` has, including what Berth did not make"}, secretFlag(), jsonFlag(), verboseFlag(),
			},
		}, 0, 1, (*client).listVolumeSnapshots),
		clientCommand(&cli.Command{
			Name: "delete", Usage: "Destroy a snapshot, or a whole group", ArgsUsage: "PLUGIN SNAPSHOT",
			Description: "SNAPSHOT is the plugin's whole ID or Berth's whole name, not a prefix.",
			Flags:       []cli.Flag{secretFlag(), &cli.BoolFlag{Name: "forget", Usage: "drop Berth's record, and leave whatever the plugin has"}},
		}, 2, 2, (*client).deleteVolumeSnapshot),
	)
}

func (c *client) createVolumeSnapshot(ctx context.Context) error {
	parameters, err := c.keyValues("parameter")
	secrets, secretErr := c.keyValues("secret")
	if err := cmp.Or(err, secretErr); err != nil {
		return err
	}
	request := nomadcompat.SnapshotRequest{Group: c.cmd.IsSet("group")}
	volumes, name := c.cmd.Args().Slice(), c.cmd.String("group")
	if !request.Group {
		if err := checkArgs(c.cmd, 1, 2); err != nil {
			return err
		}
		volumes, name = volumes[:1], c.arg(1)
	}
	for _, id := range volumes {
		request.Snapshots = append(request.Snapshots, &api.CSISnapshot{SourceVolumeID: id, Name: name, Parameters: parameters, Secrets: secrets})
	}
	made, err := put[nomadcompat.SnapshotsView](ctx, c, snapshotsRoute, request)
	if err != nil {
		return c.exactly(ctx, "/v1/volumes", c.arg(0), err)
	}
	c.warnOfEach(made.Warnings)
	if first := made.Snapshots[0]; c.cmd.Bool("wait") && !first.IsReady {
		fmt.Fprintf(c.err, "Snapshot %q is cut; waiting until it is ready\n", first.Name)
		if made, err = c.awaitReady(ctx, first); err != nil {
			return err
		}
	}
	return c.printSnapshots(made)
}

func (c *client) awaitReady(ctx context.Context, snap *nomadcompat.SnapshotView) (now nomadcompat.SnapshotsView, _ error) {
	path := snapshotsRoute + "?" + url.Values{"plugin_id": {snap.PluginID}, "name": {snap.Name}}.Encode()
	told := map[string]bool{}
	for options := c.queryOptions(ctx); ; {
		now = nomadcompat.SnapshotsView{}
		meta, err := c.api.Raw().Query(path, &now, options)
		switch {
		case err != nil:
			return now, c.explain(err)
		case len(now.Snapshots) == 0:
			return now, errors.New("the snapshot was deleted before it was ready")
		case now.Snapshots[0].IsReady:
			return now, nil
		case now.Snapshots[0].State == "failed":
			return now, &now.Snapshots[0].Waits[0]
		}
		for _, wait := range now.Snapshots[0].Waits {
			if !told[wait.Error()] && wait.Code != problem.SnapshotNotReady && wait.Code != problem.StepRunning {
				told[wait.Error()] = true
				fmt.Fprintln(c.err, describe(wait, "  "))
			}
		}
		options.WaitIndex = meta.LastIndex
	}
}

func (c *client) listVolumeSnapshots(ctx context.Context) error {
	secrets, err := c.keyValues("secret")
	if err != nil {
		return err
	}
	options := c.queryOptions(ctx)
	options.SetHeadersFromCSISecrets(secrets)
	var all nomadcompat.SnapshotsView
	query := url.Values{"plugin_id": {c.cmd.String("plugin")}, "volume_id": {c.arg(0)}}
	if _, err := c.api.Raw().Query(snapshotsRoute+"?"+query.Encode(), &all, options); err != nil {
		return c.explain(err)
	}
	c.warnOfEach(all.Warnings)
	slices.SortStableFunc(all.Snapshots, func(a, b *nomadcompat.SnapshotView) int { return cmp.Compare(a.CreateTime, b.CreateTime) })
	return c.printSnapshots(all)
}

func (c *client) deleteVolumeSnapshot(ctx context.Context) error {
	secrets, err := c.keyValues("secret")
	if err != nil {
		return err
	}
	options, forget := c.writeOptions(ctx), c.cmd.Bool("forget")
	options.SetHeadersFromCSISecrets(secrets)
	query := url.Values{"plugin_id": {c.arg(0)}, "snapshot_id": {c.arg(1)}, "forget": {strconv.FormatBool(forget)}}
	switch _, err := c.api.Raw().Delete(snapshotsRoute+"?"+query.Encode(), nil, options); {
	case err != nil:
		return c.explain(err)
	case forget:
		c.say("Forgot snapshot %q; whatever the plugin has of it is untouched", c.arg(1))
	default:
		c.say("Deleted snapshot %q", c.arg(1))
	}
	return nil
}

func (c *client) warnOfEach(warnings string) {
	for warning := range strings.Lines(warnings) {
		c.warn(oneLine(strings.TrimSpace(warning)))
	}
}

var snapshotHeader = row{"Name", "Plugin", "Volume", "Size", "State", "Taken", "By", "Snapshot ID"}

func snapshotRows(all []*nomadcompat.SnapshotView) (rows []row) {
	for _, s := range all {
		name := s.Name
		if name != "" && s.GroupID != "" {
			name += "/" + s.SourceVolumeID
		}
		rows = append(rows, row{
			name, s.PluginID, cmp.Or(s.SourceVolumeID, s.ExternalSourceVolumeID), size(s.SizeBytes), s.State,
			ago(s.CreateTime * int64(time.Second)), s.MadeBy, s.ID,
		})
	}
	return rows
}

func (c *client) printSnapshots(view nomadcompat.SnapshotsView) error {
	if c.cmd.Bool("json") {
		return printJSON(c.out, view)
	}
	c.listing("snapshots", snapshotHeader, snapshotRows(view.Snapshots))
	var waits []problem.Problem
	for _, s := range view.Snapshots {
		for _, wait := range s.Waits {
			if !slices.ContainsFunc(waits, func(p problem.Problem) bool { return p.Error() == wait.Error() }) {
				waits = append(waits, wait)
			}
		}
	}
	c.waits(waits)
	return nil
}

// printVolumeSnapshots is the part of a volume's status that is about its snapshots.
func (c *client) printVolumeSnapshots(v *nomadcompat.VolumeView) {
	if s := v.Schedule; s != nil {
		tally := func(n int, last time.Time) string {
			if n == 0 {
				return ""
			}
			return fmt.Sprintf("%d, the last at %s", n, moment(last))
		}
		failure := ""
		if s.Failure != nil {
			failure = s.Failure.Summary()
		}
		c.say("\nSnapshot Schedule")
		c.fields(
			row{"Cron (UTC)", s.Cron}, row{"Keep", strconv.Itoa(s.Keep)}, row{"Next Run", cmp.Or(moment(s.Next), "none")},
			row{"Missed Runs", tally(s.Missed, s.LastMissed)}, row{"Failed Runs", tally(s.Failed, s.LastFailed)}, row{"Last Failure", failure},
		)
	}
	c.section("Snapshots", snapshotHeader, snapshotRows(v.Snapshots))
}
