package nfs

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/service"
)

// pingTimeout is how long a server may take to answer a call that asks nothing of it.
const pingTimeout = 5 * time.Second

// export is the directory on the server that holds the volumes. Its methods return
// within the timeout. A system call on NFS cannot be interrupted, so each is made on a
// goroutine that is left to end when the kernel lets it.
type export struct {
	host    string // an IPv6 address keeps its brackets
	path    string
	options options
	timeout time.Duration
}

func newExport(server, mountOptions string, timeout time.Duration) (*export, error) {
	host, dir, ok := strings.Cut(server, ":/")
	bracketed := strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]")
	if !ok || host == "" || strings.Contains(host, ":") != bracketed || strings.HasPrefix(dir, "/") {
		return nil, fmt.Errorf("the server %q is not of the form HOST:/EXPORT or [IPV6]:/EXPORT", server)
	}
	o, err := anyVersion().with("mount option", strings.Split(mountOptions, ",")...)
	if err != nil {
		return nil, errors.New(status.Convert(err).Message())
	}
	if _, err := strconv.ParseUint(o.port(), 10, 16); err != nil {
		return nil, errors.New("the port in the mount options is not a number up to 65535")
	}
	return &export{host: host, path: path.Clean("/" + dir), options: o, timeout: timeout}, nil
}

func (e *export) String() string { return e.source("") }

func (e *export) source(id service.VolumeID) string {
	return e.host + ":" + path.Join(e.path, string(id))
}

// reach returns an address at which the server answers now. Nothing is mounted
// without one, so a server that is away ties up no thread.
func (e *export) reach(ctx context.Context) (netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, min(pingTimeout, e.timeout/2))
	defer cancel()
	addr, err := ping(ctx, e.host+":"+e.options.port())
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		err = operation.Err // Without the local port, the same trouble reads the same each time.
	}
	if err != nil {
		return netip.Addr{}, status.Errorf(codes.Unavailable, "the NFS server %s cannot be reached: %v", e.host, err)
	}
	return addr, nil
}

func (e *export) errSilent() error {
	return status.Errorf(codes.DeadlineExceeded, "the NFS server %s has not finished in time, and may still be at work", e.host)
}

// visit mounts the export for the length of use. That may outlast the call, and
// finished is called when it is over.
func (e *export) visit(ctx context.Context, finished func(), use func(*store) error) error {
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	addr, err := e.reach(ctx)
	if err != nil {
		finished()
		return err
	}
	return e.await(ctx, func() error {
		defer finished()
		m, err := newMount(e.String(), addr, e.options.forOwnUse())
		if err != nil {
			return err
		}
		defer m.Close()
		// Nothing is begun for a caller that has given up.
		if ctx.Err() != nil {
			return e.errSilent()
		}
		return use(&store{m})
	})
}

// await runs work that may wait for the server, and leaves it running when ctx ends.
func (e *export) await(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return e.errSilent()
	}
}

// mountVolume returns a mount of a volume's directory, or NOT_FOUND.
func (e *export) mountVolume(ctx context.Context, id service.VolumeID, o options) (mount, error) {
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	// A mount would follow a link out of the export, so the directory is examined first.
	if err := e.visit(ctx, func() {}, func(s *store) error { return s.find(id) }); err != nil {
		return mount{}, err
	}
	addr, err := e.reach(ctx)
	if err != nil {
		return mount{}, err
	}
	type result struct {
		mount mount
		err   error
	}
	done := make(chan result)
	go func() {
		m, err := newMount(e.source(id), addr, o)
		select {
		case done <- result{m, err}:
		case <-ctx.Done():
			m.Close()
		}
	}()
	select {
	case r := <-done:
		return r.mount, r.err
	case <-ctx.Done():
		return mount{}, e.errSilent()
	}
}
