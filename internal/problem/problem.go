// Package problem is the catalogue of everything that Berth can refuse or wait
// for. The API, the CLI and the logs all show the same [Problem].
package problem

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Problem says what is wrong, where, and how to get out of it. It is plain data,
// so it keeps its code in storage and across the wire. No field may hold a secret
// or the value of a mount flag.
type Problem struct {
	Code    Code
	Message string
	Volume  string `json:",omitempty"`
	Node    string `json:",omitempty"`
	Step    string `json:",omitempty"`
	// PluginSaid is the plugin's own error, with secrets removed.
	PluginSaid string `json:",omitempty"`
	WayOut     string `json:",omitempty"`
	// Since is when it began, and Retry is when the step is tried again. Either may be
	// unknown. Both are [Moment]s, so that problems can be compared.
	Since time.Time `json:",omitzero"`
	Retry time.Time `json:",omitzero"`
}

// New returns a problem with the catalogue's way out for its code.
func New(code Code, format string, args ...any) *Problem {
	return &Problem{Code: code, Message: fmt.Sprintf(format, args...), WayOut: catalogue[code].wayOut}
}

// From returns the problem in err's chain, or describes err as an internal one.
func From(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	return New(Internal, "%v", err)
}

// Is reports whether err carries a problem with the given code.
func Is(err error, code Code) bool {
	p, ok := errors.AsType[*Problem](err)
	return ok && p.Code == code
}

// Equal reports whether two problems, either of which may be nil, say the same.
func Equal(a, b *Problem) bool {
	return a == b || a != nil && b != nil && *a == *b
}

// Alike reports whether two problems tell of the same thing, wherever and whenever each was met.
// A node and the servers have different words for a changed filesystem.
func Alike(a, b Problem) bool {
	return a.Code == b.Code && (a.Message == b.Message && a.PluginSaid == b.PluginSaid || a.Code == FilesystemChanged)
}

// At returns a copy that names the volume, the node and the step.
func (p Problem) At(volume, node, step string) *Problem {
	p.Volume, p.Node, p.Step = volume, node, step
	return &p
}

// Moment is a time in the form that is still equal to itself after it has been stored.
func Moment(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

// Dated returns a copy that began at that time, unless it has a beginning.
func (p Problem) Dated(since time.Time) *Problem {
	if p.Since.IsZero() {
		p.Since = Moment(since)
	}
	return &p
}

// Continuing returns a copy that began with the earlier problem, if there is one of its kind.
func (p Problem) Continuing(earlier ...Problem) *Problem {
	for _, e := range earlier {
		if e.Code == p.Code && e.Volume == p.Volume && e.Step == p.Step && !e.Since.IsZero() && (p.Since.IsZero() || e.Since.Before(p.Since)) {
			p.Since = e.Since
		}
	}
	return &p
}

// Lasting dates a problem that may go on from the one before. Either may be nil.
func Lasting(p, before *Problem, now time.Time) *Problem {
	if p == nil {
		return nil
	}
	if before != nil {
		p = p.Continuing(*before)
	}
	return p.Dated(now)
}

// Fix returns a copy with a way out that fits this case better than the catalogue's.
func (p Problem) Fix(format string, args ...any) *Problem {
	p.WayOut = fmt.Sprintf(format, args...)
	return &p
}

// Summary is the problem on one line, without the way out.
func (p *Problem) Summary() string {
	var where []string
	if p.Volume != "" {
		where = append(where, fmt.Sprintf("volume %q", p.Volume))
	}
	if p.Node != "" {
		where = append(where, "node "+p.Node)
	}
	if p.Step != "" {
		where = append(where, "step "+p.Step)
	}
	text := p.Message
	if len(where) > 0 {
		text = strings.Join(where, ", ") + ": " + text
	}
	if p.PluginSaid != "" {
		text += ": " + p.PluginSaid
	}
	return text
}

func (p *Problem) Error() string {
	if p.WayOut == "" {
		return p.Summary()
	}
	return strings.TrimSuffix(p.Summary(), ".") + ". " + p.WayOut
}
