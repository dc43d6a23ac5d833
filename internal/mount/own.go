package mount

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

// mostRefusals ends a walk on a filesystem that refuses every chown, as under root squash.
const mostRefusals = 100

// Own gives the tree its owner, and its top directory its mode. It follows no link and enters
// no mount. The tree is walked only if the top differs, and the top is changed last, so a
// walk that is cut short is repeated. It takes as long as the tree needs, or until ctx ends.
func Own(ctx context.Context, target model.HostPath, want model.Ownership) error {
	done := make(chan error, 1)
	go func() { done <- own(ctx, string(target), want) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

type owner struct {
	// uid and gid are -1 to be left alone.
	uid, gid int
	refusals int
	refusal  error
}

func own(ctx context.Context, target string, want model.Ownership) error {
	top, err := unix.Open(target, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(top)
	var stat unix.Stat_t
	if err := unix.Fstat(top, &stat); err != nil {
		return err
	}
	o := &owner{uid: *cmp.Or(want.UID, new(-1)), gid: *cmp.Or(want.GID, new(-1))}
	if o.differs(&stat) {
		if err := o.visit(ctx, top, "."); err != nil {
			return err
		}
	}
	if want.Mode != nil && stat.Mode&0o7777 != *want.Mode {
		if err := unix.Chmod(fdPath(top), *want.Mode); err != nil {
			return cmp.Or(o.refusal, fmt.Errorf("chmod: %w", err))
		}
	}
	return o.refusal
}

func (o *owner) differs(stat *unix.Stat_t) bool {
	return o.uid >= 0 && int(stat.Uid) != o.uid || o.gid >= 0 && int(stat.Gid) != o.gid
}

// visit changes what the descriptor names, after all beneath it. A refusal is only remembered.
func (o *owner) visit(ctx context.Context, fd int, path string) error {
	var stat unix.Stat_t
	if err := cmp.Or(ctx.Err(), unix.Fstat(fd, &stat)); err != nil {
		return o.weigh(path, err)
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		if err := o.descend(ctx, fd, path); err != nil {
			return err
		}
	}
	if !o.differs(&stat) {
		return nil
	}
	return o.weigh(path, unix.Fchownat(fd, "", o.uid, o.gid, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW))
}

func (o *owner) descend(ctx context.Context, fd int, path string) error {
	listing, err := openBeneath(fd, ".", unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return o.weigh(path, err)
	}
	dir := os.NewFile(uintptr(listing), path)
	defer dir.Close()
	for o.refusals < mostRefusals {
		names, err := dir.Readdirnames(128)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return o.weigh(path, err)
		}
		for _, name := range names {
			entry, err := openBeneath(fd, name, unix.O_PATH|unix.O_NOFOLLOW, unix.RESOLVE_NO_XDEV|unix.RESOLVE_NO_SYMLINKS)
			if err == nil {
				err = o.visit(ctx, entry, filepath.Join(path, name))
				_ = unix.Close(entry) // Nothing was written through it.
			} else {
				err = o.weigh(filepath.Join(path, name), err)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// weigh returns the error if it must end the walk. A file that has gone, or is a mount, is none.
func (o *owner) weigh(path string, err error) error {
	switch {
	case err == nil, errors.Is(err, unix.ENOENT), errors.Is(err, unix.EXDEV):
		return nil
	case errors.Is(err, os.ErrPermission), errors.Is(err, errors.ErrUnsupported), errors.Is(err, unix.EROFS), errors.Is(err, unix.EINVAL):
		o.refusals++
		o.refusal = cmp.Or(o.refusal, fmt.Errorf("chown %q: %w", path, err))
		return nil
	default:
		return fmt.Errorf("chown %q: %w", path, err)
	}
}
