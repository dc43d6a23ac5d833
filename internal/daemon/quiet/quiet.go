// Package quiet keeps one warning, repeated without end, from filling the agent's log.
package quiet

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	// mostRepeats is enough for each node of a large cluster to be reported down.
	mostRepeats = 300
	period      = time.Minute
)

// handler goes by the line of code that logs, since a message may hold a client's address.
type handler struct {
	slog.Handler
	*runs
}

type runs struct {
	mu     sync.Mutex
	byLine map[uintptr]*run
}

// run is the records of one line of code within one period.
type run struct {
	began time.Time
	count int
}

// Repeats returns a log that leaves out a warning or error past the limit, and says so.
func Repeats(log *slog.Logger) *slog.Logger {
	return slog.New(handler{log.Handler(), &runs{byLine: map[uintptr]*run{}}})
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.runs}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.runs}
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	if record.Level < slog.LevelWarn {
		return h.Handler.Handle(ctx, record)
	}
	record = record.Clone()
	switch count, leftOut := h.add(record); {
	case count > mostRepeats:
		return nil
	case count == mostRepeats:
		record.Add("limit", fmt.Sprintf("more than %d of these in %s are left out", mostRepeats, period))
	case leftOut > 0:
		record.Add("left_out", leftOut)
	}
	return h.Handler.Handle(ctx, record)
}

// add returns the record's number in its run. With the first comes what the run before left out.
func (r *runs) add(record slog.Record) (count, leftOut int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	current := r.byLine[record.PC]
	if current == nil || record.Time.Sub(current.began) >= period {
		if current != nil {
			leftOut = current.count - mostRepeats
		}
		current = &run{began: record.Time}
		r.byLine[record.PC] = current
	}
	current.count++
	return current.count, leftOut
}
