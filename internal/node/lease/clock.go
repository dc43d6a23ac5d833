package lease

import (
	"time"

	"golang.org/x/sys/unix"
)

// Instant is a time since the machine's boot. Every process reads the same, nobody
// can set it, and it goes on while the machine is suspended.
type Instant time.Duration

// Now reads CLOCK_BOOTTIME.
func Now() Instant {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // It fails only for a clock that does not exist.
	return Instant(now.Nano())
}

// Add returns the instant that is d later.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d) }
