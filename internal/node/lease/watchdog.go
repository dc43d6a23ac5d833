package lease

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// watchdogName is the watchdog's argv[0].
	watchdogName = "berth-lease"
	// readyFD takes one byte once the watchdog is on patrol. The alive pipe comes after it.
	readyFD = 3

	// tick is how often deadlines are read. Go's timers stand still while the machine is
	// suspended, and a deadline can move either way, so none is slept for.
	tick = 100 * time.Millisecond
	// shutDownPatience is how long a shutdown that hangs with its storage delays the killing.
	shutDownPatience = time.Second
)

func init() {
	if len(os.Args) != 2 || os.Args[0] != watchdogName {
		return
	}
	// Whoever stops the agent by its name or its terminal does not mean to lift the lease.
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGTERM, unix.SIGTSTP, unix.SIGPIPE)
	// What it needs for waiting stays in memory, if the machine allows.
	_ = unix.Mlockall(unix.MCL_CURRENT | unix.MCL_FUTURE | unix.MCL_ONFAULT)
	dir, err := os.OpenRoot(os.Args[1])
	if err != nil {
		os.Exit(1)
	}
	_, _ = unix.Write(readyFD, []byte{1}) // The agent may be gone.
	_ = unix.Close(readyFD)
	patrol(context.Background(), dir)
	os.Exit(0)
}

// patrol enforces every watch in the directory, until ctx ends or the alive pipe is
// removed. Each has a goroutine, so storage that hangs delays no other.
func patrol(ctx context.Context, dir *os.Root) {
	var known sync.Map
	for ok := true; ok; ok = pause(ctx, tick) {
		if _, err := dir.Stat(alivePipe); errors.Is(err, fs.ErrNotExist) {
			return
		}
		names, _ := slotNames(dir) // The next round tries again.
		for _, name := range names {
			if _, taken := known.LoadOrStore(name, true); taken {
				continue
			}
			go func() {
				defer known.Delete(name)
				if s, err := openSlot(dir, name); err == nil {
					defer s.close()
					enforce(ctx, s)
				}
			}()
		}
	}
}

func enforce(ctx context.Context, s *slot) {
	for clean := false; !s.ended() && ctx.Err() == nil; pause(ctx, tick) {
		if _, live := s.deadline(); live {
			continue
		}
		// The lock keeps the watch from ending, and so a new mount from being taken for the old.
		s.locked(func() {
			scope, err := s.scope()
			if s.ended() || err == nil && clean && !scope.Mounts.Mounted() {
				return
			}
			if err == nil {
				err = sweep(scope, s.word().Load() == fired)
				s.word().Store(swept)
			}
			if clean = err == nil; clean {
				_ = s.dir.Remove(s.name + troubleSuffix)
			} else {
				_ = replace(s.dir, s.name+troubleSuffix, fmt.Append(nil, err))
			}
		})
	}
}

// sweep stops all that is in the scope. No step depends on the success of another.
// The shutdown is first because a dying process flushes its files. The unmount follows
// at once because ext4 may still write what its journal had committed.
func sweep(scope Scope, first bool) error {
	var shutErr error
	shut := make(chan struct{})
	go func() {
		defer close(shut)
		shutErr = scope.Mounts.ShutDown()
	}()
	select {
	case <-shut:
	case <-time.After(shutDownPatience):
	}
	doomed := scope.Users
	if first && scope.Mounter != "" {
		doomed = append(doomed, scope.Mounter) // Only once, since the undoing needs the plugin.
	}
	// The second kill is for a task that was starting, and bound its target just in time.
	err := errors.Join(kill(doomed), scope.Mounts.Unpublish(), kill(scope.Users))
	<-shut
	return errors.Join(shutErr, err, scope.Mounts.Unmount())
}

// pause reports whether all of the time passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
