package strict

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

func isMountPoint(path string) bool {
	var info unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, 0, &info)
	return err == nil && info.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// bind makes the mount read-only before it propagates, since a remount would stay in this namespace.
func bind(source, target string, readOnly bool) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return fmt.Errorf("bind %s: %w", source, err)
	}
	defer unix.Close(tree)
	if readOnly {
		err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}
	if err == nil {
		err = unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return fmt.Errorf("bind %s on %s: %w", source, target, err)
	}
	return nil
}

func unmount(path string) error {
	for isMountPoint(path) {
		if err := unix.Unmount(path, unix.UMOUNT_NOFOLLOW); err != nil {
			return fmt.Errorf("unmount %s: %w", path, err)
		}
	}
	return nil
}

// hideouts are private mount namespaces, each kept by a thread, by the path that they hide.
type hideouts struct {
	mu  sync.Mutex
	end map[string]context.CancelFunc
}

// open runs mount in a new namespace, which lasts until close or the end of ctx.
func (h *hideouts) open(ctx context.Context, path string, mount func() error) error {
	h.close(path)
	h.mu.Lock()
	if h.end == nil {
		h.end = map[string]context.CancelFunc{}
	}
	ctx, h.end[path] = context.WithCancel(ctx)
	h.mu.Unlock()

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

func (h *hideouts) close(path string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if end, ok := h.end[path]; ok {
		end()
		delete(h.end, path)
	}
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
