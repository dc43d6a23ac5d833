package containerd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/client"
	containerimages "github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	remoteerrors "github.com/containerd/containerd/v2/core/remotes/errors"
	"github.com/containerd/errdefs"
	"github.com/containerd/log"
	"github.com/distribution/reference"
	"github.com/dustin/go-humanize"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sirupsen/logrus"

	"github.com/berth-project/berth/internal/model"
)

const progressInterval = 5 * time.Second

// pull is one download of an image.
type pull struct {
	conn     *client.Client
	name     reference.Named
	auth     *model.RegistryAuth
	timeout  time.Duration
	progress func(message string)
}

func (p pull) run(ctx context.Context) (pulled client.Image, err error) {
	p.progress("Pulling image " + p.name.String())
	// The client would log its failures to the agent's standard error.
	silent := logrus.NewEntry(&logrus.Logger{Out: io.Discard})
	limited, cancel := context.WithTimeout(log.WithLogger(ctx, silent), p.timeout)

	var layers downloads
	var reporting sync.WaitGroup
	reporting.Go(func() { p.report(limited, &layers) })
	err = withLease(limited, p.conn, func(ctx context.Context) (err error) {
		pulled, err = p.conn.Pull(ctx, p.name.String(), client.WithResolver(p.resolver()), client.WithImageHandler(&layers),
			client.WithPullUnpack, client.WithPullSnapshotter(snapshotter))
		return err
	})
	deadline, _ := limited.Deadline()
	cancel()
	reporting.Wait()

	switch {
	case err == nil:
		return pulled, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case !time.Now().Before(deadline):
		return nil, fmt.Errorf("it took longer than %s; raise `image_pull_timeout` in the task's config", p.timeout)
	default:
		return nil, p.explain(err)
	}
}

// resolver speaks plain HTTP to loopback alone, and shows the login to the image's registry alone.
func (p pull) resolver() remotes.Resolver {
	registry, _ := docker.DefaultHost(reference.Domain(p.name))
	login := func(host string) (username, password string, err error) {
		if p.auth == nil || host != registry {
			return "", "", nil
		}
		return p.auth.Username, p.auth.Password, nil
	}
	return docker.NewResolver(docker.ResolverOptions{Hosts: docker.ConfigureDefaultRegistries(
		docker.WithPlainHTTP(docker.MatchLocalhost),
		docker.WithAuthorizer(docker.NewDockerAuthorizer(docker.WithAuthCreds(login))),
	)})
}

// explain adds the setting that would help. A registry's words may repeat the password.
func (p pull) explain(err error) error {
	advice := fmt.Sprintf("check `image` in the task's config, or import the image with `ctr -n %s images import`", namespace)
	status, _ := errors.AsType[remoteerrors.ErrUnexpectedStatus](err)
	if errors.Is(err, docker.ErrInvalidAuthorization) || errdefs.IsUnauthorized(err) ||
		status.StatusCode == http.StatusUnauthorized || status.StatusCode == http.StatusForbidden {
		advice = "check `auth` and `image` in the task's config"
	}
	if p.auth != nil && p.auth.Password != "" && strings.Contains(err.Error(), p.auth.Password) {
		err = errors.New(strings.ReplaceAll(err.Error(), p.auth.Password, "<redacted>"))
	}
	return fmt.Errorf("%w; %s", err, advice)
}

func (p pull) report(ctx context.Context, layers *downloads) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(progressInterval):
		}
		if done, total := layers.measure(ctx, p.conn); ctx.Err() == nil {
			p.progress(fmt.Sprintf("Pulling image %s: %s of %s", p.name, humanize.IBytes(uint64(done)), humanize.IBytes(uint64(total))))
		}
	}
}

// downloads are the blobs that a pull has begun to fetch.
type downloads struct {
	mu    sync.Mutex
	blobs []ocispec.Descriptor
}

var _ containerimages.Handler = (*downloads)(nil)

func (d *downloads) Handle(_ context.Context, blob ocispec.Descriptor) ([]ocispec.Descriptor, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.blobs = append(d.blobs, blob)
	return nil, nil
}

func (d *downloads) measure(ctx context.Context, conn *client.Client) (done, total int64) {
	d.mu.Lock()
	blobs := d.blobs
	d.mu.Unlock()
	for _, blob := range blobs {
		total += blob.Size
		if _, err := conn.ContentStore().Info(ctx, blob.Digest); err == nil {
			done += blob.Size
		} else if status, err := conn.ContentStore().Status(ctx, remotes.MakeRefKey(ctx, blob)); err == nil {
			done += status.Offset
		}
	}
	return done, total
}
