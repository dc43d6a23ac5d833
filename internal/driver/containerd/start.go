package containerd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/cgroup"
	"github.com/berth-project/berth/internal/driver/supervisor"
)

// Start implements [driver.Driver]. If the engine goes away in the middle, the start can
// be neither finished nor undone, and the result is a process whose Wait settles it.
func (d *Driver) Start(ctx context.Context, task *driver.Task) (driver.Process, error) {
	plan, err := d.plan(ctx, task)
	if err != nil {
		return nil, err
	}
	if err := d.clearPrevious(ctx, task); err != nil {
		return nil, err
	}
	dir, err := newRunDir(task)
	if err != nil {
		return nil, err
	}
	p := newProcess(d.engine, task, dir)
	if err = p.launch(ctx, task, plan, d.config.Runtime); err == nil {
		return p, nil
	}
	if undone := p.Destroy(context.WithoutCancel(ctx)) == nil; undone {
		return nil, err
	}
	return p, nil
}

// clearPrevious removes an earlier run, unless that may still be going on.
func (d *Driver) clearPrevious(ctx context.Context, task *driver.Task) error {
	previous, err := d.adopt(task)
	switch {
	case errors.Is(err, driver.ErrNotStarted):
		return nil
	case err != nil:
		return err
	case previous.committed() && !previous.dir.has(exitFile):
		return fmt.Errorf("task %s is already running", task.Name)
	}
	return previous.Destroy(ctx)
}

// launch need not clean up.
func (p *process) launch(ctx context.Context, task *driver.Task, plan plan, runtime string) (err error) {
	b := blueprint{image: plan.image, runtime: runtime}
	if b.spec, err = specOf(ctx, task, plan, p.dir); err != nil {
		return err
	}
	run := runRecord{Scribe: supervisor.Scribe{Dir: string(p.dir), TaskName: task.Name, LogDir: task.LogDir, Logs: task.Logs}}
	if b.stdout, b.stderr, err = run.Scribe.Start(); err != nil {
		return err
	}
	c, err := p.reach(ctx)
	if err != nil {
		return err
	}
	// The engine cleans up after a cancelled call in its own time, or not at all.
	steady, cancel := context.WithTimeout(context.WithoutCancel(ctx), workTimeout)
	defer cancel()
	if run.PID, err = c.create(steady, b); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if group, err := cgroup.Of(run.PID); err == nil && path.Base(group.Path) == path.Base(b.spec.Linux.CgroupsPath) {
		run.Cgroup = group
	}
	run.Started = time.Now().Round(0).UTC()
	if err := save(p.dir.path(runFile), run); err != nil {
		return fmt.Errorf("record the start: %w", err)
	}
	p.run = run
	if err := c.start(steady); err != nil {
		return err
	}
	p.confirm()
	return nil
}

// Recover implements [driver.Driver]. It works even if the driver has been disabled
// since, and needs the engine only for a start that was cut short. If the engine is
// away then, the process's Wait settles the start.
func (d *Driver) Recover(ctx context.Context, task *driver.Task) (driver.Process, error) {
	p, err := d.adopt(task)
	if err != nil {
		return nil, err
	}
	const patience = 5 * answerTimeout
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch {
	case !p.committed():
		if p.Destroy(ctx) == nil {
			return nil, driver.ErrNotStarted
		}
	case !p.dir.has(executedFile):
		if c, err := p.reach(ctx); err == nil {
			_ = p.finishStart(ctx, c) // Wait tries again.
		}
	}
	return p, nil
}

func (d *Driver) adopt(task *driver.Task) (*process, error) {
	dir, err := findRunDir(task)
	if err != nil {
		return nil, err
	}
	p := newProcess(d.engine, task, dir)
	if run, err := load[runRecord](dir.path(runFile)); err == nil {
		p.run = run
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the task's record: %w", err)
	}
	return p, nil
}

func (p *process) finishStart(ctx context.Context, c container) error {
	if p.dir.has(executedFile) {
		return nil
	}
	if err := c.finishStart(ctx); err != nil {
		return err
	}
	p.confirm()
	return nil
}

// confirm records a start that the engine has confirmed. That comes a moment before the
// command is executed, in which a signal would hit the runtime's handlers instead.
func (p *process) confirm() {
	for limit := time.Now().Add(answerTimeout); awaitsExec(p.run.PID) && time.Now().Before(limit); {
		time.Sleep(time.Millisecond)
	}
	_ = os.WriteFile(p.dir.path(executedFile), nil, 0o600) // Without it, the engine is asked once more.
}

// awaitsExec reports whether a process exists, and has not finished an exec since its fork.
func awaitsExec(pid int) bool {
	// The fields are counted from the process's name; see proc_pid_stat(5).
	const flagsField, codeStartField = 6, 23
	const forkedWithoutExec = 0x40
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))
	if len(fields) <= codeStartField || fields[0] == "Z" {
		return false
	}
	flags, _ := strconv.ParseUint(fields[flagsField], 10, 64)
	return flags&forkedWithoutExec != 0 || fields[codeStartField] == "0"
}
