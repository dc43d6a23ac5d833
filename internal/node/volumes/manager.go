// Package volumes stages and publishes a node's volumes, checks them with the kernel
// before each start of a task, and undoes it all afterwards.
package volumes

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/node/layout"
	"github.com/berth-project/berth/internal/node/lease"
	"github.com/berth-project/berth/internal/node/plugins"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// Config is what a manager works with.
type Config struct {
	NodeName string
	Root     layout.Root
	Journal  *journal.Journal
	Plugins  *plugins.Set
	Lease    *lease.Keeper
	Log      *slog.Logger
	// Changed is called when there may be something new to report. It must not block.
	Changed func()
}

// Manager owns every mount of the node. Each storage has goroutines of its own, so a
// call or a mount that hangs delays no other volume.
type Manager struct {
	Config
	workers sync.WaitGroup

	mu       sync.Mutex
	volumes  map[model.Handle]*volume
	assigned map[model.Handle]wire.AssignedAttachment
	// users are the allocations with tasks left to run.
	users   map[model.AllocID]*user
	changed chan struct{} // closed and replaced on every change
	repairs int
}

type user struct {
	alloc *model.Alloc
	// grips has one for each of the allocation's tasks that may have its volumes open.
	grips map[*grip]bool
	// owning has, by the claim's name, when a walk began that a task waits for.
	owning map[string]time.Time
}

// volume is one storage on the node. All but the handle and the eyes is guarded by the manager's lock.
type volume struct {
	handle  model.Handle
	record  journal.Mount
	have    mounts.Have
	wake    chan struct{}
	working bool
	// slow is the call in flight, once it has taken long enough to mention.
	slow *mounts.Action
	// filesystem is the UUID that the last check found, and written is whether a
	// writer has been let in.
	filesystem *string
	written    bool
	// unstoppable is why the last check found that a lease could not be kept.
	unstoppable *problem.Problem
	// leaseChanges counts lapses and revivals, each of which ends a wait for a retry.
	leaseChanges int
	// stepping is set while an action is being performed.
	stepping bool
	lookouts map[*lookout]bool
	health   health
	usage    usage
	// eye looks after a failed call, and gauge measures.
	eye, gauge mount.Eye
}

// Open reads the journal. Whatever it holds is uncertain, and stays untouched until
// the first assignment says what is wanted.
func Open(config Config) (*Manager, error) {
	records, err := config.Journal.Mounts()
	if err != nil {
		return nil, err
	}
	m := &Manager{Config: config, volumes: map[model.Handle]*volume{}, users: map[model.AllocID]*user{}, changed: make(chan struct{})}
	for _, record := range records {
		v := newVolume(record)
		if record.Staging != "" {
			v.have.Stage = mounts.Uncertain
		}
		for id := range record.Targets {
			v.have.Published[id] = mounts.Uncertain
		}
		m.volumes[record.Handle] = v
	}
	m.sweep(records)
	m.Lease.Notify(m.leaseChanged)
	return m, nil
}

func emptyRecord(at *model.Attachment) journal.Mount {
	return journal.Mount{Attachment: at.ID, Handle: at.Handle, Volume: at.Volume, CSINode: at.CSINode, NeedsAttach: at.NeedsAttach}
}

func newVolume(record journal.Mount) *volume {
	return &volume{handle: record.Handle, record: record, have: mounts.NewHave(), wake: make(chan struct{}, 1), lookouts: map[*lookout]bool{}}
}

// Assign replaces the attachments that the node should have. The work runs until ctx ends.
func (m *Manager) Assign(ctx context.Context, attachments []wire.AssignedAttachment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.assigned
	m.assigned = make(map[model.Handle]wire.AssignedAttachment, len(attachments))
	for _, a := range attachments {
		at := a.Attachment
		m.assigned[at.Handle] = a
		if m.volumes[at.Handle] == nil {
			m.volumes[at.Handle] = newVolume(emptyRecord(at))
		}
	}
	for handle, v := range m.volumes {
		if !v.working {
			v.working = true
			life, end := context.WithCancel(ctx)
			m.workers.Go(func() { defer end(); m.work(life, v) })
			m.workers.Go(func() { m.monitor(life, v) })
		} else if before[handle] != m.assigned[handle] {
			v.nudge()
		}
	}
	m.announce()
}

// Wait returns once the work has stopped.
func (m *Manager) Wait() { m.workers.Wait() }

// Reconsider wakes every volume's work, as after a change in a plugin's health.
func (m *Manager) Reconsider() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for v := range maps.Values(m.volumes) {
		v.nudge()
	}
	m.announce()
}

// Add says that the allocation has tasks to run. Its volumes are published once the servers allow.
func (m *Manager) Add(a *model.Alloc) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.users[a.ID] = &user{alloc: a, grips: map[*grip]bool{}, owning: map[string]time.Time{}}
	m.nudgeClaims(a)
}

// Release says that the allocation's tasks have ended for good, and returns once
// nothing is published for it.
func (m *Manager) Release(ctx context.Context, a *model.Alloc) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.users, a.ID)
	m.nudgeClaims(a)
	return m.await(ctx, func() bool {
		for _, claim := range a.Claims {
			if v := m.volumes[claim.Handle]; v != nil && v.have.Published[a.ID] != mounts.Absent {
				return false
			}
		}
		return true
	})
}

// await waits for the condition. The caller holds the lock, which is let go meanwhile.
func (m *Manager) await(ctx context.Context, condition func() bool) error {
	for !condition() {
		changed := m.changed
		m.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		m.mu.Lock()
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// announce wakes those who wait for a change. The caller holds the lock.
func (m *Manager) announce() {
	close(m.changed)
	m.changed = make(chan struct{})
	m.Changed()
}

// nudgeClaims follows a change in what the allocation needs, which also changes what it waits for.
func (m *Manager) nudgeClaims(a *model.Alloc) {
	for _, claim := range a.Claims {
		if v := m.volumes[claim.Handle]; v != nil {
			v.nudge()
		}
	}
	m.Changed()
}

func (v *volume) nudge() {
	select {
	case v.wake <- struct{}{}:
	default:
	}
}
