package lease

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
)

const (
	// tmpfsBytes is room for thousands of watches. Only what is used takes memory.
	tmpfsBytes = 64 << 20
	// standInTime is how long the agent patrols by itself before it tries for a watchdog again.
	standInTime = time.Second
)

// post is the lease's tmpfs, with a watchdog that is kept alive in it.
type post struct {
	path model.HostPath
	dir  *os.Root
	log  *slog.Logger

	starting sync.Mutex
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// openPost makes the post, or takes up the one that is there. It has no watchdog yet.
func openPost(path model.HostPath, log *slog.Logger) (*post, error) {
	if err := mount.Tmpfs(path, tmpfsBytes, 0o700); err != nil {
		return nil, err
	}
	if err := unix.Mkfifo(filepath.Join(string(path), alivePipe), 0o600); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, fmt.Errorf("make the watchdog's pipe in %s: %w", path, err)
	}
	dir, err := os.OpenRoot(string(path))
	return &post{path: path, dir: dir, log: log, stop: func() {}}, err
}

// keep starts a new watchdog whenever there is none, and calls each at every tick.
func (p *post) keep(each func()) {
	ctx, stop := context.WithCancel(context.Background())
	p.stop = stop
	p.running.Go(func() {
		for pause(ctx, tick) {
			each()
		}
	})
	p.running.Go(func() {
		for pause(ctx, tick) {
			if err := p.man(); err != nil {
				p.log.Error("the lease has no watchdog, so it holds only while the agent runs", "error", err)
				standIn, cancel := context.WithTimeout(ctx, standInTime)
				patrol(standIn, p.dir)
				cancel()
			}
		}
	})
}

// manned reports whether a watchdog lives: only a pipe without a writer reads as ended.
func (p *post) manned() bool {
	pipe, err := unix.Open(filepath.Join(string(p.path), alivePipe), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(pipe)
	_, err = unix.Read(pipe, make([]byte, 1))
	return errors.Is(err, unix.EAGAIN)
}

// man returns once there is a watchdog.
func (p *post) man() error {
	p.starting.Lock()
	defer p.starting.Unlock()
	if p.manned() {
		return nil
	}
	if err := p.spawn(); err != nil {
		return fmt.Errorf("start the lease's watchdog: %w", err)
	}
	return nil
}

func (p *post) spawn() error {
	alive, err := p.dir.OpenFile(alivePipe, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer alive.Close()
	ready, report, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{watchdogName, string(p.path)}, Dir: "/", Env: []string{"GOMAXPROCS=2"},
		ExtraFiles: []*os.File{report, alive}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := errors.Join(cmd.Start(), report.Close()); err != nil {
		return err
	}
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", cmd.Process.Pid), []byte("-1000"), 0); err != nil {
		p.log.Warn("cannot shield the lease's watchdog from the OOM killer", "error", err)
	}
	if _, err := io.ReadFull(ready, make([]byte, 1)); err != nil {
		return fmt.Errorf("it ended early: %w", cmd.Wait())
	}
	p.log.Info("started the lease's watchdog", "pid", cmd.Process.Pid)
	go func() { _ = cmd.Wait() }() // It ends with the watchdog.
	return nil
}

// leave lets go of the post, and leaves the watchdog at it.
func (p *post) leave() {
	p.stop()
	p.running.Wait()
	_ = p.dir.Close()
}

// remove ends the watchdog and the tmpfs. No watch may be left.
func (p *post) remove() {
	p.leave()
	if err := errors.Join(os.Remove(filepath.Join(string(p.path), alivePipe)), mount.DropTmpfs(p.path)); err != nil {
		p.log.Warn("left the lease's directory", "error", err)
	}
}
