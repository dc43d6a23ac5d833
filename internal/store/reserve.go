package store

// Cramped reports whether an embedded member refuses writes with that many bytes free on its disk.
func Cramped(free uint64) bool { return free < diskReserve }
