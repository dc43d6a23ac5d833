package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/cgroup"
	"github.com/berth-project/berth/internal/driver/oci"
	"github.com/berth-project/berth/internal/model"
)

// specOf describes the container of a run, and makes the files that it binds from the run's directory.
func specOf(ctx context.Context, task *driver.Task, p plan, dir runDir) (*specs.Spec, error) {
	config := task.Config.Container
	spec, err := oci.Spec(withImageDefaults(*task, p.image.config), p.grant)
	if err != nil {
		return nil, err
	}
	if spec.Process.Args = commandOf(task.Config, p.image.config); len(spec.Process.Args) == 0 {
		return nil, fmt.Errorf("image %s has no command; set `command` in the task's config", config.Image)
	}
	// With a cgroup per run, the engine's late clean-up of one cannot hit the next.
	group, err := cgroup.For(&driver.Task{ID: dir.containerID(), StateDir: task.StateDir})
	if err != nil {
		return nil, err
	}
	spec.Linux.CgroupsPath = group.Path
	spec.Root = &specs.Root{Path: "rootfs", Readonly: config.ReadOnlyRoot}
	spec.Hostname = cmp.Or(config.Hostname, spec.Hostname)
	spec.Linux.Sysctl = config.Sysctl
	if config.PIDsLimit > 0 {
		spec.Linux.Resources.Pids = &specs.LinuxPids{Limit: &config.PIDsLimit}
	}
	if err := errors.Join(addDevices(ctx, spec, config.Devices, dir), addNames(spec, config, dir), addSeccomp(ctx, spec, task)); err != nil {
		return nil, err
	}
	return spec, oci.Arrange(spec.Mounts)
}

func withImageDefaults(task driver.Task, image ocispec.ImageConfig) *driver.Task {
	env := map[string]string{}
	for _, pair := range image.Env {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	maps.Copy(env, task.Env)
	task.Env, task.Config.WorkDir = env, cmp.Or(task.Config.WorkDir, image.WorkingDir)
	return &task
}

// commandOf follows Docker: a new entrypoint also discards the image's command.
func commandOf(config model.TaskConfig, image ocispec.ImageConfig) []string {
	entrypoint, command := image.Entrypoint, image.Cmd
	if len(config.Container.Entrypoint) > 0 {
		entrypoint, command = config.Container.Entrypoint, nil
	}
	if slices.Equal(entrypoint, []string{""}) {
		entrypoint = nil
	}
	switch {
	case config.Command != "":
		command = append([]string{config.Command}, config.Args...)
	case len(config.Args) > 0:
		command = config.Args
	}
	return slices.Concat(entrypoint, command)
}

func addSeccomp(ctx context.Context, spec *specs.Spec, task *driver.Task) error {
	switch config := task.Config.Container; {
	case config.SeccompProfile != "":
		profile := config.SeccompProfile
		if !filepath.IsAbs(profile) {
			profile = filepath.Join(string(task.Dir), profile)
		}
		// Reading a pipe or a device might never end.
		if info, err := os.Stat(profile); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("`seccomp_profile`: %s is not a regular file", profile)
		}
		if err := seccomp.WithProfile(profile)(ctx, nil, nil, spec); err != nil {
			return fmt.Errorf("`seccomp_profile`: %w", err)
		}
	case config.Seccomp:
		spec.Linux.Seccomp = seccomp.DefaultProfile(spec)
	}
	return nil
}
