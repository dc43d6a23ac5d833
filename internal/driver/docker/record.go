package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/supervisor"
	"github.com/berth-project/berth/internal/durable"
	"github.com/berth-project/berth/internal/model"
)

// The entries of a state directory, beside the relay's. Containers outlive upgrades
// of the agent, so these are a storage format.
const (
	// runFile holds a record, from before the container is created until it is gone.
	runFile = "container.json"
	// probeFile holds the name of an image while a container may exist to look into it.
	probeFile = "probe"
	// fatalFile holds the signal in whose name the container was killed.
	fatalFile = "fatal"
	// devicesDir is a tmpfs with the task's device nodes.
	devicesDir = "devices"
	// hostsFile and resolverFile stand in for those of the group's network.
	hostsFile    = "hosts"
	resolverFile = "resolv.conf"
	// draftFile is about to be renamed.
	draftFile = "draft"
)

// record is what is known of a run without the engine.
type record struct {
	Image   string
	Started time.Time
	// Relay is nil for a task without logs.
	Relay *supervisor.Relay `json:",omitempty"`
	// ID is recorded before the container is started. Without it, none can be running.
	ID string `json:",omitempty"`
	// Launched and PID are recorded once the engine has confirmed the start.
	Launched bool `json:",omitempty"`
	PID      int  `json:",omitempty"`
}

// place is where the traces of a task's run are: on the node, and in the engine.
type place struct {
	dir  model.HostPath
	slot slot
}

func placeOf(task *driver.Task) place { return place{dir: task.StateDir, slot: taskSlot(task)} }

func (p place) path(name string) string { return filepath.Join(string(p.dir), name) }

// write replaces a file in one step. Nothing is synced: a power cut also ends the task.
func (p place) write(name string, data []byte) error {
	return durable.Replace(p.path(draftFile), p.path(name), data, 0o644)
}

func (p place) save(run record) error {
	data, err := json.Marshal(run)
	if err == nil {
		err = p.write(runFile, data)
	}
	if err != nil {
		return fmt.Errorf("record the task's run: %w", err)
	}
	return nil
}

// load fails with [driver.ErrNotStarted] when there is no record. One that a power cut
// has torn reads as a run that never got its container.
func (p place) load() (record, error) {
	data, err := os.ReadFile(p.path(runFile))
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, driver.ErrNotStarted
	} else if err != nil {
		return record{}, fmt.Errorf("read the task's record: %w", err)
	}
	var run record
	if json.Unmarshal(data, &run) != nil {
		run = record{Started: time.Now()}
	}
	return run, nil
}

// discard removes a run's container, whatever state it is in.
func (p place) discard(ctx context.Context, api *api, run record) error {
	switch {
	case run.ID != "":
		return api.remove(ctx, run.ID)
	case run.Image != "":
		return p.slot.fence(ctx, api, run.Image)
	default:
		_, err := p.slot.vacate(ctx, api)
		return err
	}
}

// forget removes the files of a run whose container is gone. The record goes last, so
// a crash leaves a run to be destroyed again.
func (p place) forget() error {
	if err := errors.Join(p.removeDevices(), supervisor.Relay{StateDir: p.dir}.Clear()); err != nil {
		return err
	}
	return p.remove(fatalFile, hostsFile, resolverFile, draftFile, runFile)
}

func (p place) remove(names ...string) error {
	for _, name := range names {
		if err := os.Remove(p.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
