package containerd

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/account"
)

const defaultPullTimeout = 5 * time.Minute

// image is one that the engine has unpacked.
type image struct {
	name   string
	config ocispec.ImageConfig
	// snapshot is the key of its file system.
	snapshot string
}

// images gets images ready.
type images struct {
	mu sync.Mutex
	// busy holds, by full name, a channel that is closed when the work on an image ends.
	busy     map[string]chan struct{}
	accounts map[accountKey]account.Account
}

func newImages() *images {
	return &images{busy: map[string]chan struct{}{}, accounts: map[accountKey]account.Account{}}
}

// obtain returns the task's image, which it pulls only if the engine has it under no name.
func (s *images) obtain(ctx context.Context, conn *client.Client, task *driver.Task) (image, error) {
	config := task.Config.Container
	full, err := reference.ParseDockerRef(config.Image)
	if err != nil {
		return image{}, fmt.Errorf("`image` is %q, which names no image: %w", config.Image, err)
	}
	release, err := s.takeTurn(ctx, full.String())
	if err != nil {
		return image{}, fmt.Errorf("wait for another task's pull of image %s: %w", config.Image, err)
	}
	defer release()

	timeout := cmp.Or(config.PullTimeout, defaultPullTimeout)
	found, err := find(ctx, conn, config.Image, full.String(), reference.FamiliarString(full))
	if errdefs.IsNotFound(err) {
		found, err = pull{conn: conn, name: full, auth: config.Auth, timeout: timeout, progress: task.Progress}.run(ctx)
		if err != nil {
			return image{}, fmt.Errorf("pull image %s: %w", config.Image, err)
		}
	} else if err != nil {
		return image{}, fmt.Errorf("look for image %s: %w", config.Image, err)
	}
	ready, err := unpack(ctx, conn, found, timeout)
	if err != nil {
		return image{}, fmt.Errorf("unpack image %s: %w", config.Image, err)
	}
	return ready, nil
}

// takeTurn waits until no other task works on the image.
func (s *images) takeTurn(ctx context.Context, name string) (release func(), err error) {
	for {
		s.mu.Lock()
		ended, taken := s.busy[name]
		if !taken {
			ended = make(chan struct{})
			s.busy[name] = ended
		}
		s.mu.Unlock()
		if !taken {
			return func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.busy, name)
				close(ended)
			}, nil
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// find returns the image with the first of the names that the engine knows.
func find(ctx context.Context, conn *client.Client, names ...string) (found client.Image, err error) {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	for _, name := range names {
		if found, err = conn.GetImage(ctx, name); !errdefs.IsNotFound(err) {
			break
		}
	}
	return found, err
}

// unpack makes the image's snapshot if there is none.
func unpack(ctx context.Context, conn *client.Client, found client.Image, timeout time.Duration) (image, error) {
	ctx, cancel := context.WithTimeout(ctx, max(timeout, workTimeout))
	defer cancel()
	spec, err := found.Spec(ctx)
	if err != nil {
		return image{}, err
	}
	ready := image{name: found.Name(), config: spec.Config, snapshot: identity.ChainID(spec.RootFS.DiffIDs).String()}
	if _, err = conn.SnapshotService(snapshotter).Stat(ctx, ready.snapshot); errdefs.IsNotFound(err) {
		err = withLease(ctx, conn, func(ctx context.Context) error { return found.Unpack(ctx, snapshotter) })
	}
	return ready, err
}

// withLease keeps the engine from collecting what work makes. The lease goes even if
// ctx, which must have a deadline, ends; one that a killed agent leaves expires then.
func withLease(ctx context.Context, conn *client.Client, work func(context.Context) error) error {
	deadline, _ := ctx.Deadline()
	lease := leases.Lease{ID: "berth-" + rand.Text()}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerTimeout)
		defer cancel()
		_ = conn.LeasesService().Delete(ctx, lease)
	}()
	_, err := conn.LeasesService().Create(ctx, leases.WithID(lease.ID), leases.WithExpiration(time.Until(deadline)+time.Minute))
	if err != nil {
		return fmt.Errorf("take a lease: %w", err)
	}
	return work(leases.WithLease(ctx, lease.ID))
}
