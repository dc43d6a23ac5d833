package strict

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// ProcessID names one run of the plugin. Unlike a PID, it means the same in every namespace.
type ProcessID string

// Process is one run of the plugin.
type Process struct {
	ID ProcessID
	// PID is as the caller of [Backend.Processes] sees it, or zero if it cannot. In a
	// [Call], it is as the plugin saw itself.
	PID      int
	Role     Role
	NodeID   string
	Endpoint string
	SysAdmin bool // it has CAP_SYS_ADMIN
}

func (b *Backend) processPath(id ProcessID) string { return b.path("processes", string(id)+".json") }

// pidLock is a classic POSIX lock, whose owner the kernel reports in the asker's PID
// namespace. Its process loses it on closing the file anywhere, so it is on a file
// that plugins do not read.
func pidLock() *unix.Flock_t { return &unix.Flock_t{Type: unix.F_WRLCK, Start: 1, Len: 1} }

func (b *Backend) lifePath(id ProcessID) string { return b.path("processes", string(id)+".alive") }

// enrol records this process, which counts as alive until the returned file is closed.
func (b *Backend) enrol(c Config) (Process, *os.File, error) {
	p := Process{ID: ProcessID(rand.Text()[:8]), PID: os.Getpid(), Role: c.Role, NodeID: c.NodeID, Endpoint: c.Endpoint}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return p, nil, fmt.Errorf("read capabilities: %w", err)
	}
	p.SysAdmin = sets[0].Effective&(1<<unix.CAP_SYS_ADMIN) != 0

	life, err := tryLock(b.lifePath(p.ID))
	if err != nil {
		return p, nil, err
	}
	err = errors.Join(unix.FcntlFlock(life.Fd(), unix.F_SETLK, pidLock()), b.note(entry{Started: &p}), save(b.processPath(p.ID), p))
	if err != nil {
		life.Close()
		return p, nil, fmt.Errorf("record the process: %w", err)
	}
	return p, life, nil
}

// Processes lists the plugin's live processes.
func (b *Backend) Processes() ([]Process, error) {
	all, err := loadAll[Process](b.path("processes"))
	if err != nil {
		return nil, err
	}
	var live []Process
	for _, p := range all {
		pid, alive, err := b.find(p.ID)
		if err != nil {
			return nil, err
		}
		if alive {
			p.PID = pid
			live = append(live, p)
		}
	}
	return live, nil
}

func (b *Backend) find(id ProcessID) (pid int, alive bool, err error) {
	file, err := os.Open(b.lifePath(id))
	if err != nil {
		return 0, false, err
	}
	defer file.Close()
	life, owner := firstByte(unix.F_WRLCK), pidLock()
	if err := errors.Join(unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, life), unix.FcntlFlock(file.Fd(), unix.F_GETLK, owner)); err != nil {
		return 0, false, fmt.Errorf("find process %s: %w", id, err)
	}
	return int(owner.Pid), life.Type != unix.F_UNLCK, nil
}

// Kill sends SIGKILL to a live process, and waits until it is gone.
func (b *Backend) Kill(ctx context.Context, p Process) error {
	pid, _, err := b.find(p.ID)
	if err != nil {
		return err
	}
	if pid <= 0 {
		return fmt.Errorf("process %s is dead, or out of this PID namespace's sight, or the caller itself", p.ID)
	}
	if err := unix.Kill(pid, unix.SIGKILL); err != nil {
		return fmt.Errorf("kill process %s: %w", p.ID, err)
	}
	return poll(ctx, func() (bool, error) {
		_, alive, err := b.find(p.ID)
		return !alive, err
	})
}

// knowsNode reports whether a node with this ID has ever run.
func (b *Backend) knowsNode(id string) (bool, error) {
	all, err := loadAll[Process](b.path("processes"))
	return slices.ContainsFunc(all, func(p Process) bool { return p.Role != Controller && p.NodeID == id }), err
}
