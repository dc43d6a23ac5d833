package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unsafe"

	"github.com/google/uuid"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// uuidQuery is an ioctl that returns a filesystem's UUID somewhere in its reply.
type uuidQuery struct {
	request uintptr
	offset  int
}

// uuidQueries work on every supported kernel. A superblock would not do for these
// two: btrfs has no one device, and both may keep the current value in their log.
var uuidQueries = map[string]uuidQuery{
	"xfs":   {request: 0x8070587c, offset: 64}, // XFS_IOC_FSGEOMETRY_V4
	"btrfs": {request: 0x8400941f, offset: 16}, // BTRFS_IOC_FS_INFO
}

// anyUUID is FS_IOC_GETFSUUID, which Linux has from 6.9 on.
var anyUUID = uuidQuery{request: 0x80111500, offset: 1}

// extUUIDOffset is where ext2, ext3 and ext4 keep their UUID on the device.
const extUUIDOffset = 1024 + 0x68

// filesystemUUID returns the UUID of a filesystem on a block device, or "" for any
// other mount and for a filesystem that will not tell.
func filesystemUUID(m *mountinfo.Info) (string, error) {
	if query, ok := uuidQueries[m.FSType]; ok {
		return query.ask(m.Mountpoint)
	}
	if m.Major == 0 {
		return "", nil
	}
	id, err := anyUUID.ask(m.Mountpoint)
	switch {
	case err == nil:
		return id, nil
	case strings.HasPrefix(m.FSType, "ext"):
		return extUUID(m)
	default:
		return "", nil
	}
}

func (q uuidQuery) ask(path string) (string, error) {
	dir, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer dir.Close()
	var reply [1024]byte
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, dir.Fd(), q.request, uintptr(unsafe.Pointer(&reply))); errno != 0 {
		return "", fmt.Errorf("ask for the filesystem's UUID: %w", errno)
	}
	return uuid.UUID(reply[q.offset:]).String(), nil
}

// extUUID finds the device by its number: the name in the mount table is the
// plugin's, and may mean nothing on the host.
func extUUID(m *mountinfo.Info) (string, error) {
	link, err := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", m.Major, m.Minor))
	if err != nil {
		return "", fmt.Errorf("find the filesystem's device: %w", err)
	}
	device, err := os.Open("/dev/" + strings.ReplaceAll(link[strings.LastIndex(link, "/")+1:], "!", "/"))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return "", nil // The agent runs in a container without that device.
	} else if err != nil {
		return "", err
	}
	defer device.Close()
	var id uuid.UUID
	if _, err := device.ReadAt(id[:], extUUIDOffset); err != nil {
		return "", fmt.Errorf("read the filesystem's UUID: %w", err)
	}
	return id.String(), nil
}
