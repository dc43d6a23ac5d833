package engines

import (
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	// patience bounds a wait that only a failing test sits out, even under emulation.
	patience = 2 * time.Minute
	// An engine announces its readiness to nobody, so it is asked this often.
	askEvery = 10 * time.Millisecond
	// logTail is how much of an engine's log a failed test shows.
	logTail = 4 << 10
)

// Daemon is the process of one engine.
type Daemon struct {
	t       *testing.T
	argv    []string
	log     string
	answers func(context.Context) error

	process *os.Process
	ended   chan struct{}
}

func (e *Engines) launch(answers func(context.Context) error, program string, args ...string) *Daemon {
	e.t.Helper()
	d := &Daemon{t: e.t, argv: append([]string{program}, args...), log: e.path(program + ".log"), answers: answers}
	e.t.Cleanup(func() {
		if said, err := os.ReadFile(d.log); err == nil && e.t.Failed() {
			e.t.Logf("the end of the log of %s:\n%s", program, said[max(0, len(said)-logTail):])
		}
		d.Kill()
	})
	d.Start()
	return d
}

// Start starts an engine that has ended, and returns once it answers.
func (d *Daemon) Start() {
	d.t.Helper()
	log, err := os.OpenFile(d.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(d.t, err)
	defer log.Close()
	cmd := exec.Command(d.argv[0], d.argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", log, log
	require.NoError(d.t, cmd.Start())
	ended := make(chan struct{})
	d.process, d.ended = cmd.Process, ended
	go func() {
		defer close(ended)
		_ = cmd.Wait()
	}()

	ctx, cancel := context.WithTimeout(d.t.Context(), patience)
	defer cancel()
	for err := d.answers(ctx); err != nil; err = d.answers(ctx) {
		select {
		case <-ended:
			d.t.Fatalf("%s ended before it answered: %s", d.argv[0], cmd.ProcessState)
		case <-ctx.Done():
			d.t.Fatalf("%s does not answer: %v", d.argv[0], err)
		case <-time.After(askEvery):
		}
	}
}

// Stop ends the engine as a service manager would. Docker then stops its containers,
// unless it has --live-restore.
func (d *Daemon) Stop() { d.end(unix.SIGTERM) }

// Kill ends the engine as a crash would. Its containers go on.
func (d *Daemon) Kill() { d.end(unix.SIGKILL) }

// Restart stops the engine and starts it again.
func (d *Daemon) Restart() {
	d.t.Helper()
	d.Stop()
	d.Start()
}

// Freeze makes the engine hang, with its socket open, until thaw is called.
func (d *Daemon) Freeze() (thaw func()) {
	require.NoError(d.t, d.process.Signal(unix.SIGSTOP))
	var stopped unix.Siginfo
	require.NoError(d.t, unix.Waitid(unix.P_PID, d.process.Pid, &stopped, unix.WSTOPPED, nil))
	return func() { require.NoError(d.t, d.process.Signal(unix.SIGCONT)) }
}

func (d *Daemon) end(signal unix.Signal) {
	if d.process != nil {
		_ = d.process.Signal(signal) // It may have ended already.
		<-d.ended
	}
}
