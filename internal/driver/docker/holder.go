package docker

// #cgo CFLAGS: -Wall -Wextra -D_GNU_SOURCE
import "C"

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
)

const (
	// emptyImage has no files. Berth makes it, and it stays in the engine.
	emptyImage = "localhost/berth-empty:1"
	// emptyArchiveBytes is the size of a tar file's end marker, which is all zeros.
	emptyArchiveBytes = 1024
	holderProgram     = "/berth"
)

// libraryPaths are where the agent's binary finds what it links.
var libraryPaths = []string{"/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache", "/nix/store"}

// holderSlot is that of the container whose network a group's tasks share, which is the
// only kind of namespace that the engine lets a container join.
func holderSlot(networkID string) slot { return slot("berth-net-" + networkID) }

// MakeNamespace implements [driver.NamespaceMaker].
func (d *Driver) MakeNamespace(ctx context.Context, group driver.Network) (model.HostPath, error) {
	api, err := d.engine.connect(ctx)
	if err != nil {
		return "", err
	}
	holder, err := holderSlot(group.ID).inspect(ctx, api)
	if errdefs.IsNotFound(err) || err == nil && !holder.State.Running {
		holder, err = d.startHolder(ctx, api, holderSlot(group.ID), group.Hostname)
	}
	if err != nil {
		return "", fmt.Errorf("make the group's network namespace: %w", err)
	}
	return model.HostPath(holder.NetworkSettings.SandboxKey), nil
}

// RemoveNamespace implements [driver.NamespaceMaker].
func (d *Driver) RemoveNamespace(ctx context.Context, id string) error {
	api, err := d.engine.connect(ctx)
	if err != nil {
		return err
	}
	if _, err := holderSlot(id).vacate(ctx, api); err != nil && !errors.Is(err, errForeign) {
		return fmt.Errorf("remove the group's network namespace: %w", err)
	}
	return nil
}

// startHolder is not broken off when ctx ends, so that RemoveNamespace finds what it made.
func (d *Driver) startHolder(ctx context.Context, api *api, at slot, hostname string) (holder container.InspectResponse, err error) {
	ctx, cancel := detached(ctx)
	defer cancel()
	if err := d.makeEmptyImage(ctx, api); err != nil {
		return holder, fmt.Errorf("make image %s: %w", emptyImage, err)
	}
	plan, err := holderPlan()
	if err != nil {
		return holder, err
	}
	if hostname != "" {
		// The engine gives the holder's name and hosts file to each container that joins it.
		plan.config.Hostname, plan.host.ExtraHosts = hostname, []string{hostname + ":127.0.1.1"}
	}
	id, err := at.create(ctx, api, plan)
	if err != nil {
		return holder, err
	}
	if err = api.start(ctx, id); err == nil {
		holder, err = at.inspect(ctx, api)
	}
	if err == nil && !holder.State.Running {
		err = fmt.Errorf("the agent's binary ended with code %d in the container that holds it", holder.State.ExitCode)
	}
	if err != nil {
		return holder, errors.Join(err, api.remove(ctx, id))
	}
	return holder, nil
}

// holderPlan runs the agent's own binary, which pauses in holder.c, so nothing is pulled.
func holderPlan() (*plan, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find the agent's binary: %w", err)
	}
	p := &plan{
		config: container.Config{Image: emptyImage, Entrypoint: []string{holderProgram}, Env: []string{"_BERTH_HOLDER=1"}},
		host: container.HostConfig{
			NetworkMode: "none", ReadonlyRootfs: true, LogConfig: container.LogConfig{Type: "none"},
			// The binary may be executable only for an owner who is not root.
			CapDrop: []string{"ALL"}, CapAdd: []string{"CAP_DAC_OVERRIDE"},
		},
	}
	show := func(source, target string) {
		p.mount(mount.Mount{
			Type: mount.TypeBind, Source: source, Target: target, ReadOnly: true, BindOptions: &mount.BindOptions{NonRecursive: true},
		})
	}
	show(program, holderProgram)
	for _, path := range libraryPaths {
		if _, err := os.Stat(path); err == nil {
			show(path, path)
		}
	}
	return p, nil
}

func (d *Driver) makeEmptyImage(ctx context.Context, api *api) error {
	d.importing.Lock()
	defer d.importing.Unlock()
	if _, err := api.image(ctx, emptyImage); !errdefs.IsNotFound(err) {
		return err
	}
	source := client.ImageImportSource{Source: bytes.NewReader(make([]byte, emptyArchiveBytes)), SourceName: "-"}
	report, err := api.ImageImport(ctx, source, emptyImage, client.ImageImportOptions{})
	if err != nil {
		return err
	}
	return readReport(report, func(jsonstream.Message) {})
}
