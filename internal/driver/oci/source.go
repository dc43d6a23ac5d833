package oci

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
)

func hostPath(task *driver.Task, source string) string {
	if filepath.IsAbs(source) {
		return filepath.Clean(source)
	}
	return filepath.Join(string(task.Dir), source)
}

// resolveSource returns the real path of a bind's source, and checks that it can
// propagate as asked.
func resolveSource(task *driver.Task, source string, propagation model.Propagation) (string, error) {
	resolved, err := filepath.EvalSymlinks(hostPath(task, source))
	if err != nil {
		return "", fmt.Errorf("find the source: %w", err)
	}
	fence, err := filepath.EvalSymlinks(fenceOf(task, source))
	if err != nil {
		return "", fmt.Errorf("find the source: %w", err)
	}
	if !Beneath(fence, resolved) {
		return "", fmt.Errorf("the source %s leads out of %s through a symbolic link", source, fence)
	}
	if propagation == model.HostToTask || propagation == model.Bidirectional {
		return resolved, checkShared(resolved, propagation)
	}
	return resolved, nil
}

// fenceOf returns the directory that a source may not leave, because a task could
// have planted links on the way: the task's own, or as far above it as a relative
// source climbs.
func fenceOf(task *driver.Task, source string) string {
	fence, path := string(task.Dir), hostPath(task, source)
	if filepath.IsAbs(source) && !Beneath(fence, path) {
		return "/"
	}
	for !Beneath(fence, path) && fence != filepath.Dir(fence) {
		fence = filepath.Dir(fence)
	}
	return fence
}

func checkShared(source string, propagation model.Propagation) error {
	var status unix.Statx_t
	const flags = unix.AT_NO_AUTOMOUNT | unix.AT_STATX_DONT_SYNC
	if err := unix.Statx(unix.AT_FDCWD, source, flags, unix.STATX_MNT_ID, &status); err != nil {
		return fmt.Errorf("find the mount of %s: %w", source, err)
	}
	holders, err := mountinfo.GetMounts(func(info *mountinfo.Info) (skip, stop bool) {
		found := uint64(info.ID) == status.Mnt_id
		return !found, found
	})
	if err != nil {
		return fmt.Errorf("find the mount of %s: %w", source, err)
	}
	for _, holder := range holders {
		receives := strings.Contains(holder.Optional, "master:")
		if !strings.Contains(holder.Optional, "shared:") && (propagation == model.Bidirectional || !receives) {
			return fmt.Errorf("%s propagation needs a shared mount, and %s is on %s, which is not shared; run `mount --make-rshared %[3]s` on the node",
				propagation, source, holder.Mountpoint)
		}
	}
	return nil
}
