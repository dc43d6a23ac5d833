package strict

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

func isMountPoint(path string) bool {
	var info unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_DONT_SYNC, 0, &info)
	return err == nil && info.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// checkAlive refuses a mount whose FUSE server has died.
func checkAlive(path string) error {
	if err := unix.Statfs(path, new(unix.Statfs_t)); errors.Is(err, unix.ENOTCONN) {
		return fmt.Errorf("the mount at %s is corrupted: %w", path, err)
	}
	return nil
}

// bind makes the mount read-only before it propagates, since a remount would stay in this namespace.
func bind(source, target string, readOnly bool) error {
	var attr unix.MountAttr
	if readOnly {
		attr.Attr_set = unix.MOUNT_ATTR_RDONLY
	}
	return graft(source, target, 0, attr)
}

// bindTree binds source with all that is, or will be, mounted beneath it. The copy is a
// slave, so that unmounting it takes nothing from the source.
func bindTree(source, target string) error {
	return graft(source, target, unix.AT_RECURSIVE, unix.MountAttr{Propagation: unix.MS_SLAVE})
}

func graft(source, target string, depth uint, attr unix.MountAttr) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|depth)
	if err != nil {
		return fmt.Errorf("bind %s: %w", source, err)
	}
	defer unix.Close(tree)
	if err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|depth, &attr); err == nil {
		err = unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return fmt.Errorf("bind %s on %s: %w", source, target, err)
	}
	return nil
}

func unmount(path string) error { return unmountAll(path, 0) }

// unmountTree also takes what is mounted beneath path.
func unmountTree(path string) error { return unmountAll(path, unix.MNT_DETACH) }

func unmountAll(path string, flags int) error {
	for isMountPoint(path) {
		if err := unix.Unmount(path, unix.UMOUNT_NOFOLLOW|flags); err != nil {
			return fmt.Errorf("unmount %s: %w", path, err)
		}
	}
	return nil
}

func unmountAndRemove(path string) error {
	if err := unmount(path); err != nil {
		return err
	}
	return unlessMissing(os.Remove(path))
}

// tenures are the lifetimes of whatever keeps a mount going, by the mount's path.
type tenures struct {
	mu  sync.Mutex
	end map[string]context.CancelFunc
}

// begin ends the path's tenure, and returns a new one that lasts until close or the end of ctx.
func (t *tenures) begin(ctx context.Context, path string) context.Context {
	t.close(path)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.end == nil {
		t.end = map[string]context.CancelFunc{}
	}
	ctx, t.end[path] = context.WithCancel(ctx)
	return ctx
}

func (t *tenures) close(path string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if end, ok := t.end[path]; ok {
		end()
		delete(t.end, path)
	}
}

// hideouts are private mount namespaces, each kept by a thread, by the path that they hide.
type hideouts struct{ tenures }

// open runs mount in a new namespace, which lasts until close or the end of ctx.
func (h *hideouts) open(ctx context.Context, path string, mount func() error) error {
	ctx = h.begin(ctx, path)
	mounted := make(chan error)
	go onDisposableThread(func() {
		err := unix.Unshare(unix.CLONE_NEWNS)
		if err == nil {
			err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
		}
		if err != nil {
			mounted <- fmt.Errorf("make a private mount namespace: %w", err)
			return
		}
		mounted <- mount()
		<-ctx.Done()
	})
	return <-mounted
}

// onDisposableThread runs f on a thread that ends with the calling goroutine. That is
// never the main thread, which cannot end and whose namespace stands for the process's.
func onDisposableThread(f func()) {
	runtime.LockOSThread()
	if unix.Gettid() != unix.Getpid() {
		f()
		return
	}
	defer runtime.UnlockOSThread()
	elsewhere := make(chan struct{})
	go onDisposableThread(func() {
		close(elsewhere)
		f()
	})
	<-elsewhere
}
