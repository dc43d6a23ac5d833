package network

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

const ownNamespace = "/proc/thread-self/ns/net"

// pinned reports whether the file holds a namespace, and the given one if there is any.
func pinned(file, given model.HostPath) bool {
	var fs unix.Statfs_t
	if unix.Statfs(string(file), &fs) != nil || fs.Type != unix.NSFS_MAGIC {
		return false
	}
	if given == "" {
		return true
	}
	have, errHave := os.Stat(string(file))
	want, errWant := os.Stat(string(given))
	return errHave == nil && errWant == nil && os.SameFile(have, want)
}

// pin binds the given namespace, or a new one, onto the file.
func pin(file, given model.HostPath) error {
	if err := os.WriteFile(string(file), nil, 0o600); err != nil {
		return err
	}
	var err error
	if given != "" {
		err = unix.Mount(string(given), string(file), "", unix.MS_BIND, "")
	} else {
		done := make(chan error)
		go func() { done <- pinNew(file) }()
		err = <-done
	}
	if err != nil {
		return fmt.Errorf("make a network namespace: %w", err)
	}
	return nil
}

// pinNew needs a goroutine of its own: if its thread cannot return to the agent's
// namespace, the thread stays locked and ends with it.
func pinNew(file model.HostPath) error {
	runtime.LockOSThread()
	home, err := os.Open(ownNamespace)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	bound := unix.Mount(ownNamespace, string(file), "", unix.MS_BIND, "")
	if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	runtime.UnlockOSThread()
	return bound
}

func unpin(file model.HostPath) error {
	if err := unix.Unmount(string(file), unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("let go of the network namespace: %w", err)
	}
	return os.Remove(string(file))
}
