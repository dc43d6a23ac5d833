package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// slowStep is how long a step of a check may take before its wait is shown.
const slowStep = 2 * time.Second

// checkReport prints the events of a plugin check as they come.
type checkReport struct {
	printer
	json bool

	mu sync.Mutex
	// slow fires unless another event comes first.
	slow   *time.Timer
	node   string
	quirks []string
	// failure says where the check first failed.
	failure string
}

func (r *checkReport) tell(event model.CheckEvent) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hush()
	switch event.Kind {
	case model.CheckBegun:
		r.node = event.Text
	case model.CheckQuirk:
		r.quirks = append(r.quirks, string(event.Quirk))
	case model.CheckFailed:
		where := "at step " + string(event.Step)
		if r.node != "" {
			where += " on node " + r.node
		}
		r.failure = cmp.Or(r.failure, where)
	default:
	}
	switch {
	case r.json:
		_ = printJSONLine(r.out, event) // The check goes on without a reader.
	case event.Kind == model.CheckBegun:
		r.say("Node %s", oneLine(event.Text))
	case event.Kind == model.CheckWaiting:
		var timer *time.Timer
		timer = time.AfterFunc(slowStep, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.slow == timer {
				r.line(event)
			}
		})
		r.slow = timer
	default:
		r.line(event)
	}
}

func (r *checkReport) hush() {
	if r.slow != nil {
		r.slow.Stop()
		r.slow = nil
	}
}

func (r *checkReport) line(event model.CheckEvent) {
	const layout = "  %-7s  %-9s  %s"
	kind, text := string(event.Kind), event.Text
	if event.Problem != nil {
		kind, text = strings.ToUpper(kind), event.Problem.Summary()
	}
	if event.Quirk != "" {
		text = string(event.Quirk) + ": " + text
	}
	r.say("%s", strings.TrimRight(oneLine(fmt.Sprintf(layout, kind, event.Step, text)), " "))
	if event.Problem != nil && event.Problem.WayOut != "" {
		r.say(layout, "", "", oneLine(event.Problem.WayOut))
	}
}

func (r *checkReport) interrupted() {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintln(r.err, "Cleaning up. A second interrupt does not wait for that.")
}

func (r *checkReport) failed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure != ""
}

// conclude returns the command's outcome.
func (r *checkReport) conclude(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hush()
	slices.Sort(r.quirks)
	switch {
	case err != nil:
		return err
	case r.failure != "":
		return fmt.Errorf("the check failed %s", oneLine(r.failure))
	case r.json:
	case len(r.quirks) > 0:
		r.say("The plugin passed, with quirks: %s", oneLine(strings.Join(slices.Compact(r.quirks), ", ")))
	default:
		r.say("The plugin passed")
	}
	return nil
}
