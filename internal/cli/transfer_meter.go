package cli

import (
	"cmp"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// A terminal's line is redrawn at every tick. Anything else gets a new one every logPause.
	meterTick = 250 * time.Millisecond
	logPause  = 10 * time.Second
)

// meter shows a transfer's progress on standard error.
type meter struct {
	out             io.Writer
	verb            string
	terminal, quiet bool
	began           time.Time
	bytes           atomic.Int64
	// total is zero when it is unknown. poll runs at every tick.
	total int64
	poll  func()

	mu    sync.Mutex
	drawn bool
	over  bool
	told  map[string]bool
}

func (c *client) newMeter(verb string) *meter {
	return &meter{
		out: c.err, verb: verb, terminal: terminalOf(c.err) != nil, quiet: c.cmd.Bool("quiet"), began: time.Now(),
		poll: func() {}, told: map[string]bool{},
	}
}

func (m *meter) start() (stop func()) {
	done := make(chan struct{})
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for logged := m.began; ; {
			select {
			case now := <-time.After(meterTick):
				if m.poll(); m.terminal || now.Sub(logged) >= logPause {
					m.draw()
					logged = now
				}
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		ticking.Wait()
		m.erase()
	}
}

func (m *meter) draw() {
	m.mu.Lock()
	defer m.mu.Unlock()
	bytes := m.bytes.Load()
	if m.quiet || m.over || bytes == 0 {
		return
	}
	text := m.verb + " " + size(bytes)
	if m.total > 0 {
		text += fmt.Sprintf(" of %s (%d%%)", size(m.total), 100*bytes/m.total)
	}
	text += fmt.Sprintf(" so far, at %s/s", size(max(1, int64(float64(bytes)/time.Since(m.began).Seconds()))))
	if m.drawn = m.terminal; m.drawn {
		fmt.Fprint(m.out, "\r", text, "\x1b[K")
	} else {
		fmt.Fprintln(m.out, text)
	}
}

// erase needs the lock while the meter ticks.
func (m *meter) erase() {
	if m.drawn {
		fmt.Fprint(m.out, "\r\x1b[K")
	}
	m.drawn = false
}

// waiting prints each reason once, however often its step is retried.
func (m *meter) waiting(wait problem.Problem) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.told[wait.Error()] {
		m.told[wait.Error()] = true
		m.erase()
		fmt.Fprintln(m.out, "Waiting:", describe(wait, "  "))
	}
}

func (m *meter) finish(summary model.TransferSummary, where string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.over = true
	m.erase()
	for _, notice := range summary.Notices {
		printer{err: m.out}.warn(notice)
	}
	if !m.quiet {
		noun := "entries"
		if summary.Entries == 1 {
			noun = "entry"
		}
		fmt.Fprintf(m.out, "%s %d %s (%s) %s in %s\n",
			m.verb, summary.Entries, noun, cmp.Or(size(summary.Bytes), "0 B"), where, time.Since(m.began).Round(10*time.Millisecond))
	}
}

// metered counts what passes through it.
type metered struct {
	out   io.Writer
	meter *meter
}

func (w metered) Write(data []byte) (int, error) {
	n, err := w.out.Write(data)
	w.meter.bytes.Add(int64(n))
	return n, err
}
