// Package csiclient makes calls to a CSI plugin. It is the only package that builds
// CSI requests, and every error that it returns is a problem free of secrets.
package csiclient

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/berth-project/berth/internal/model"
)

const (
	// callTimeout bounds a call on a volume. Running out of it proves nothing about the call.
	callTimeout  = 2 * time.Minute
	probeTimeout = 10 * time.Second
	largestReply = 4 << 20
)

// Client is a connection to one plugin process. It connects on first use.
type Client struct {
	conn       *grpc.ClientConn
	identity   csi.IdentityClient
	controller csi.ControllerClient
	node       csi.NodeClient
	peer       atomic.Int32
	memory     memory
}

// New returns a client for the plugin's socket, whose path may be of any length.
func New(socket model.HostPath, witnesses ...Witness) (*Client, error) {
	c := &Client{memory: memory{told: map[model.Traced]confidences{}}}
	interceptors := []grpc.UnaryClientInterceptor{c.memory.intercept}
	for _, w := range witnesses {
		interceptors = append(interceptors, w.intercept)
	}
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(largestReply)),
		grpc.WithChainUnaryInterceptor(interceptors...),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return c.dial(ctx, string(socket)) }),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 5 * time.Millisecond, Multiplier: 1.2, MaxDelay: time.Second},
			MinConnectTimeout: probeTimeout,
		}))
	if err != nil {
		return nil, fmt.Errorf("make a client for %s: %w", socket, err)
	}
	c.conn = conn
	c.identity, c.controller, c.node = csi.NewIdentityClient(conn), csi.NewControllerClient(conn), csi.NewNodeClient(conn)
	return c, nil
}

// Close ends the connection. Calls in flight fail as unanswered.
func (c *Client) Close() error { return c.conn.Close() }

// PeerPID is the process that listens on the socket, or zero if that is not known.
func (c *Client) PeerPID() int { return int(c.peer.Load()) }

// dial goes through a descriptor of the directory, since a socket's path holds 107 bytes.
func (c *Client) dial(ctx context.Context, socket string) (net.Conn, error) {
	dir, err := os.OpenFile(filepath.Dir(socket), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(socket)))
	if err != nil {
		return nil, fmt.Errorf("nothing listens on %s in the directory of CSI_ENDPOINT", filepath.Base(socket))
	}
	c.peer.Store(peerPID(conn))
	return conn, nil
}

func peerPID(conn net.Conn) (pid int32) {
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return 0
	}
	raw, err := unixConn.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) { // On failure the PID stays unknown.
		if cred, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = cred.Pid
		}
	})
	return pid
}
