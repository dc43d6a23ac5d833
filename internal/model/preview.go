package model

import "github.com/berth-project/berth/internal/problem"

// Preview is what submitting a job would do at first. It is never stored.
type Preview struct {
	Groups  map[string]*Effects
	Blocked []Blocked
	// Waits are for volumes that are yet to be made or let go.
	Waits []problem.Problem
}

// Effects counts a group's allocations by what would happen to them.
type Effects struct{ Create, Replace, InPlace, Destroy, Move, Canary, Ignore int }
