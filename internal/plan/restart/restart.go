// Package restart decides what follows when a task's process ends or fails to start.
// It does no I/O.
package restart

import (
	"fmt"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// leastPluginDelay keeps a plugin that restarts without limit from spinning.
const leastPluginDelay = time.Second

// Input is a task and the way that its last run ended.
type Input struct {
	Policy model.RestartPolicy
	Window model.RestartWindow
	// Batch tasks are done when they succeed. Others are meant to keep running.
	Batch bool
	// Essential is a task in the group of a plugin that has been healthy or has volumes
	// attached. Unmounts depend on that group, so it is never given up (G6).
	Essential bool
	// Last is a poststop task. Its allocation holds its volumes until it ends, so its attempts always run out.
	Last bool
	// Exit is nil when the task could not be started.
	Exit *model.Exit
	// Asked is set when the process was stopped in order to restart it.
	Asked *model.AskedRestart
	Now   time.Time
}

// Decision is what to do next.
type Decision struct {
	Restart bool
	Delay   time.Duration
	// Failed is whether a task that is not restarted counts as failed.
	Failed bool
	Reason string
	Window model.RestartWindow
}

// Decide applies the restart policy.
func Decide(in Input) Decision {
	switch {
	case in.Asked != nil && !in.Asked.Failure:
		return Decision{Restart: true, Reason: "This uses no restart attempt", Window: in.Window}
	case in.Exit != nil && in.Exit.Success() && in.Batch && in.Asked == nil:
		return Decision{Window: in.Window}
	case in.Exit != nil && in.Exit.Lost:
		return Decision{Restart: true, Reason: "The task was lost through no fault of its own", Window: in.Window}
	}
	window := in.Window
	if window.Start.IsZero() || !in.Last && in.Now.Sub(window.Start) > in.Policy.Interval {
		window = model.RestartWindow{Start: in.Now}
	}
	window.Count++
	next := Decision{Restart: true, Delay: in.Policy.Delay, Window: window}
	switch {
	case window.Count <= in.Policy.Attempts:
		next.Reason = fmt.Sprintf("Attempt %d of %d", window.Count, in.Policy.Attempts)
	case in.Essential && !in.Last:
		next.Delay, next.Reason = max(next.Delay, leastPluginDelay), "Volumes depend on this group, so it is always restarted"
	case in.Policy.Fail || in.Last:
		return Decision{Failed: true, Window: window,
			Reason: fmt.Sprintf("The restart policy allows %d attempts in %s", in.Policy.Attempts, in.Policy.Interval)}
	default:
		next.Delay = max(next.Delay, window.Start.Add(in.Policy.Interval).Sub(in.Now))
		next.Reason, next.Window = "This interval's attempts are spent", model.RestartWindow{}
	}
	return next
}
