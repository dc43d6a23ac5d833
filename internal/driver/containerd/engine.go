package containerd

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/defaults"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	namespace   = "berth"
	snapshotter = defaults.DefaultSnapshotter

	// answerTimeout is how long a healthy engine may take over a question.
	answerTimeout = 2 * time.Second
	// workTimeout is how long it may take to make or remove a container.
	workTimeout = 2 * time.Minute
	// retryPause is how often an engine that is away is tried again.
	retryPause = 250 * time.Millisecond
)

// engine is the way to containerd, which may come and go.
type engine struct {
	socket string
	client func() (*client.Client, error)
}

func newEngine(address string) *engine {
	e := &engine{socket: strings.TrimPrefix(address, "unix://")}
	e.client = sync.OnceValues(func() (*client.Client, error) {
		return client.New(e.socket, client.WithDefaultNamespace(namespace), client.WithDialOpts([]grpc.DialOption{
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return e.dial(ctx) }),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: retryPause, Multiplier: 1, MaxDelay: retryPause},
				MinConnectTimeout: workTimeout,
			}),
		}))
	})
	return e
}

func (e *engine) dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", e.socket)
}

// reach returns a client of an engine that has just answered. Its calls fail at once
// if the engine goes away.
func (e *engine) reach(ctx context.Context) (*client.Client, error) {
	conn, err := e.ask(ctx)
	switch {
	case err == nil:
		return conn, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("reach containerd at %s: %w", e.socket, ctx.Err())
	default:
		return nil, fmt.Errorf("containerd does not answer at %s (%w); start it, or set `address` in %s", e.socket, err, pluginBlock)
	}
}

func (e *engine) ask(ctx context.Context) (*client.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	// gRPC would report its last attempt to connect. This one tells how things are now.
	probe, err := e.dial(ctx)
	if err != nil {
		return nil, err
	}
	_ = probe.Close()
	conn, err := e.client()
	if err != nil {
		return nil, err
	}
	_, err = conn.VersionService().Version(ctx, nil, grpc.WaitForReady(true))
	return conn, err
}

// check returns why the engine could not run a task now, if it could not.
func (e *engine) check(ctx context.Context) error {
	conn, err := e.reach(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	found, err := conn.IntrospectionService().Plugins(ctx, "type==io.containerd.snapshotter.v1,id=="+snapshotter)
	switch {
	case err != nil:
		return fmt.Errorf("ask containerd at %s for its plugins: %w", e.socket, err)
	case len(found.Plugins) == 0:
		return fmt.Errorf("containerd at %s lacks its %s snapshotter; remove that from `disabled_plugins` in containerd's configuration",
			e.socket, snapshotter)
	case found.Plugins[0].InitErr != nil:
		return fmt.Errorf("the %s snapshotter of containerd at %s does not work (%s); check `root` in containerd's configuration",
			snapshotter, e.socket, found.Plugins[0].InitErr.Message)
	}
	return nil
}

// persist repeats work until it succeeds, and fails only when ctx ends.
func (e *engine) persist(ctx context.Context, work func(conn *client.Client) error) error {
	for {
		if conn, err := e.reach(ctx); err == nil && work(conn) == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(retryPause):
		}
	}
}
