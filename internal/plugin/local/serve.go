// Package local is a CSI plugin whose volumes are sparse files on loop devices.
//
// A volume is a directory, which appears and disappears by rename:
//
//	DIR/volumes/ID/volume.json   its name, and the file system asked for
//	DIR/volumes/ID/image         its data; the file's length is the volume's size
//	DIR/scratch/ID               work in progress, never the only copy of anything
//	DIR/lock                     one byte range per volume
//
// Everything else is read from the kernel at each call, so the process can be killed
// at any moment and its mounts stay in use. It needs Linux 5.12 or later.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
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
	listener, err := listen(c.Endpoint)
	if err != nil {
		return err
	}

	server := grpc.NewServer(grpc.ChainUnaryInterceptor(report(c.Log), exclude(volumes)))
	csi.RegisterIdentityServer(server, &identity{version: c.Version, store: volumes})
	csi.RegisterControllerServer(server, &controller{nodeID: c.NodeID, store: volumes})
	csi.RegisterNodeServer(server, &node{id: c.NodeID, store: volumes})
	defer context.AfterFunc(ctx, server.GracefulStop)()

	c.Log.Info("serving local volumes", "endpoint", c.Endpoint, "dir", c.Dir, "node", c.NodeID)
	if err := server.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
		return fmt.Errorf("serve %s: %w", c.Endpoint, err)
	}
	return nil
}

// listen opens the socket, in place of one that nobody answers on.
func listen(endpoint string) (net.Listener, error) {
	socket, ok := strings.CutPrefix(endpoint, "unix://")
	if !ok || !filepath.IsAbs(socket) {
		return nil, fmt.Errorf("the endpoint %q is not of the form unix:///path", endpoint)
	}
	if info, err := os.Lstat(socket); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.Dial("unix", socket); err == nil {
			return nil, errors.Join(fmt.Errorf("another process is serving %s", socket), conn.Close())
		}
		if err := os.Remove(socket); err != nil {
			return nil, fmt.Errorf("replace the stale socket: %w", err)
		}
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, fmt.Errorf("open the socket: %w", err)
	}
	if err := os.Chmod(socket, 0o600); err != nil {
		return nil, errors.Join(fmt.Errorf("restrict the socket: %w", err), listener.Close())
	}
	return listener, nil
}

// report logs calls, and makes INTERNAL of errors without a code. It never logs a
// request, which holds secrets and mount flags.
func report(log *slog.Logger) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		reply, err := handle(ctx, req)
		rpc, id := path.Base(info.FullMethod), subject(req)
		if err != nil {
			log.Warn("call failed", "rpc", rpc, "volume", id, "error", err)
			if _, coded := status.FromError(err); !coded {
				err = status.Error(codes.Internal, err.Error())
			}
		} else if id != "" {
			log.Info("call succeeded", "rpc", rpc, "volume", id)
		}
		return reply, err
	}
}

// exclude allows one call per volume at a time (CSI, Concurrency).
func exclude(volumes store) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if id := subject(req); id != "" {
			unlock, err := volumes.lock(id)
			if err != nil {
				return nil, err
			}
			defer unlock()
		}
		return handle(ctx, req)
	}
}

// subject returns the volume that a request is about, if any.
func subject(req any) volumeID {
	switch req := req.(type) {
	case *csi.CreateVolumeRequest:
		return idFor(req.GetName())
	case interface{ GetVolumeId() string }:
		return volumeID(req.GetVolumeId())
	default:
		return ""
	}
}
