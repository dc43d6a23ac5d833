package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/templates"
)

// followTemplates keeps the files of a running task up to date, and tells it of changes,
// until ctx ends or it has asked for a restart. A change is owed in the journal before its
// file is written, so after a crash the task may be told twice, but is never left out.
func (t *taskRunner) followTemplates(ctx context.Context, process driver.Process) {
	if len(t.spec.Templates) == 0 {
		return
	}
	task := t.templates()
	task.Running = true
	said := make([]string, len(task.Templates))
	for rendered := range task.Follow(ctx, t.lastRendered()) {
		t.rendered.Store(rendered)
		t.noteStale(rendered, said)
		stamps, owed := owedChanges(rendered, t.record().Templates)
		if t.stamp(ctx, stamps) != nil {
			return
		}
		if owed == nil {
			continue
		}
		if t.alloc.persist(ctx, "write a template", func() error { return t.rewrite(task.Dirs, owed) }) != nil {
			t.alloc.troubled("", nil)
			return
		}
		if !t.announce(ctx, process, owed) {
			return
		}
		for i := range stamps {
			stamps[i].Owed = stamps[i].Owed && !rendered.Results[i].Ready
		}
		if t.stamp(ctx, stamps) != nil {
			return
		}
	}
}

// owedChanges returns the new stamps, and the results that the task has not been told of.
// A task without stamps is taken to have the present results.
func owedChanges(rendered *templates.Rendered, given []model.TemplateStamp) (stamps []model.TemplateStamp, owed []*templates.Result) {
	stamps = make([]model.TemplateStamp, len(rendered.Results))
	copy(stamps, given)
	for i := range rendered.Results {
		switch result := &rendered.Results[i]; {
		case !result.Ready:
		case stamps[i].Output == "":
			stamps[i] = result.Stamp
		case stamps[i].Owed || stamps[i].Differs(result.Stamp) && !result.Template.Change.Once:
			stamps[i] = result.Stamp
			stamps[i].Owed, owed = true, append(owed, result)
		}
	}
	return stamps, owed
}

// noteStale says once why a template keeps its last result. Servers that are away are no news to a task.
func (t *taskRunner) noteStale(rendered *templates.Rendered, said []string) {
	for i, result := range rendered.Results {
		why := ""
		if result.Err != nil {
			why = result.Err.Error()
		} else if result.Wait != nil && result.Absent {
			why = result.Wait.Message
		}
		if why != "" && why != said[i] {
			t.update(nil, event(model.EventTemplate, "The task keeps the last result, as %s", why))
		}
		said[i] = why
	}
}

func (t *taskRunner) rewrite(dirs templates.Dirs, owed []*templates.Result) (err error) {
	record := t.record()
	for _, result := range owed {
		err = errors.Join(err, result.Write(dirs, driver.User{UID: record.UID, GID: record.GID}))
	}
	return err
}

// announce does what the templates' change modes ask, and reports whether the process goes on.
func (t *taskRunner) announce(ctx context.Context, process driver.Process, changed []*templates.Result) bool {
	var splay time.Duration
	var restartFor string
	for _, result := range changed {
		change := result.Template.Change
		if change.Mode != model.ChangeNoop {
			splay = max(splay, change.Splay)
		}
		if cmp.Or(change.Mode, model.ChangeRestart) == model.ChangeRestart {
			restartFor = result.Template.Destination
		}
	}
	select {
	case <-time.After(rand.N(splay + 1)):
	case <-ctx.Done():
		return false
	}
	if restartFor != "" {
		t.restart(fmt.Sprintf("Template %q has changed", restartFor), false)
		return false
	}
	var sent []string
	for _, result := range changed {
		switch change, name := result.Template.Change, result.Template.Destination; {
		case change.Mode == model.ChangeSignal && !slices.Contains(sent, change.Signal):
			sent = append(sent, change.Signal)
			if err := process.Signal(unix.SignalNum(change.Signal)); err != nil && ctx.Err() == nil {
				t.restart(fmt.Sprintf("Template %q has changed, and %s could not be sent: %v", name, change.Signal, err), true)
				return false
			}
			t.update(nil, event(model.EventTemplate, "Template %q has changed; sent %s", name, change.Signal))
		case change.Mode == model.ChangeScript:
			if !t.runChangeScript(ctx, process, name, change.Script) {
				return false
			}
		}
	}
	return ctx.Err() == nil
}

// runChangeScript reports whether the process goes on. What the script prints is dropped,
// since it may quote the file.
func (t *taskRunner) runChangeScript(ctx context.Context, process driver.Process, name string, script *model.TemplateScript) bool {
	args, env := slices.Clone(script.Args), t.environment()
	for i := range args {
		args[i] = t.expand(args[i], env)
	}
	limited, cancel := context.WithTimeout(ctx, script.Timeout)
	defer cancel()
	code, err := process.Exec(limited, driver.Command{Args: args})
	outcome := fmt.Sprintf("exited with code %d", code)
	switch {
	case ctx.Err() != nil:
		return false
	case err != nil && errors.Is(limited.Err(), context.DeadlineExceeded):
		outcome = fmt.Sprintf("took longer than its timeout of %s", script.Timeout)
	case err != nil:
		outcome = "could not be run: " + t.scrub(err.Error())
	}
	message := fmt.Sprintf("The change_script of template %q %s", name, outcome)
	if script.FailOnError && (err != nil || code != 0) {
		t.restart(message, true)
		return false
	}
	t.update(nil, event(model.EventTemplate, "%s", message))
	return true
}
