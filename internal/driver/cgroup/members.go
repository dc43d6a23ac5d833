package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs2"
	"golang.org/x/sys/unix"
)

// Spawn starts a process that is a member from its first instruction. The caller
// must be locked to its thread, and live in the cgroup from which [For] was called.
func (g Group) Spawn(program string, args []string, attr *syscall.ProcAttr) (pid int, err error) {
	if len(g.Dirs) > 0 && cgroups.IsCgroup2UnifiedMode() {
		dir, err := os.Open(g.Dirs[""])
		if err != nil {
			return 0, fmt.Errorf("open cgroup: %w", err)
		}
		defer dir.Close()
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, int(dir.Fd())
		return syscall.ForkExec(program, args, attr)
	}
	if err := g.moveThread("."); err != nil {
		return 0, err
	}
	pid, err = syscall.ForkExec(program, args, attr)
	return pid, errors.Join(err, g.moveThread(".."))
}

// moveThread moves the calling thread to a place relative to the group, in each v1
// hierarchy. Unlike moving a process, this does not wait for an RCU grace period.
func (g Group) moveThread(relative string) error {
	for controller, dir := range g.Dirs {
		if controller == "" {
			continue
		}
		if err := cgroups.WriteFile(filepath.Join(dir, relative), "tasks", "0"); err != nil {
			return fmt.Errorf("change cgroup: %w", err)
		}
	}
	return nil
}

// Kill returns once the cgroup has no members.
func (g Group) Kill() error {
	if err := killEach(g.members); err != nil {
		return fmt.Errorf("kill the members of cgroup %s: %w", g.Path, err)
	}
	return nil
}

// killEach returns once list finds no process.
func killEach(list func() ([]int, error)) error {
	for {
		pids, err := list()
		if err != nil || len(pids) == 0 {
			return err
		}
		const descriptorsAtOnce = 256
		if err := killAll(pids[:min(len(pids), descriptorsAtOnce)], list); err != nil {
			return err
		}
	}
}

// Signal signals a process if it is a member, so a reused PID is never hit.
func (g Group) Signal(pid int, signal syscall.Signal) error {
	process, err := os.FindProcess(pid) // It pins the identity with a pidfd.
	if err != nil {
		return fmt.Errorf("open process %d: %w", pid, err)
	}
	defer func() { _ = process.Release() }()
	members, err := g.members()
	if err != nil || !slices.Contains(members, pid) {
		return err
	}
	if err := process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("signal process %d: %w", pid, err)
	}
	return nil
}

// killAll signals only processes that are still listed once a pidfd pins their
// identity, so a reused PID is never hit.
func killAll(pids []int, list func() ([]int, error)) error {
	pidfds := map[int]int{}
	for _, pid := range pids {
		fd, err := unix.PidfdOpen(pid, 0)
		if errors.Is(err, unix.ESRCH) {
			continue
		} else if err != nil {
			return fmt.Errorf("open process %d: %w", pid, err)
		}
		defer unix.Close(fd)
		pidfds[pid] = fd
	}
	members, err := list()
	if err != nil {
		return err
	}
	var dying []unix.PollFd
	for pid, fd := range pidfds {
		if !slices.Contains(members, pid) {
			continue
		}
		if err := unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("kill process %d: %w", pid, err)
		}
		dying = append(dying, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	}
	for i := range dying {
		if _, err := unix.Poll(dying[i:i+1], -1); err != nil && !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("wait for a killed process: %w", err)
		}
	}
	return nil
}

func (g Group) members() ([]int, error) {
	dir := cmp.Or(g.Dirs["devices"], g.Dirs[""])
	if dir == "" {
		return nil, nil
	}
	pids, err := cgroups.GetAllPids(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENODEV) {
		return nil, fmt.Errorf("list the members of cgroup %s: %w", g.Path, err)
	}
	return pids, nil
}

// ExpectMove shortens a move of a process between cgroups that is about to happen.
// The first move after a quiet spell waits out an RCU grace period, some 10 to 20 ms,
// and those soon after it do not. So this makes a move that changes nothing, of this
// process to where it is, in a goroutine that ends with that wait.
func ExpectMove() {
	go func() {
		if own, err := ownDir(); err == nil {
			_ = cgroups.WriteFile(own, cgroups.CgroupProcesses, "0")
		}
	}()
}

func ownDir() (string, error) {
	if !cgroups.IsCgroup2UnifiedMode() {
		return cgroups.GetOwnCgroupPath("devices")
	}
	own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	return filepath.Join(fs2.UnifiedMountpoint, own[""]), err
}
