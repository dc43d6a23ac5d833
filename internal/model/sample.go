package model

import "time"

// sampleLife is the age at which a stored sample is replaced although little has changed.
const sampleLife = 5 * time.Minute

// Amount is how much of a volume is taken, in one unit. A figure that is not known is zero.
type Amount struct {
	Total, Used, Available int64
}

// Sample is how full a volume was at a moment, by the clock of the node that looked.
type Sample struct {
	Bytes  Amount
	Inodes Amount
	At     time.Time
}

// Outdates reports whether the sample is worth storing in place of the old one, which may be nil.
func (s *Sample) Outdates(old *Sample) bool {
	return old == nil || s.At.After(old.At) && (s.At.Sub(old.At) >= sampleLife || s.Bytes.differs(old.Bytes) || s.Inodes.differs(old.Inodes))
}

// differs reports a change of more than 1% of the whole, or of whether any room is left.
func (a Amount) differs(b Amount) bool {
	return (a.Available == 0) != (b.Available == 0) || max(a.Used-b.Used, b.Used-a.Used, a.Total-b.Total, b.Total-a.Total) > max(b.Total, b.Used)/100
}

// Fill is the last stored sample of storage. It is a record of its own, so that writing it
// defeats no decision and changes no assignment. It goes with the [Guard].
type Fill struct {
	Revision
	Handle Handle
	Sample *Sample
}

// Path implements [Record].
func (f *Fill) Path() string { return "fill/" + f.Handle.path() }

// Fill returns the storage's fill. It is never nil, but its sample may be.
func (s State) Fill(h Handle) *Fill {
	none := Fill{Handle: h}
	return orElse(get[*Fill](s, none.Path()), none)
}
