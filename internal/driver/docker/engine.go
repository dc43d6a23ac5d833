package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/moby/moby/client"
)

const (
	// retryEvery is how often an engine that is away is tried again.
	retryEvery = 250 * time.Millisecond
	// callTimeout bounds a call that must be finished although its caller has given up.
	callTimeout = 30 * time.Second
)

// errRefused means that the engine is there, and will not give a stream.
var errRefused = errors.New("the engine refused")

// engine is the way to a Docker engine, which may go and come back as another version.
type engine struct {
	endpoint string
	current  atomic.Pointer[api]
	// pinger never negotiates, so no caller waits behind one whom the engine keeps waiting.
	pinger *client.Client
	broken error
}

// api is a client that has agreed on a version with the engine.
type api struct {
	*client.Client
	// offered is the engine's own version.
	offered string
}

func newEngine(endpoint string) *engine {
	e := &engine{endpoint: endpoint}
	if strings.HasPrefix(endpoint, "unix://") {
		e.pinger, e.broken = client.New(client.WithHost(endpoint))
	} else {
		e.broken = errors.New("the engine must be on this node, at a unix:// address")
	}
	return e
}

// connect returns a client for an engine that has just answered.
func (e *engine) connect(ctx context.Context) (*api, error) {
	found, err := e.negotiate(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Docker at %s: %w; start it, or set `endpoint` in the agent's plugin \"docker\" block", e.endpoint, err)
	}
	return found, nil
}

func (e *engine) negotiate(ctx context.Context) (*api, error) {
	if e.broken != nil {
		return nil, e.broken
	}
	pong, err := e.pinger.Ping(ctx, client.PingOptions{})
	if err != nil {
		return nil, plainly(err)
	}
	if known := e.current.Load(); known != nil && known.offered == pong.APIVersion {
		return known, nil
	}
	fresh := &api{offered: pong.APIVersion}
	if fresh.Client, err = client.New(client.WithHost(e.endpoint)); err != nil {
		return nil, err
	}
	if _, err := fresh.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err != nil {
		return nil, errors.Join(err, fresh.Close())
	}
	if replaced := e.current.Swap(fresh); replaced != nil {
		_ = replaced.Close() // This closes only its idle connections.
	}
	return fresh, nil
}

// plainly strips the client's advice from the cause of a failed connection.
func plainly(err error) error {
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		return cause.Err
	}
	if client.IsErrConnectionFailed(err) && errors.Unwrap(errors.Unwrap(err)) == nil {
		return errors.New("nothing listens there") // The client keeps no cause for this.
	}
	return err
}

// stream asks for a container's output, and returns a socket that holds nothing else,
// for another process to read. HTTP/1.0 keeps the engine from sending it in chunks.
func (a *api) stream(ctx context.Context, method, path string, query url.Values) (*os.File, error) {
	conn, err := a.Dialer()(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, fmt.Errorf("%s is not a Unix socket", a.DaemonHost())
	}
	query.Set("stdout", "1")
	query.Set("stderr", "1")
	if _, err := fmt.Fprintf(conn, "%s /v%s%s?%s HTTP/1.0\r\n\r\n", method, a.ClientVersion(), path, query.Encode()); err != nil {
		return nil, errors.Join(ctx.Err(), err)
	}
	if err := skipHeader(conn); err != nil {
		return nil, errors.Join(ctx.Err(), err)
	}
	return socket.File()
}

// attach streams what a container writes from now on.
func (a *api) attach(ctx context.Context, id string) (*os.File, error) {
	return a.stream(ctx, http.MethodPost, "/containers/"+id+"/attach", url.Values{"stream": {"1"}})
}

// replay streams the engine's own log from a time on, until the container has ended.
// The engine stamps output as it reads it, so what was written while it was away is
// later than the end of any stream that it served before.
func (a *api) replay(ctx context.Context, id string, since time.Time) (*os.File, error) {
	query := url.Values{"follow": {"1"}, "since": {fmt.Sprintf("%d.%09d", since.Unix(), since.Nanosecond())}}
	return a.stream(ctx, http.MethodGet, "/containers/"+id+"/logs", query)
}

// skipHeader reads no further than the header of a successful reply.
func skipHeader(reply io.Reader) error {
	var header strings.Builder
	for !strings.HasSuffix(header.String(), "\r\n\r\n") {
		if _, err := io.CopyN(&header, reply, 1); err != nil {
			return fmt.Errorf("read the engine's reply: %w", err)
		}
	}
	var protocol string
	var status int
	if _, err := fmt.Sscan(header.String(), &protocol, &status); err != nil || status != http.StatusOK {
		line, _, _ := strings.Cut(header.String(), "\r\n")
		return fmt.Errorf("%w: %s", errRefused, line)
	}
	return nil
}

// detached returns a bounded context that outlasts its parent.
func detached(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
}

// pause waits before another try, and reports whether there is still time for one.
func pause(ctx context.Context) bool {
	select {
	case <-time.After(retryEvery):
		return true
	case <-ctx.Done():
		return false
	}
}
