package volumes

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/problem"
)

// Acquire returns once the kernel has shown every volume of the allocation to be
// there (G1). It waits for as long as that takes, and fails only when ctx ends.
// Writers names, for each claim that a task may write to, who a new volume goes to.
func (m *Manager) Acquire(ctx context.Context, a *model.Alloc, writers map[string]driver.User) (Hold, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	ready := func() bool {
		return !slices.ContainsFunc(a.Claims, func(c model.Claim) bool { return !m.ready(a.ID, c) })
	}
	var notices []string
	for {
		if err := m.await(ctx, ready); err != nil {
			return Hold{}, err
		}
		verified := true
		for _, claim := range a.Claims {
			found, ok := m.verify(ctx, a.ID, claim)
			verified = verified && ok
			if ok {
				notices = append(notices, surprises(claim, found)...)
			}
			if writer, writes := writers[claim.Name]; ok && writes {
				notices = append(notices, m.admit(ctx, a.ID, claim, writer)...)
			}
		}
		if ctx.Err() != nil {
			return Hold{}, ctx.Err()
		}
		if verified && ready() {
			slices.Sort(notices)
			return m.hold(a, slices.Compact(notices)), nil
		}
	}
}

// ready reports whether the claim is allowed and published, and the servers have
// stored any filesystem that was found as the volume's own.
func (m *Manager) ready(id model.AllocID, claim model.Claim) bool {
	v, assigned := m.volumes[claim.Handle], m.assigned[claim.Handle]
	return v != nil && assigned.Attachment != nil && assigned.Attachment.ID == v.record.Attachment &&
		assigned.Attachment.Serves(id) && v.have.Published[id] == mounts.Done && m.guarded(v) && !m.growing(v) &&
		(v.filesystem == nil || *v.filesystem == assigned.Guard.Filesystem)
}

// verify asks the kernel about one claim. It lets go of the lock meanwhile.
func (m *Manager) verify(ctx context.Context, id model.AllocID, claim model.Claim) (found mount.Volume, ok bool) {
	target, plugin := m.Root.Target(claim.Handle, id), claim.Handle.Plugin
	var err error
	var unstoppable *problem.Problem
	m.mu.Unlock()
	if claim.Capability.Attachment == model.BlockDevice {
		err = mount.VerifyDevice(target)
	} else {
		found, err = mount.VerifyFilesystem(ctx, target, m.Root.Stages(plugin), m.Root.Publications(plugin))
	}
	if watch := m.Lease.Find(claim.Handle); watch != nil {
		unstoppable = judge(watch, claim)
	}
	m.mu.Lock()
	if ctx.Err() != nil || !m.ready(id, claim) {
		return found, false
	}
	defer m.announce()
	v, action := m.volumes[claim.Handle], mounts.Action{Step: model.StepVerify, Alloc: id}
	if err != nil {
		why := problem.New(problem.PhantomMount, "the plugin answered OK, but %v", err).
			At(claim.Volume.ID, m.NodeName, string(model.StepVerify))
		v.have.Fail(action, m.situation(v).want.Request, why, time.Now())
		v.nudge()
		m.Log.Warn("a volume is not there", "error", why.Summary())
		return found, false
	}
	v.have.Succeed(action)
	v.unstoppable, v.health.repair = unstoppable, nil
	if claim.Capability.Attachment == model.FileSystem {
		v.filesystem = &found.UUID
	}
	if !m.ready(id, claim) {
		v.written = false
		return found, false
	}
	return found, true
}

// surprises are the ways in which a volume that is there differs from its description.
func surprises(claim model.Claim, found mount.Volume) []string {
	var notices []string
	if want := claim.Capability.FSType; want != "" && want != found.FSType {
		notices = append(notices, fmt.Sprintf("Volume %q is mounted as %s, although its fs_type is %s", claim.Volume.ID, found.FSType, want))
	}
	if found.ReadOnly && !claim.ReadOnly {
		notices = append(notices, fmt.Sprintf("Volume %q is mounted read-only, although the job asks to write", claim.Volume.ID))
	}
	return notices
}

// admit gives a volume that Berth made to its first writer, unless its spec says whose it is (G9).
// It lets go of the lock meanwhile.
func (m *Manager) admit(ctx context.Context, id model.AllocID, claim model.Claim, writer driver.User) (notices []string) {
	v, assigned := m.volumes[claim.Handle], m.assigned[claim.Handle]
	switch {
	case claim.Capability.Attachment != model.FileSystem:
		return nil
	case assigned.Ownership != model.Ownership{}:
		return m.own(ctx, id, claim)
	case v.written || assigned.Guard.Written:
		return nil
	}
	if assigned.Made && writer.UID != 0 {
		m.mu.Unlock()
		err := mount.Give(ctx, m.Root.Target(claim.Handle, id), writer.UID, writer.GID)
		m.mu.Lock()
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			notices = append(notices, fmt.Sprintf("Volume %q could not be given to user %d: %v", claim.Volume.ID, writer.UID, err))
		}
	}
	v.written = true
	m.announce()
	return notices
}
