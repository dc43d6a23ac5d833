package docker

import (
	"context"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver/cgroup"
)

// witness waits for the main process to end, and at once asks its cgroup whether memory
// ran out. On cgroup v2 the engine can learn that too late to put it in the container's
// state, and by the time it reports the exit the cgroup is gone.
func (p *process) witness(ctx context.Context) {
	fd, err := unix.PidfdOpen(p.PID(), unix.PIDFD_NONBLOCK)
	if err != nil {
		return
	}
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	defer pidfd.Close()
	defer context.AfterFunc(ctx, func() { _ = pidfd.Close() })() // Closing ends the wait.
	group, err := cgroup.Of(p.PID())
	if err != nil || !strings.Contains(group.Path, p.run.ID) {
		return
	}
	raw, err := pidfd.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(fd uintptr) bool { // However the wait ends, the cgroup is worth asking.
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready > 0
	})
	if group.SawOOMKill() {
		p.sawOOM.Store(true)
	}
}
