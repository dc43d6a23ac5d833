package model

import (
	"encoding/json"
	"time"
)

// Annals are what clients have noted about a job. They are apart from the [Job], so that a
// note neither changes its index nor asks for an evaluation. They go when it is purged.
type Annals struct {
	Revision
	Job JobKey
	// Stable overrules, by version, what the deployments say.
	Stable map[uint64]bool `json:",omitempty"`
	// Scalings are the latest requests to scale, newest first.
	Scalings []Scaling `json:",omitempty"`
}

// Scaling is a request to scale a group or, without a Count, an autoscaler's remark on it.
type Scaling struct {
	Group    string
	At       time.Time
	Count    *int `json:",omitempty"`
	Previous int
	Eval     EvalID          `json:",omitempty"`
	Failed   bool            `json:",omitempty"`
	Message  string          `json:",omitempty"`
	Meta     json.RawMessage `json:",omitempty"`
}

// Path implements [Record].
func (a *Annals) Path() string { return "annals/" + a.Job.path() }

// Annals returns the job's annals, which are empty if nothing was ever noted.
func (s State) Annals(key JobKey) *Annals {
	empty := Annals{Job: key}
	return orElse(get[*Annals](s, empty.Path()), empty)
}
