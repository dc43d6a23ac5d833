package docker

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client/pkg/versions"
	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/oci"
	"github.com/berth-project/berth/internal/model"
)

const (
	// recursiveReadOnlySince is the first API version in which read-only covers sub-mounts.
	recursiveReadOnlySince = "1.44"
	// defaultShmBytes is the engine's own default.
	defaultShmBytes = 64 << 20
)

// addMounts adds the node's mounts, the job's, and the task's device nodes. The engine
// mounts parents first.
func (p *plan) addMounts(api *api, task *driver.Task, grant oci.Grant) error {
	binds := &driver.Task{Dir: task.Dir, Mounts: task.Mounts, Devices: task.Devices, HostDev: task.HostDev}
	binds.Config.Mounts = slices.DeleteFunc(slices.Clone(task.Config.Mounts), func(m model.ConfigMount) bool { return m.Tmpfs || m.Named })
	spec, err := oci.Spec(binds, grant)
	if err != nil {
		return err
	}
	for _, m := range spec.Mounts {
		if m.Type == oci.Bind {
			p.mount(bindOf(m))
		}
	}
	if p.mounts("/dev") && !p.mounts("/dev/shm") && !task.Config.HostIPC {
		// The engine puts nothing of its own beneath a bound /dev.
		p.mount(engineMount(model.ConfigMount{Tmpfs: true, Target: "/dev/shm", TmpfsBytes: cmp.Or(p.host.ShmSize, defaultShmBytes)}))
	}
	for _, m := range task.Config.Mounts {
		if m.Tmpfs || m.Named {
			p.mount(engineMount(m))
		}
	}
	if err := p.addDevices(placeOf(task), spec.Linux); err != nil {
		return err
	}
	if versions.LessThan(api.ClientVersion(), recursiveReadOnlySince) {
		if err := p.protectSubMounts(task.Mounts); err != nil {
			return err
		}
	}
	return p.checkLeaks(task.HostDev)
}

// mount replaces any earlier mount at the same target.
func (p *plan) mount(m mount.Mount) {
	p.host.Mounts = append(slices.DeleteFunc(p.host.Mounts, func(other mount.Mount) bool { return other.Target == m.Target }), m)
}

func (p *plan) mountAt(target string) (mount.Mount, bool) {
	if i := slices.IndexFunc(p.host.Mounts, func(m mount.Mount) bool { return m.Target == target }); i >= 0 {
		return p.host.Mounts[i], true
	}
	return mount.Mount{}, false
}

func (p *plan) mounts(target string) bool {
	_, found := p.mountAt(target)
	return found
}

// bindOf leaves private propagation unsaid. It is the engine's default, except for a
// source that holds the engine's own data, where asking for it is an error.
func bindOf(m specs.Mount) mount.Mount {
	bind := mount.Mount{Type: mount.TypeBind, Source: m.Source, Target: m.Destination, ReadOnly: slices.Contains(m.Options, "rro")}
	for _, mode := range []mount.Propagation{mount.PropagationRShared, mount.PropagationRSlave} {
		if slices.Contains(m.Options, string(mode)) {
			bind.BindOptions = &mount.BindOptions{Propagation: mode}
		}
	}
	return bind
}

// engineMount is a tmpfs or a named volume.
func engineMount(m model.ConfigMount) mount.Mount {
	made := mount.Mount{Type: mount.TypeVolume, Source: m.Source, Target: path.Join("/", m.Target), ReadOnly: m.ReadOnly}
	if m.Tmpfs {
		made.Type, made.Source = mount.TypeTmpfs, ""
		made.TmpfsOptions = &mount.TmpfsOptions{SizeBytes: m.TmpfsBytes, Mode: fs.FileMode(cmp.Or(m.TmpfsMode, 0o1777))}
	}
	if named := m.NamedVolume; named != nil {
		made.VolumeOptions = &mount.VolumeOptions{
			NoCopy: named.NoCopy, Labels: named.Labels, DriverConfig: &mount.Driver{Name: named.Driver, Options: named.Options},
		}
	}
	return made
}

// protectSubMounts binds each writable mount beneath a read-only source once more.
func (p *plan) protectSubMounts(mounts []driver.Mount) error {
	if !slices.ContainsFunc(p.host.Mounts, func(m mount.Mount) bool { return m.ReadOnly }) {
		return nil // The table grows with every container.
	}
	table, err := mountinfo.GetMounts(func(info *mountinfo.Info) (skip, stop bool) {
		return !strings.HasPrefix(info.Options, "rw") || info.FSType == "autofs", false
	})
	if err != nil {
		return fmt.Errorf("read the mount table: %w", err)
	}
	for _, m := range mounts {
		outer, _ := p.mountAt(path.Join("/", string(m.Target)))
		if !outer.ReadOnly || outer.Type != mount.TypeBind {
			continue
		}
		for _, info := range table {
			rest, beneath := strings.CutPrefix(info.Mountpoint, strings.TrimSuffix(outer.Source, "/")+"/")
			inner := outer
			inner.Source, inner.Target = info.Mountpoint, path.Join(outer.Target, rest)
			if !beneath || p.covered(outer.Target, inner.Target) {
				continue
			}
			// A mount that is hidden by another may have no path any more.
			if _, err := os.Stat(inner.Source); err == nil {
				p.host.Mounts = append(p.host.Mounts, inner)
			}
		}
	}
	return nil
}

// covered reports whether the task mounts something at target, or writable between outer and it.
func (p *plan) covered(outer, target string) bool {
	return slices.ContainsFunc(p.host.Mounts, func(m mount.Mount) bool {
		return m.Target == target || !m.ReadOnly && oci.Beneath(outer, m.Target) && oci.Beneath(m.Target, target)
	})
}

// checkLeaks refuses a mount that would leave something on the host.
func (p *plan) checkLeaks(hostDev bool) error {
	all := make([]specs.Mount, len(p.host.Mounts))
	for i, m := range p.host.Mounts {
		all[i].Destination = m.Target
		if m.BindOptions != nil {
			all[i].Options = []string{string(m.BindOptions.Propagation)}
		}
		if !hostDev || !oci.Beneath("/dev", m.Target) {
			continue
		}
		if _, err := os.Lstat(m.Target); err != nil {
			return fmt.Errorf("the mount at %s would leave a file in the host's /dev, which this task shares", m.Target)
		}
	}
	return oci.Arrange(all)
}
