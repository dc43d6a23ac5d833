package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

// A relay's entries in a state directory.
const (
	// relayPipe has a writer while the relay lives.
	relayPipe = "relay"
	// markFile is empty. Its time is when a relay last copied something, or ended.
	markFile = "relayed"
)

// Relay copies the output of a task that Docker supervises to the task's log. It is a
// process of its own, which outlives the agent and ends with its stream.
type Relay struct {
	StateDir, LogDir model.HostPath
	Task             string
	Logs             model.LogPolicy
}

// Start relays a stream in Docker's multiplexed format. No earlier relay may be running.
func (r Relay) Start(stream *os.File) error {
	dir := stateDir(r.StateDir)
	// An earlier run may have put a link in the directory's place.
	logDir, err := os.OpenFile(string(r.LogDir), unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return fmt.Errorf("open the log directory: %w", err)
	}
	defer logDir.Close()
	mark, err := r.openMark()
	if err != nil {
		return err
	}
	defer mark.Close()
	if err := dir.remove(relayPipe); err != nil {
		return err
	}
	alive, err := dir.makePipe(relayPipe)
	if err != nil {
		return err
	}
	defer alive.Close()

	cmd := &exec.Cmd{
		Path: self, Args: []string{"berth-log", r.Task}, Dir: "/",
		Env: []string{
			"_BERTH_RELAY=1",
			"STDOUT_PREFIX=" + r.Task + ".stdout.",
			"STDERR_PREFIX=" + r.Task + ".stderr.",
			fmt.Sprint("LOG_MAX_FILES=", cmp.Or(max(r.Logs.MaxFiles, 0), defaultMaxFiles)),
			fmt.Sprint("LOG_FILE_BYTES=", cmp.Or(max(r.Logs.FileBytes, 0), defaultFileBytes)),
		},
		ExtraFiles:  []*os.File{stream, logDir, mark, alive},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the log's relay: %w", err)
	}
	go func() {
		// Unlike a process, a pipe is waited for without a thread.
		_ = dir.await(context.Background(), relayPipe)
		_ = cmd.Wait()
	}()
	return nil
}

// openMark gives a new file its name only once its time says that nothing is relayed.
func (r Relay) openMark() (*os.File, error) {
	path := stateDir(r.StateDir).path(markFile)
	mark, err := os.Open(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return mark, err
	}
	draft, never := path+".new", time.Unix(0, 0)
	if err := errors.Join(os.WriteFile(draft, nil, 0o600), os.Chtimes(draft, never, never), os.Rename(draft, path)); err != nil {
		return nil, err
	}
	return os.Open(path)
}

// Await returns once no relay runs, with the time up to which output is in the log.
func (r Relay) Await(ctx context.Context) (time.Time, error) {
	dir := stateDir(r.StateDir)
	if err := dir.await(ctx, relayPipe); err != nil {
		return time.Time{}, err
	}
	mark, err := os.Stat(dir.path(markFile))
	if errors.Is(err, fs.ErrNotExist) {
		return time.Unix(0, 0), nil
	} else if err != nil {
		return time.Time{}, err
	}
	return mark.ModTime(), nil
}

// Clear removes the traces of a relay that has ended.
func (r Relay) Clear() error {
	return stateDir(r.StateDir).remove(relayPipe, markFile, markFile+".new")
}
