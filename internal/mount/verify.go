package mount

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

// Volume is what the kernel shows at a target.
type Volume struct {
	FSType   string
	ReadOnly bool
	// UUID is that of a filesystem on a block device, and otherwise empty.
	UUID string
}

// VerifyFilesystem says why no volume is at the target (G1). The scaffolding is the
// directories that the agent makes for plugins to mount on: a bind of one of those
// is a mount too, but what is written there lands on the node's own disk.
func VerifyFilesystem(ctx context.Context, target model.HostPath, scaffolding ...model.HostPath) (Volume, error) {
	mounts, err := read("self")
	if err != nil {
		return Volume{}, err
	}
	m := mounts.at(string(target))
	if m == nil {
		return Volume{}, fmt.Errorf("the host sees no mount at %s", target)
	}
	if strings.HasSuffix(m.Root, "//deleted") {
		return Volume{}, fmt.Errorf("the mount at %s is of a directory that has been deleted", target)
	}
	for _, dir := range scaffolding {
		if own := mounts.holding(string(dir)); own != nil && sameDevice(m, own) && inside(m.Root, origin(own, string(dir))) {
			return Volume{}, fmt.Errorf("the mount at %s is only a bind of the staging directory, with nothing mounted on it", target)
		}
	}
	uuid, err := touch(ctx, func() (string, error) {
		// Unlike stat, statfs is never answered from a cache, so it finds a dead server.
		if err := unix.Statfs(string(target), new(unix.Statfs_t)); errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ESTALE) || errors.Is(err, unix.EIO) {
			return "", err
		}
		if slices.Contains(shutDownTypes, m.FSType) && isShutDown(target) {
			return "", errors.New("its filesystem is shut down")
		}
		return filesystemUUID(m)
	})
	if err != nil {
		return Volume{}, fmt.Errorf("the mount at %s cannot be used: %w", target, err)
	}
	return Volume{FSType: m.FSType, ReadOnly: slices.Contains(strings.Split(m.Options, ","), "ro"), UUID: uuid}, nil
}

// VerifyDevice says why no block device is at the target.
func VerifyDevice(target model.HostPath) error {
	info, err := os.Stat(string(target))
	if err != nil || info.Mode().Type() != fs.ModeDevice {
		return fmt.Errorf("the host sees no block device at %s", target)
	}
	return nil
}

// Give hands a new volume's top directory to its first user (G9). One that has been
// given away, or holds anything but lost+found and the remains of an import, is left as it is.
func Give(ctx context.Context, target model.HostPath, uid, gid int) error {
	_, err := touch(ctx, func() (struct{}, error) { return struct{}{}, give(string(target), uid, gid) })
	return err
}

func give(path string, uid, gid int) error {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &stat); err != nil || stat.Uid != 0 {
		return err
	}
	names, err := dir.Readdirnames(3)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if slices.ContainsFunc(names, func(name string) bool { return name != "lost+found" && name != model.ImportDir }) {
		return nil
	}
	return dir.Chown(uid, gid)
}
