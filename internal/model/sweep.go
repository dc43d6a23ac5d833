package model

// Sweep asks the leader to collect all that can be collected, whatever its age. It goes once that is done.
type Sweep struct{ Revision }

// Path implements [Record].
func (*Sweep) Path() string { return "sweep/current" }

// Sweep returns the request that stands, or nil.
func (s State) Sweep() *Sweep { return get[*Sweep](s, (&Sweep{}).Path()) }
