package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/cgroup"
	"github.com/berth-project/berth/internal/model"
)

// process is the agent's view of one run. It holds the run's files open, so it can
// never be confused with a later run in the same directory.
type process struct {
	dir   stateDir
	run   runRecord
	group cgroup.Group

	// A file that a power cut took is nil, and fails like a closed one.
	alive, control, exitFile *os.File

	// ended is closed by watch, after it has set exit.
	ended chan struct{}
	exit  model.Exit

	destroying sync.Mutex
	destroyed  bool
}

// adopt follows the run in a directory whose launch is over. If the supervisor is
// a child of this process, it is given so that it can be reaped.
func adopt(dir stateDir, child *os.Process) (*process, error) {
	run, err := load[runRecord](dir.path(runFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, driver.ErrNotStarted
	} else if err != nil {
		return nil, fmt.Errorf("read the task's record: %w", err)
	}
	p := &process{dir: dir, run: run, ended: make(chan struct{})}
	if p.group, err = dir.cgroup(); err != nil {
		return nil, fmt.Errorf("read the task's record: %w", err)
	}
	var errs [3]error
	p.alive, errs[0] = dir.listen(alivePipe)
	p.control, errs[1] = os.OpenFile(dir.path(controlPipe), os.O_RDWR, 0)
	p.exitFile, errs[2] = os.Open(dir.path(exitFile))
	for _, err := range errs {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			p.closeFiles()
			return nil, fmt.Errorf("reach the task's supervisor: %w", err)
		}
	}
	go p.watch(child)
	return p, nil
}

// watch lasts as long as the run.
func (p *process) watch(child *os.Process) {
	_, _ = io.Copy(io.Discard, p.alive)
	if child != nil {
		_, _ = child.Wait()
	}
	// Commands that were run in the task are not the supervisor's to kill, and a dead
	// supervisor kills nothing. Destroy tries again, and reports a failure.
	_ = p.group.Kill()
	var record exitRecord
	if err := json.NewDecoder(p.exitFile).Decode(&record); err != nil {
		p.exit = model.Exit{Lost: true, At: time.Now()}
	} else {
		p.exit = model.Exit{Code: record.Code, Signal: record.Signal, At: time.Unix(record.Seconds, record.Nanoseconds)}
		// A shell passes on the code of a child that was killed.
		p.exit.OOMKilled = record.Code == 128+int(unix.SIGKILL) && p.group.SawOOMKill()
	}
	p.closeFiles()
	close(p.ended)
}

func (p *process) closeFiles() {
	for _, file := range []*os.File{p.alive, p.control, p.exitFile} {
		_ = file.Close()
	}
}

func (p *process) PID() int { return p.run.PID }

func (p *process) Started() time.Time { return p.run.Started }

func (p *process) Wait(ctx context.Context) (model.Exit, error) {
	select {
	case <-p.ended:
		return p.exit, nil
	case <-ctx.Done():
		return model.Exit{}, ctx.Err()
	}
}

func (p *process) Usage(context.Context) (model.Usage, error) { return p.group.Usage() }

// Destroy kills a run that has not ended yet.
func (p *process) Destroy(ctx context.Context) error {
	p.destroying.Lock()
	defer p.destroying.Unlock()
	if p.destroyed {
		return nil
	}
	if err := p.Signal(unix.SIGKILL); err != nil {
		return err
	}
	if _, err := p.Wait(ctx); err != nil {
		return fmt.Errorf("wait for the task to end: %w", err)
	}
	if err := p.dir.clear(); err != nil {
		return fmt.Errorf("clear the task's run: %w", err)
	}
	p.destroyed = true
	return nil
}
