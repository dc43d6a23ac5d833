package mount

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

// Share makes the directory a shared mount of its own, so that what a plugin mounts
// beneath it reaches the host however the host's root propagates. It may be repeated.
func Share(dir model.HostPath) error {
	mounts, err := read("self")
	if err != nil {
		return err
	}
	path := string(dir)
	if mounts.at(path) == nil {
		if err := unix.Mount(path, path, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
			return fmt.Errorf("bind %s onto itself: %w", dir, err)
		}
		if mounts, err = read("self"); err != nil {
			return err
		}
	}
	// While it is a peer of the mount beneath it, every mount in it appears twice.
	own := mounts.at(path)
	for _, m := range mounts {
		if own != nil && m.ID == own.Parent && peerGroup(m) != "" && peerGroup(m) == peerGroup(own) {
			if err := unix.Mount("", path, "", unix.MS_PRIVATE, ""); err != nil {
				return fmt.Errorf("part %s from the mount beneath it: %w", dir, err)
			}
		}
	}
	if err := unix.Mount("", path, "", unix.MS_SHARED, ""); err != nil {
		return fmt.Errorf("make %s a shared mount: %w", dir, err)
	}
	return nil
}

// Unshare undoes Share. It fails while anything is mounted beneath the directory.
func Unshare(dir model.HostPath) error {
	if err := unix.Unmount(string(dir), 0); err != nil {
		return fmt.Errorf("unmount %s: %w", dir, err)
	}
	return nil
}

// ProveShared says why a mount that the process makes beneath the directory would
// not reach the host at the same path (G4). The proof is the kernel's: both sides
// find the same directory there, on mounts of one peer group.
func ProveShared(pid int, dir model.HostPath) error {
	host, err := read("self")
	if err != nil {
		return err
	}
	theirs, err := read(strconv.Itoa(pid))
	if err != nil {
		return err
	}
	path := string(dir)
	here, there := host.holding(path), theirs.holding(path)
	switch {
	case here == nil || there == nil || !sameDevice(here, there) || origin(here, path) != origin(there, path):
		return fmt.Errorf("%s is not the same directory for the plugin as for the host", dir)
	case peerGroup(here) == "" || peerGroup(here) != peerGroup(there):
		return fmt.Errorf("what the plugin mounts beneath %s would not reach the host", dir)
	default:
		return nil
	}
}

func peerGroup(m *mountinfo.Info) string {
	for field := range strings.FieldsSeq(m.Optional) {
		if group, ok := strings.CutPrefix(field, "shared:"); ok {
			return group
		}
	}
	return ""
}
