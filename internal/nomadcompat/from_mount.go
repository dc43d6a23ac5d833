package nomadcompat

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// maxGroupVolumes keeps the placement of an allocation within one transaction of the store.
const maxGroupVolumes = 16

func (g groupIn) toVolumeRequests() (requests []model.VolumeRequest, onHost []model.HostVolumeRequest) {
	if len(g.group.Volumes) > maxGroupVolumes {
		g.at.child("volume").refuse("a group may have at most %d volumes, not %d; split it", maxGroupVolumes, len(g.group.Volumes))
		return nil, nil
	}
	for _, name := range sortedKeys(g.group.Volumes) {
		at, volume := g.at.child("volume").key(name), g.group.Volumes[name]
		g.checkVolume(at, name, volume)
		switch oneOf(at.child("type"), cmp.Or(volume.Type, api.CSIVolumeTypeHost), api.CSIVolumeTypeCSI, api.CSIVolumeTypeHost) {
		case api.CSIVolumeTypeHost:
			onHost = append(onHost, toHostVolumeRequest(at, volume))
		case api.CSIVolumeTypeCSI:
			request := toVolumeRequest(at, volume)
			request.Create = g.toRecipe(at, request)
			request.PerAlloc = request.PerAlloc || request.Create != nil
			g.checkSharing(at, request)
			for _, earlier := range requests {
				if g.sameSource(earlier, request) || g.sameSource(request, earlier) {
					at.child("source").refuse("volumes %q and %q have the same source; declare it once, and mount it as often as needed", earlier.Name, name)
				}
			}
			requests = append(requests, request)
		}
	}
	return requests, onHost
}

// checkVolume refuses what neither type of volume may hold.
func (g groupIn) checkVolume(at field, name string, volume *api.VolumeRequest) {
	at.segment("a volume's name", name)
	if volume.Name != name {
		at.refuse("volume %q is listed under the key %q; make the two agree", volume.Name, name)
	}
	at.unsupported(map[string]bool{"sticky": volume.Sticky})
	at.child("source").segment("source", volume.Source)
	if isReference(volume.Source) {
		at.child("source").refuse("references are not resolved in source; for a volume per allocation, use per_alloc = true")
	}
	if volume.PerAlloc && g.isSystem() {
		at.child("per_alloc").refuse("per_alloc cannot be used in a system job, whose allocations all have index 0")
	}
	if volume.PerAlloc && g.group.Update != nil && *g.group.Update.Canary > 0 {
		at.child("per_alloc").refuse("per_alloc cannot be used with canaries, which would need the volume of the allocation they replace; set canary = 0")
	}
}

// toHostVolumeRequest warns of the modes, which only Nomad's dynamic host volumes act on.
func toHostVolumeRequest(at field, volume *api.VolumeRequest) model.HostVolumeRequest {
	const hint = `; if this is a CSI volume, set type = "csi"`
	if volume.MountOptions != nil {
		at.child("mount_options").refuse("a host volume is already mounted, and takes no mount_options" + hint)
	} else if volume.AccessMode != "" || volume.AttachmentMode != "" {
		at.warn("access_mode and attachment_mode have no effect on a host volume" + hint)
	}
	return model.HostVolumeRequest{Name: volume.Name, Source: volume.Source, PerAlloc: volume.PerAlloc, ReadOnly: volume.ReadOnly}
}

func toVolumeRequest(at field, volume *api.VolumeRequest) model.VolumeRequest {
	request := model.VolumeRequest{
		Name:     volume.Name,
		Source:   volume.Source,
		PerAlloc: volume.PerAlloc,
		ReadOnly: volume.ReadOnly,
		Use:      toUse(at, volume.AccessMode, volume.AttachmentMode),
	}
	request.Options = toMountOptions(at.child("mount_options"), volume.MountOptions, []model.Use{request.Use})
	return request
}

// sameSource reports whether b names a volume that one of the group's allocations gets through a.
func (g groupIn) sameSource(a, b model.VolumeRequest) bool {
	if a.Source == b.Source {
		return a.Source != ""
	}
	index, err := strconv.Atoi(strings.Trim(strings.TrimPrefix(b.Source, a.Source), "[]"))
	return err == nil && index < *g.group.Count && !b.PerAlloc && a.VolumeID(index) == b.Source
}

// checkSharing refuses a request that some of the group's allocations could never get.
func (g groupIn) checkSharing(at field, r model.VolumeRequest) {
	access := r.Use.Access
	if access.ReaderOnly() && !r.ReadOnly {
		at.child("read_only").refuse("access_mode %q allows no writer; add read_only = true", access)
	}
	exclusive := access.SingleNode() || access == model.MultiNodeSingleWriter && !r.ReadOnly
	if exclusive && !r.PerAlloc && *g.group.Count > 1 {
		at.child("access_mode").refuse("with access_mode %q, only one of the group's %d allocations could use the volume; set count = 1, or per_alloc = true",
			access, *g.group.Count)
	}
}

func (g groupIn) toVolumeMounts(taskAt field, task *api.Task) []model.VolumeMount {
	var mounts []model.VolumeMount
	for i, written := range task.VolumeMounts {
		at := taskAt.child("volume_mount").index(i)
		if model.DriverName(task.Driver) == model.RawExec {
			at.refuse(`a raw_exec task cannot have a volume_mount, since it has no file system of its own; use driver = "exec"`)
		}
		at.child("selinux_label").unheeded(*written.SELinuxLabel != "", noRelabelling)
		volume := g.mountedVolume(at.child("volume"), orZero(written.Volume))
		mount := model.VolumeMount{
			Volume:      orZero(written.Volume),
			Destination: toDestination(at.child("destination"), orZero(written.Destination)),
			SubPath:     toSubPath(taskAt, task, written, volume),
			ReadOnly:    *written.ReadOnly || volume.ReadOnly,
			Propagation: oneOf(at.child("propagation_mode"), cmp.Or(model.Propagation(*written.PropagationMode), model.Private),
				model.Private, model.HostToTask, model.Bidirectional),
		}
		if model.AttachmentMode(volume.AttachmentMode) == model.BlockDevice && mount.Propagation != model.Private {
			at.child("propagation_mode").warn("propagation_mode has no effect on a block device")
		}
		mounts = append(mounts, mount)
	}
	return mounts
}

// mountedVolume returns the zero request in place of one that the group lacks.
func (g groupIn) mountedVolume(at field, name string) api.VolumeRequest {
	volume := g.group.Volumes[name]
	if volume == nil {
		hint := cmp.Or(problem.Suggest(name, sortedKeys(g.group.Volumes)), "; declare it in a volume block of the group")
		at.refuse("the group has no volume %q%s", name, hint)
	}
	return orZero(volume)
}

func toDestination(at field, destination string) string {
	switch {
	case at.argument(destination) == "":
		at.refuse(`destination is required; it is the volume's path in the task, like "/data"`)
	case slices.Contains(strings.Split(destination, "/"), ".."):
		at.refuse(`destination %q must not hold ".."`, destination)
	}
	return destination
}

// checkDestinations refuses mounts that would hide one another, or the task's root.
func checkDestinations(at field, task *model.Task, mounts []configMount) {
	taken := map[string]string{"/": "the task's root"}
	take := func(at field, what, destination, user string) {
		if destination == "" {
			return
		}
		clean := path.Join("/", destination)
		if first, ok := taken[clean]; ok {
			at.refuse("%s %q is already %s; choose another", what, destination, first)
			return
		}
		taken[clean] = user
	}
	if task.Plugin != nil && task.Plugin.MountDir != "/" {
		take(at, "mount_dir", string(task.Plugin.MountDir), "the plugin's mount_dir")
	}
	for _, mount := range mounts {
		take(mount.at, "target", mount.Target, "the target of a mount")
	}
	for i, mount := range task.Mounts {
		take(at.child("volume_mount").index(i).child("destination"), "destination", mount.Destination, "the destination of a volume_mount")
	}
}
