// Package nfs is a CSI plugin whose volumes are directories on one NFS export:
//
//	EXPORT/ID               a volume's data
//	EXPORT/.berth/ID.json   what it was created with; only a directory that has one is ever deleted
//	EXPORT/.ID.new          an empty directory, during a create
//
// The plugin keeps nothing else, so it can be killed at any moment and its mounts stay
// in use. It asks the kernel for mounts directly, and needs Linux 5.7 or later.
package nfs

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/berth-project/berth/internal/plugin/service"
)

// DefaultTimeout is the [Config.Timeout] that zero stands for.
const DefaultTimeout = 20 * time.Second

// Config is what the plugin needs to run.
type Config struct {
	Endpoint string // unix:///path
	Server   string // HOST:/EXPORT
	// MountOptions are separated by commas. They come before a volume's mount flags.
	MountOptions string
	// OnDelete is "delete" or "retain", for new volumes whose parameters name neither.
	OnDelete string
	// Timeout bounds how long a call waits for the server.
	Timeout time.Duration
	NodeID  string
	Version string
	Log     *slog.Logger
}

// Serve answers CSI calls until ctx ends, and then waits for those under way. It
// starts whether or not the server can be reached.
func Serve(ctx context.Context, c Config) error {
	if c.NodeID == "" {
		return errors.New("the nfs plugin needs a node ID")
	}
	if c.Timeout < 0 {
		return errors.New("the timeout cannot be negative")
	}
	if c.Log == nil {
		c.Log = slog.New(slog.DiscardHandler)
	}
	onDelete, err := parseFate(cmp.Or(c.OnDelete, string(deleted)))
	if err != nil {
		return err
	}
	e, err := newExport(c.Server, c.MountOptions, cmp.Or(c.Timeout, DefaultTimeout))
	if err != nil {
		return err
	}
	listener, err := service.Listen(c.Endpoint)
	if err != nil {
		return err
	}

	c.Log.Info("serving NFS volumes", "endpoint", c.Endpoint, "server", c.Server, "node", c.NodeID)
	return service.Plugin{
		Identity:   &identity{version: c.Version, export: e},
		Controller: &controller{export: e, onDelete: onDelete, log: c.Log},
		Node:       &node{id: c.NodeID, export: e, log: c.Log},
		Log:        c.Log,
	}.Serve(ctx, listener)
}
