package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
)

const (
	volumeFileHelp = "FILE is a volume spec in HCL or JSON, or - for standard input. Running it again updates the volume."
	wholeIDHelp    = "VOLUME is a whole ID, not a prefix."
)

func volumeCreateCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "create", Usage: "Have a plugin make a volume", ArgsUsage: "FILE", Description: volumeFileHelp,
	}, 1, 1, func(c *client, ctx context.Context) error { return c.applyVolume(ctx, false) })
}

func volumeRegisterCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "register", Usage: "Give an ID to storage that exists already", ArgsUsage: "FILE", Description: volumeFileHelp,
	}, 1, 1, func(c *client, ctx context.Context) error { return c.applyVolume(ctx, true) })
}

func (c *client) applyVolume(ctx context.Context, register bool) error {
	file, err := c.readVolume(c.arg(0))
	if err != nil {
		return err
	}
	_, _, findings := nomadcompat.ToVolume(file.Volume, register)
	if err := c.report(findings, file.Positions); err != nil {
		return err
	}
	pattern, verb := "/v1/volume/csi/%s/create", "Created"
	if register {
		pattern, verb = "/v1/volume/csi/%s", "Registered"
	}
	if _, err := get[named](ctx, c, route("/v1/volume/csi/%s", file.Volume.ID)); err == nil {
		verb = "Updated"
	}
	applied, err := put[nomadcompat.VolumesAppliedView](ctx, c, route(pattern, file.Volume.ID),
		&api.CSIVolumeRegisterRequest{Volumes: []*api.CSIVolume{file.Volume}})
	if err != nil {
		return err
	}
	c.reportRest(applied.Warnings, findings)
	for _, v := range applied.Volumes {
		c.say("%s volume %q: %s on plugin %q, external ID %q", verb, v.ID, cmp.Or(size(v.Capacity), "storage"), v.PluginID, v.ExternalID)
	}
	return nil
}

func volumeAcceptCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "accept", Usage: "Let tasks use a volume whose filesystem has changed", ArgsUsage: "VOLUME", Description: wholeIDHelp,
	}, 1, 1, func(c *client, ctx context.Context) error {
		_, err := c.api.Raw().Write(route("/v1/volume/csi/%s/accept", c.arg(0)), nil, nil, c.writeOptions(ctx))
		return c.volumeChanged(ctx, err, "Accepted the new filesystem of volume %q")
	})
}

func volumeDetachCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "detach", Usage: "Drop an attachment that a plugin refuses to undo", ArgsUsage: "VOLUME NODE",
		Description: wholeIDHelp + " NODE is a node's name or whole ID. The node must still find nothing mounted.",
	}, 2, 2, func(c *client, ctx context.Context) error {
		node, err := c.nodeNamed(ctx, c.arg(1))
		if err != nil {
			return err
		}
		// An attachment outlives its node, so an ID that is not listed may still be right.
		err = c.api.CSIVolumes().Detach(c.arg(0), url.QueryEscape(cmp.Or(node, c.arg(1))), c.writeOptions(ctx))
		return c.volumeChanged(ctx, err, "Detached volume %q")
	})
}

func volumeDeregisterCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "deregister", Usage: "Forget a volume, and keep its data", ArgsUsage: "VOLUME", Description: wholeIDHelp,
		Flags: []cli.Flag{&cli.BoolFlag{Name: "force", Usage: "accepted for scripts; a volume in use is refused all the same"}},
	}, 1, 1, func(c *client, ctx context.Context) error {
		err := c.api.CSIVolumes().Deregister(c.arg(0), c.cmd.Bool("force"), c.writeOptions(ctx))
		return c.volumeChanged(ctx, err, "Deregistered volume %q; its data is untouched")
	})
}

func volumeDeleteCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "delete", Usage: "Destroy a volume and its data", ArgsUsage: "VOLUME", Description: wholeIDHelp,
		Flags: []cli.Flag{secretFlag(), typeFlag()},
	}, 1, 1, func(c *client, ctx context.Context) error {
		secrets, err := c.keyValues("secret")
		if err != nil {
			return err
		}
		err = c.api.CSIVolumes().DeleteOpts(&api.CSIVolumeDeleteRequest{ExternalVolumeID: c.arg(0), Secrets: secrets}, c.writeOptions(ctx))
		return c.volumeChanged(ctx, err, "Deleted volume %q")
	})
}

// volumeChanged reports the outcome of a change to the volume that the first argument names.
func (c *client) volumeChanged(ctx context.Context, err error, success string) error {
	if err != nil {
		return c.exactly(ctx, "/v1/volumes", c.arg(0), c.explain(err))
	}
	_, err = fmt.Fprintf(c.out, success+"\n", c.arg(0))
	return err
}
