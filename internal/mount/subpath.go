package mount

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

// unfinished is the mode of a new directory until it has its owner. Whoever finds one
// finishes it, so neither a crash nor a race leaves one that its task cannot use.
const unfinished = unix.S_ISVTX

// SubPaths is the directory that holds the binds of a target's sub-paths. It is part of the [Footprint].
func SubPaths(target model.HostPath) model.HostPath {
	return model.HostPath(filepath.Join(filepath.Dir(string(target)), "sub"))
}

func fdPath(fd int) string { return fmt.Sprintf("/proc/self/fd/%d", fd) }

// openBeneath is openat2, which asks to be repeated when a rename or a mount races with it.
func openBeneath(dir int, path string, flags, resolve uint64) (fd int, err error) {
	for range 32 {
		fd, err = unix.Openat2(dir, path, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: resolve | unix.RESOLVE_NO_MAGICLINKS})
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			break
		}
	}
	return fd, err
}

// BindSubPath mounts a path within the volume at a place that no task can reach. The kernel
// keeps the lookup inside the volume, and the bind is of the descriptor that it gave, so a
// link that is swapped in later changes nothing. With create, missing directories are made.
func BindSubPath(ctx context.Context, volume model.HostPath, sub string, create bool, at model.HostPath) error {
	if !filepath.IsLocal(sub) || slices.Contains(strings.Split(sub, "/"), "..") {
		return errors.New(`it must be a relative path without ".."`)
	}
	type found struct {
		file *os.File
		dir  bool
	}
	source, err := touch(ctx, func() (found, error) {
		fd, err := resolve(string(volume), filepath.Clean(sub), create)
		if err != nil {
			return found{}, err
		}
		var stat unix.Stat_t
		if err := unix.Fstat(fd, &stat); err != nil {
			return found{}, errors.Join(err, unix.Close(fd))
		}
		return found{os.NewFile(uintptr(fd), sub), stat.Mode&unix.S_IFMT == unix.S_IFDIR}, nil
	})
	switch {
	case errors.Is(err, unix.EXDEV):
		return errors.New("a symbolic link on the way is absolute, or leads out of the volume")
	case errors.Is(err, unix.ENOENT) && !create:
		return errors.New("it does not exist, and the volume is read-only")
	case err != nil:
		return err
	}
	defer source.file.Close()
	if err = os.Mkdir(filepath.Dir(string(at)), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if source.dir {
		err = os.Mkdir(string(at), 0)
	} else {
		err = os.WriteFile(string(at), nil, 0)
	}
	if err != nil {
		return err
	}
	return unix.Mount(fdPath(int(source.file.Fd())), string(at), "", unix.MS_BIND|unix.MS_REC, "")
}

// resolve opens each prefix of the path from the top, so that links may lead anywhere within the volume.
func resolve(volume, sub string, create bool) (int, error) {
	top, err := unix.Open(volume, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("open the volume: %w", err)
	}
	defer unix.Close(top)
	current, err := openBeneath(top, ".", unix.O_PATH, unix.RESOLVE_BENEATH)
	prefix := ""
	for name := range strings.SplitSeq(sub, "/") {
		if err != nil {
			break
		}
		prefix = filepath.Join(prefix, name)
		parent, made := current, false
		current, err = openBeneath(top, prefix, unix.O_PATH, unix.RESOLVE_BENEATH)
		if errors.Is(err, unix.ENOENT) && create {
			err = unix.Mkdirat(parent, name, unfinished)
			if made = err == nil; made || errors.Is(err, unix.EEXIST) {
				current, err = openBeneath(top, prefix, unix.O_PATH, unix.RESOLVE_BENEATH)
			}
		}
		_ = unix.Close(parent) // Nothing was written through it.
		if err == nil && create {
			finish(current, top, made)
		}
	}
	return current, err
}

// finish gives a new directory the owner and mode of the volume's top, as far as the filesystem allows.
func finish(fd, top int, made bool) {
	var dir, like unix.Stat_t
	if unix.Fstat(fd, &dir) != nil || dir.Mode&unix.S_IFMT != unix.S_IFDIR || dir.Mode&0o777 != 0 {
		return
	}
	if (made || dir.Mode&unfinished != 0) && unix.Fstat(top, &like) == nil {
		_ = unix.Fchownat(fd, "", int(like.Uid), int(like.Gid), unix.AT_EMPTY_PATH)
		_ = unix.Chmod(fdPath(fd), like.Mode&0o7777)
	}
}

// DropSubPath undoes BindSubPath, touching nothing in the volume. It may be repeated.
func DropSubPath(at model.HostPath) error {
	// An unmount is the one call that asks a stale or absent server nothing about the path.
	err := unix.Unmount(string(at), unix.UMOUNT_NOFOLLOW)
	if errors.Is(err, unix.EBUSY) {
		// While it is shared, unmounting what lies beneath it would unmount that in the volume too.
		if err = unix.Mount("", string(at), "", unix.MS_PRIVATE|unix.MS_REC, ""); err == nil {
			err = unix.Unmount(string(at), unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		}
	}
	if err == nil || errors.Is(err, unix.EINVAL) {
		err = os.Remove(string(at))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("unmount %s: %w", at, err)
	}
	return nil
}

// DropSubPaths drops every bind of the target's sub-paths, and their directory.
func DropSubPaths(target model.HostPath) error {
	dir := string(SubPaths(target))
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		err = errors.Join(err, DropSubPath(model.HostPath(filepath.Join(dir, entry.Name()))))
	}
	if err != nil {
		return err
	}
	if err := os.Remove(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
