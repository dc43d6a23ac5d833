package model

import "time"

// ChangeMode says what a running task gets when a template's result has changed.
type ChangeMode string

// The change modes. The zero value counts as ChangeRestart.
const (
	ChangeRestart ChangeMode = "restart"
	ChangeNoop    ChangeMode = "noop"
	ChangeSignal  ChangeMode = "signal"
	ChangeScript  ChangeMode = "script"
)

// TemplateChange says when a template is rendered again, and what follows.
type TemplateChange struct {
	Mode ChangeMode `json:",omitempty"`
	// Signal is a name such as "SIGHUP".
	Signal string          `json:",omitempty"`
	Script *TemplateScript `json:",omitempty"`
	// Splay bounds a random delay between the new file and what follows.
	Splay time.Duration `json:",omitempty"`
	// Quiet is how long the data must be unchanged first. Patience bounds that wait.
	Quiet    time.Duration `json:",omitempty"`
	Patience time.Duration `json:",omitempty"`
	// Once keeps the first result.
	Once bool `json:",omitempty"`
}

// TemplateScript is a command that runs inside the task.
type TemplateScript struct {
	// Args begin with the program.
	Args          []string
	Timeout       time.Duration
	FailOnError   bool `json:",omitempty"`
	OnFirstRender bool `json:",omitempty"`
}

// TemplateStamp identifies a template's result without holding it.
type TemplateStamp struct {
	// Input and Output are digests of all that the template read, and of what it made.
	Input, Output string
	// Owed is set until the file is written and the running task has been told.
	Owed bool `json:",omitempty"`
}

// Differs reports whether the task must hear of the other result. A template that prints
// the time gives a new output from the same input, which is no change.
func (s TemplateStamp) Differs(other TemplateStamp) bool {
	return s.Input != other.Input && s.Output != other.Output
}
