// Package local is a CSI plugin whose volumes are sparse files on loop devices.
//
// A volume is a directory, which appears and disappears by rename:
//
//	DIR/volumes/ID/volume.json   its name, and the file system asked for
//	DIR/volumes/ID/image         its data; the file's length is the volume's size
//	DIR/volumes/ID/grow          present while its file system may be smaller than the image
//	DIR/snapshots/ID/            snapshot.json and image.N: one snapshot, or a whole group
//	DIR/frozen/ID                present while the volume may be frozen
//	DIR/scratch/ID               work in progress, never the only copy of anything
//	DIR/lock                     one byte range per volume
//
// Everything else is read from the kernel at each call, so the process can be killed
// at any moment and its mounts stay in use. It needs Linux 5.12 or later.
package local

import (
	"context"
	"errors"
	"log/slog"

	"google.golang.org/grpc"

	"github.com/berth-project/berth/internal/plugin/service"
)

// Config is what the plugin needs to run.
type Config struct {
	Endpoint string // unix:///path
	Dir      string // where the images live
	NodeID   string
	Version  string
	Log      *slog.Logger
}

// Serve answers CSI calls until ctx ends, and then waits for those under way.
func Serve(ctx context.Context, c Config) error {
	if c.Dir == "" || c.NodeID == "" {
		return errors.New("the local plugin needs a directory and a node ID")
	}
	if c.Log == nil {
		c.Log = slog.New(slog.DiscardHandler)
	}
	volumes, err := openStore(c.Dir)
	if err != nil {
		return err
	}
	if err := volumes.thawMarked(); err != nil {
		c.Log.Error("a volume may be frozen: thaw its mount with fsfreeze -u", "error", err)
	}
	listener, err := service.Listen(c.Endpoint)
	if err != nil {
		return err
	}

	c.Log.Info("serving local volumes", "endpoint", c.Endpoint, "dir", c.Dir, "node", c.NodeID)
	control := &controller{nodeID: c.NodeID, store: volumes}
	return service.Plugin{
		Identity:   &identity{version: c.Version, store: volumes},
		Controller: control,
		Group:      control,
		Node:       &node{id: c.NodeID, store: volumes, log: c.Log},
		Log:        c.Log,
	}.Serve(ctx, listener, exclude(volumes))
}

// exclude allows one call per volume at a time (CSI, Concurrency).
func exclude(volumes store) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if id := service.Subject(req); id != "" {
			unlock, err := volumes.lock(id)
			if err != nil {
				return nil, err
			}
			defer unlock()
		}
		return handle(ctx, req)
	}
}
