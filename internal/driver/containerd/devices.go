package containerd

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	engineoci "github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/berth-project/berth/internal/driver/oci"
	"github.com/berth-project/berth/internal/model"
)

// addDevices gives the container its block volumes and the devices of its config.
func addDevices(ctx context.Context, spec *specs.Spec, devices []model.ConfigDevice, dir runDir) error {
	if err := oci.BindDevices(spec, string(dir)); err != nil {
		return err
	}
	for _, device := range devices {
		target := filepath.Join("/", cmp.Or(device.Target, device.Source))
		if err := engineoci.WithDevices(device.Source, target, cmp.Or(device.Permissions, "rwm"))(ctx, nil, nil, spec); err != nil {
			return fmt.Errorf("`devices`: %s: %w", device.Source, err)
		}
	}
	hostDev := slices.IndexFunc(spec.Mounts, func(m specs.Mount) bool { return m.Destination == "/dev" && m.Source == "/dev" })
	if hostDev < 0 || fitsHostDev(spec) {
		return nil
	}
	copied, err := engineoci.HostDevices()
	if err != nil {
		return fmt.Errorf("list the host's devices: %w", err)
	}
	spec.Mounts = slices.Replace(spec.Mounts, hostDev, hostDev+1, oci.OwnDev()...)
	spec.Linux.Devices = append(spec.Linux.Devices, copied...)
	return nil
}

// fitsHostDev reports whether the container can have the host's live /dev instead of a
// copy. The runtime would make missing mount points in it, on the host, and makes no nodes.
func fitsHostDev(spec *specs.Spec) bool {
	for _, mount := range spec.Mounts {
		if oci.Beneath("/dev", mount.Destination) && !oci.Beneath("/dev/shm", mount.Destination) {
			if _, err := os.Lstat(mount.Destination); err != nil {
				return false
			}
		}
	}
	return !slices.ContainsFunc(spec.Linux.Devices, func(device specs.LinuxDevice) bool {
		host, err := engineoci.DeviceFromPath(device.Path)
		return err != nil || !oci.Beneath("/dev", device.Path) || host.Major != device.Major || host.Minor != device.Minor
	})
}
