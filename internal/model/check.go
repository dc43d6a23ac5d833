package model

import "github.com/berth-project/berth/internal/problem"

// The steps that only a plugin check has.
const (
	StepProbe Step = "probe"
	StepWrite Step = "write"
	StepRead  Step = "read"
)

// CheckEvent is one line of a plugin check's progress.
type CheckEvent struct {
	Kind CheckKind
	Step Step   `json:",omitempty"`
	Text string `json:",omitempty"`
	// Quirk names an oddity of the plugin. It may also be the cause of a failure.
	Quirk   Quirk            `json:",omitempty"`
	Problem *problem.Problem `json:",omitempty"`
	// Job comes with [CheckBegun] in a cluster. Stopping it ends the check.
	Job string `json:",omitempty"`
}

// CheckKind says what a [CheckEvent] tells of.
type CheckKind string

// The kinds of event.
const (
	CheckBegun   CheckKind = "begun"
	CheckWaiting CheckKind = "waiting"
	CheckPassed  CheckKind = "ok"
	CheckSkipped CheckKind = "skipped"
	CheckNotice  CheckKind = "notice"
	CheckQuirk   CheckKind = "quirk"
	CheckFailed  CheckKind = "failed"
	// CheckLeft says what the clean-up could not remove.
	CheckLeft CheckKind = "left"
	// CheckEnded comes last, whatever the outcome. Without it, the stream was cut off.
	CheckEnded CheckKind = "ended"
)

// Quirk is the name of a way in which real plugins depart from the usual.
type Quirk string
