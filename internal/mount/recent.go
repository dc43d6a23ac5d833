package mount

import (
	"sync"

	"golang.org/x/sys/unix"
)

// last is this process's table as it was last read.
var last struct {
	sync.Mutex
	mounts table
	// news is a descriptor on which the kernel signals each change once. An [os.File]
	// would let the runtime's poller take the signal.
	news []unix.PollFd
}

// recent returns this process's table, which it reads only if something has been mounted or
// unmounted since the last time. It is for asking what type is mounted where, and not for proofs:
// the kernel signals neither a deleted root nor a filesystem that has turned read-only.
func recent() (table, error) {
	last.Lock()
	defer last.Unlock()
	if last.news == nil {
		fd, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return read("self")
		}
		last.news = []unix.PollFd{{Fd: int32(fd), Events: unix.POLLPRI}}
	}
	changes, err := unix.Poll(last.news, 0)
	if err != nil || changes > 0 || last.mounts == nil {
		last.mounts, err = read("self")
	}
	return last.mounts, err
}
