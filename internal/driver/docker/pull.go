package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/distribution/reference"
	"github.com/docker/go-units"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"

	"github.com/berth-project/berth/internal/driver"
)

const (
	defaultPullTimeout = 5 * time.Minute
	progressEvery      = 10 * time.Second
)

// pulls are those under way, at most one for an image. The zero value has none.
type pulls struct {
	mu      sync.Mutex
	byImage map[string]*pull
}

// pull goes on for as long as any task waits for it.
type pull struct {
	image  string
	login  registry.AuthConfig
	cancel context.CancelFunc
	// done is closed once err is set.
	done chan struct{}
	err  error

	// waiters is guarded by the lock of the pulls.
	waiters int

	mu     sync.Mutex
	layers map[string]jsonstream.Progress
}

// pull has the task's image pulled, and tells the task's owner how that is going.
func (d *Driver) pull(ctx context.Context, api *api, task *driver.Task, name reference.Named) error {
	options := task.Config.Container
	login, err := d.login(options, name)
	if err != nil {
		return err
	}
	timeout := cmp.Or(options.PullTimeout, defaultPullTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("not done after %s; raise `image_pull_timeout`", timeout))
	defer cancel()
	for {
		shared := d.pulls.join(api, name.String(), login)
		task.Progress("Pulling image " + options.Image)
		err := shared.await(ctx, task.Progress)
		d.pulls.leave(shared)
		// Another task's login may have failed where this one's will not.
		if err == nil || shared.login == login || ctx.Err() != nil {
			return err
		}
	}
}

func (s *pulls) join(api *api, image string, login registry.AuthConfig) *pull {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byImage == nil {
		s.byImage = map[string]*pull{}
	}
	shared := s.byImage[image]
	if shared == nil || shared.over() {
		ctx, cancel := context.WithCancel(context.Background())
		shared = &pull{image: image, login: login, cancel: cancel, done: make(chan struct{}), layers: map[string]jsonstream.Progress{}}
		s.byImage[image] = shared
		go func() {
			defer close(shared.done)
			shared.err = shared.perform(ctx, api)
		}()
	}
	shared.waiters++
	return shared
}

func (s *pulls) leave(shared *pull) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if shared.waiters--; shared.waiters > 0 {
		return
	}
	shared.cancel()
	if s.byImage[shared.image] == shared {
		delete(s.byImage, shared.image)
	}
}

func (p *pull) over() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *pull) perform(ctx context.Context, api *api) error {
	encoded, err := authconfig.Encode(p.login)
	if err != nil {
		return err
	}
	report, err := api.ImagePull(ctx, p.image, client.ImagePullOptions{RegistryAuth: encoded})
	if err == nil {
		err = readReport(report, p.note)
	}
	if err == nil {
		return nil
	}
	// The engine passes on whatever the registry said.
	cause := err.Error()
	for _, secret := range []string{p.login.Password, p.login.IdentityToken, p.login.RegistryToken} {
		if secret != "" {
			cause = strings.ReplaceAll(cause, secret, "[hidden]")
		}
	}
	return errors.New(cause + "; check the task's `image` and `auth`")
}

func (p *pull) note(message jsonstream.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch layer := p.layers[message.ID]; {
	case message.Status == "Downloading" && message.Progress != nil:
		p.layers[message.ID] = *message.Progress
	case message.Status == "Download complete":
		layer.Current = max(layer.Current, layer.Total)
		p.layers[message.ID] = layer
	}
}

func (p *pull) await(ctx context.Context, progress func(string)) error {
	for ticks := time.Tick(progressEvery); ; {
		select {
		case <-p.done:
			return p.err
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticks:
			progress(fmt.Sprintf("Pulling image %s: %s downloaded", p.image, units.BytesSize(p.downloaded())))
		}
	}
}

func (p *pull) downloaded() (bytes float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, layer := range p.layers {
		bytes += float64(layer.Current)
	}
	return bytes
}
