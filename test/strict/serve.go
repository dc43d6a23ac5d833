package strict

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
)

// Config is what one process of the plugin needs.
type Config struct {
	Endpoint string // unix:///path.sock
	Dir      string // the state directory
	NodeID   string // what NodeGetInfo answers
	Role     Role
	BeeGFS   BeeGFSFiles // for that personality only
}

// plugin is one process.
type plugin struct {
	*Backend
	Process
	// life ends with the server. Faults wait on it, and not on their caller.
	life      context.Context
	callCount atomic.Int64
	hideouts  hideouts
	daemons   tenures  // of FUSE servers
	created   sync.Map // the IDs of the volumes that this process has created, as keys
	beegfs    BeeGFSFiles
}

// errQuiet is a failure to start that a real plugin reports as success.
var errQuiet = errors.New("the plugin gives up without a word")

// Serve answers CSI calls until ctx ends. Some personalities run the executable again,
// which must then call [Main].
func Serve(ctx context.Context, c Config) error {
	switch {
	case c.Role != Controller && c.Role != Node && c.Role != Monolith:
		return fmt.Errorf("the role %q is not controller, node or monolith", c.Role)
	case c.Dir == "":
		return errors.New("a state directory is required")
	case c.NodeID == "" && c.Role != Controller:
		return errors.New("a node ID is required")
	}
	backend := Open(c.Dir)
	settings, err := backend.settings()
	if err != nil {
		return err
	}
	c.NodeID = settings.NodeID(c.NodeID)
	process, alive, err := backend.enrol(c)
	if err != nil {
		return err
	}
	defer unlock(alive)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p := &plugin{Backend: backend, Process: process, life: ctx, beegfs: c.BeeGFS}
	if start := settings.traits().start; start != nil {
		if err := start(p, settings); err != nil {
			return err
		}
	}

	socket := strings.TrimPrefix(c.Endpoint, "unix://")
	if info, err := os.Lstat(socket); err == nil && info.Mode().Type() == os.ModeSocket {
		if err := os.Remove(socket); err != nil {
			return fmt.Errorf("replace the old socket: %w", err)
		}
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return fmt.Errorf("open the socket: %w", err)
	}

	// The interceptor answers every call, so that those the plugin lacks are recorded too.
	server := grpc.NewServer(grpc.UnaryInterceptor(p.intercept), grpc.WaitForHandlers(true))
	csi.RegisterIdentityServer(server, csi.UnimplementedIdentityServer{})
	csi.RegisterControllerServer(server, csi.UnimplementedControllerServer{})
	csi.RegisterGroupControllerServer(server, csi.UnimplementedGroupControllerServer{})
	csi.RegisterNodeServer(server, csi.UnimplementedNodeServer{})
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
		return fmt.Errorf("serve %s: %w", c.Endpoint, err)
	}
	return nil
}
