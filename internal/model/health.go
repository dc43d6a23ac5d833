package model

import "time"

// MountState is how a mount answers the kernel. A later one is worse.
type MountState int

// The states of a mount.
const (
	// MountUnseen could not be looked at, which says nothing about it.
	MountUnseen MountState = iota
	MountAlive
	// MountGone is no longer mounted.
	MountGone
	// MountHung gives no answer in time, or says that its server is away.
	MountHung
	// MountFailing answers with I/O errors, which may pass.
	MountFailing
	// MountDead never works again.
	MountDead
)

// Sight is what one look at a mount found.
type Sight struct {
	State MountState
	// Words say what is wrong, as in "its filesystem is shut down".
	Words string
}

// Worse returns the worse of the two.
func (s Sight) Worse(other Sight) Sight {
	if other.State > s.State {
		return other
	}
	return s
}

// Condition is what a node plugin says of a volume, or of its back end. The zero value is well.
type Condition struct {
	PluginSaid string
	// Inaccessible is set only for that type of ailment. No other is ever acted on (C50).
	Inaccessible bool
}

// Repair is why a task is stopped and started again although it has not failed.
type Repair struct {
	// Reason names the volume, and what is wrong with its mount.
	Reason string
	// Delay is the back-off before the next start.
	Delay time.Duration
}
