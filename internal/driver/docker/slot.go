package docker

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
)

// slotLabel marks a container as Berth's. Its value is the container's slot.
const slotLabel = "berth.slot"

// errForeign means that somebody else's container has the name of a slot.
var errForeign = errors.New("a container that Berth did not make has this name")

// slot is the name of the one container that may exist for some purpose. The engine
// keeps names unique, so whatever a crash left is found again, and never doubled.
type slot string

// taskSlot includes the state directory, so that two agents can share an engine.
func taskSlot(task *driver.Task) slot {
	return slot("berth-" + task.ID + "-" + model.Digest(string(task.StateDir))[:8])
}

// create makes the slot's container, in place of any that is there.
func (s slot) create(ctx context.Context, api *api, p *plan) (id string, err error) {
	config, labels := p.config, map[string]string{}
	maps.Copy(labels, config.Labels)
	labels[slotLabel] = string(s)
	config.Labels = labels
	for {
		made, err := api.ContainerCreate(ctx, client.ContainerCreateOptions{Name: string(s), Config: &config, HostConfig: &p.host, NetworkingConfig: p.endpoints})
		if !errdefs.IsConflict(err) {
			return made.ID, err
		}
		// The name is taken before its container can be seen.
		if found, err := s.vacate(ctx, api); err != nil {
			return "", err
		} else if !found && !pause(ctx) {
			return "", fmt.Errorf("wait for the name %s: %w", s, ctx.Err())
		}
	}
}

// createInert makes a container that is not meant to be started.
func (s slot) createInert(ctx context.Context, api *api, image string) (id string, err error) {
	return s.create(ctx, api, &plan{config: container.Config{Image: image, Entrypoint: []string{"/none"}}, host: container.HostConfig{NetworkMode: "none"}})
}

// inspect fails with [errdefs.ErrNotFound] for an empty slot.
func (s slot) inspect(ctx context.Context, api *api) (container.InspectResponse, error) {
	reply, err := api.ContainerInspect(ctx, string(s), client.ContainerInspectOptions{})
	if err == nil && reply.Container.Config.Labels[slotLabel] != string(s) {
		err = fmt.Errorf("%s: %w", s, errForeign)
	}
	return reply.Container, err
}

// vacate removes the slot's container, and reports whether there was one.
func (s slot) vacate(ctx context.Context, api *api) (found bool, err error) {
	occupant, err := s.inspect(ctx, api)
	if errdefs.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, api.remove(ctx, occupant.ID)
}

// fence empties a slot after a create that was not answered, and may still be under
// way. Taking the name waits for that.
func (s slot) fence(ctx context.Context, api *api, image string) error {
	_, err := s.createInert(ctx, api, image)
	// Without the image, the other create has failed too, unless it was over long ago.
	if err == nil || errdefs.IsNotFound(err) {
		_, err = s.vacate(ctx, api)
	}
	if errors.Is(err, errForeign) {
		return nil
	}
	return err
}

// remove kills a container, and returns when it is gone with its anonymous volumes.
func (a *api) remove(ctx context.Context, id string) error {
	for {
		_, err := a.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		if err == nil || errdefs.IsNotFound(err) {
			return nil
		}
		// A conflict is a removal that is under way.
		if !errdefs.IsConflict(err) || !pause(ctx) {
			return fmt.Errorf("remove the container: %w", err)
		}
	}
}
