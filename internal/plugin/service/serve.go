// Package service is the CSI side of the built-in plugins: the socket, the log of
// calls, the checks that every request passes, and the form of a volume's ID.
package service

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

// Plugin is the services of a CSI plugin.
type Plugin struct {
	Identity   csi.IdentityServer
	Controller csi.ControllerServer
	Node       csi.NodeServer
	Group      csi.GroupControllerServer // optional
	Log        *slog.Logger
}

// Serve answers calls until ctx ends, and then waits for those under way. Each call
// passes through the interceptors in order.
func (p Plugin) Serve(ctx context.Context, listener net.Listener, interceptors ...grpc.UnaryServerInterceptor) error {
	server := grpc.NewServer(grpc.UnaryInterceptor(report(p.Log)), grpc.ChainUnaryInterceptor(interceptors...))
	csi.RegisterIdentityServer(server, p.Identity)
	csi.RegisterControllerServer(server, p.Controller)
	csi.RegisterNodeServer(server, p.Node)
	if p.Group != nil {
		csi.RegisterGroupControllerServer(server, p.Group)
	}
	defer context.AfterFunc(ctx, server.GracefulStop)()
	if err := server.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
		return fmt.Errorf("serve %s: %w", listener.Addr(), err)
	}
	return nil
}

// Listen opens the socket, in place of one that nobody answers on.
func Listen(endpoint string) (net.Listener, error) {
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
		rpc, id := path.Base(info.FullMethod), Subject(req)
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

// Subject returns the volume that a request needs to itself, if any.
func Subject(req any) VolumeID {
	switch req := req.(type) {
	case *csi.CreateVolumeRequest:
		return IDFor(req.GetName())
	case *csi.NodeGetVolumeStatsRequest:
		return ""
	case interface{ GetVolumeId() string }:
		return VolumeID(req.GetVolumeId())
	default:
		return ""
	}
}
