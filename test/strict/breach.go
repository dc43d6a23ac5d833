package strict

import (
	"errors"
	"fmt"
	"strings"
)

// Duty names a duty of the orchestrator: "C1" to "C52", or [Reserved].
type Duty string

// Reserved is Berth's own duty to keep "berth/" parameters from a plugin.
const Reserved Duty = "reserved"

// Kind says how firm a duty is.
type Kind string

// The kinds.
const (
	Binding     Kind = "binding"
	Recommended Kind = "S" // by the specification
	Practice    Kind = "P" // where the specification is silent
)

// Breach is one failure in a duty.
type Breach struct {
	Duty Duty
	Kind Kind
	Text string
	Call Call // zero if the breach is in how a process was started
}

func (b Breach) String() string {
	text := fmt.Sprintf("%s [%s] %s", b.Duty, b.Kind, b.Text)
	if b.Call.ID != "" {
		text += ": " + b.Call.String()
	}
	return text
}

// verdict collects the breaches of one call.
type verdict struct {
	call     *Call
	breaches []Breach
}

func (v *verdict) flagIf(breached bool, duty Duty, kind Kind, format string, args ...any) {
	if breached {
		v.breaches = append(v.breaches, Breach{duty, kind, fmt.Sprintf(format, args...), *v.call})
	}
}

// Breaches lists every breach so far, in order.
func (b *Backend) Breaches() ([]Breach, error) {
	h, err := b.history()
	return replay(h).breaches, err
}

// Verify returns an error that lists every breach and every leak, or nil if there is none.
func (b *Backend) Verify() error {
	breaches, unread := b.Breaches()
	leaks, err := b.Leaks()
	problems := []error{unread, err}
	for _, breach := range breaches {
		problems = append(problems, fmt.Errorf("breach: %s", breach))
	}
	for _, leak := range leaks {
		problems = append(problems, fmt.Errorf("leak: %s", leak))
	}
	return errors.Join(problems...)
}

func judgeStart(p Process) []Breach {
	const maxSocketPath = 107
	v := verdict{call: &Call{}}
	socket := strings.TrimPrefix(p.Endpoint, "unix://")
	v.flagIf(!strings.HasPrefix(p.Endpoint, "unix:///") || !strings.HasSuffix(socket, ".sock"),
		"C1", Binding, "the endpoint %q is not unix:///….sock", p.Endpoint)
	v.flagIf(len(socket) > maxSocketPath, "C2", Practice, "the socket's path has %d bytes", len(socket))
	v.flagIf(p.Role != Controller && !p.SysAdmin, "C3", Binding, "a %s runs without CAP_SYS_ADMIN", p.Role)
	return v.breaches
}
