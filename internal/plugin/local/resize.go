package local

import (
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"unsafe"

	"golang.org/x/sys/unix"
)

// resize asks the kernel, which journals the change, to fill the device.
func (f filesystem) resize(v volume, root *os.File) error {
	const (
		ext4Resize    = 0x40086610 // EXT4_IOC_RESIZE_FS {blocks}
		xfsGrow       = 0x4010586e // XFS_IOC_FSGROWFSDATA {blocks, percentage for inodes}
		btrfsResize   = 0x50009403 // BTRFS_IOC_RESIZE {unused, size as text}
		xfsInodeShare = 0x7f       // the offset of that percentage in the superblock
	)
	var info unix.Statfs_t
	if err := unix.Fstatfs(int(root.Fd()), &info); err != nil {
		return err
	}
	var argument [4096]byte
	request := uintptr(ext4Resize)
	binary.NativeEndian.PutUint64(argument[:], uint64(v.size/info.Bsize))
	switch f.name {
	case "xfs":
		share, err := readAt(v.image, xfsInodeShare, 1)
		if err != nil {
			return err
		}
		request = xfsGrow
		binary.NativeEndian.PutUint32(argument[8:], uint32(share[0]))
	case "btrfs":
		request = btrfsResize
		copy(argument[8:], "max")
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, root.Fd(), request, uintptr(unsafe.Pointer(&argument))); errno != 0 {
		return errno
	}
	return nil
}

// growsOnlyOffline reports whether the kernel would refuse this process a resize.
func (f filesystem) growsOnlyOffline() bool {
	var held [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
	return f.name == "ext4" && err == nil && held[0].Effective&(1<<unix.CAP_SYS_RESOURCE) == 0
}

// growOffline grows the ext4 in a file that is in scratch.
func growOffline(image string, size int64) error {
	const repaired = 1
	err := runOn(image, "e2fsck", "e2fsprogs", "-f", "-p")
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != repaired) {
		return err
	}
	if err := runOn(image, "resize2fs", "e2fsprogs"); err != nil {
		return err
	}
	// resize2fs cuts off what the file system cannot use.
	return os.Truncate(image, size)
}
