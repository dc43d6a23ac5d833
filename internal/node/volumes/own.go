package volumes

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/problem"
)

// own makes the spec's owner and mode hold before a writer starts. It lets go of the lock meanwhile.
func (m *Manager) own(ctx context.Context, id model.AllocID, claim model.Claim) (notices []string) {
	v, assigned, u := m.volumes[claim.Handle], m.assigned[claim.Handle], m.users[id]
	want := assigned.Ownership
	if want.GID != nil && strconv.Itoa(*want.GID) == assigned.Attachment.MountGroup {
		want.GID = nil // It is the plugin's business.
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if watch := m.Lease.Find(claim.Handle); watch != nil {
		defer watch.AfterLapse(cancel)()
	}
	u.owning[claim.Name] = time.Now()
	defer delete(u.owning, claim.Name)
	defer m.Changed()
	defer time.AfterFunc(slowCall, m.Changed).Stop()
	m.mu.Unlock()
	err := mount.Own(ctx, m.Root.Target(claim.Handle, id), want)
	m.mu.Lock()
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		notices = append(notices, fmt.Sprintf("Volume %q could not be given its owner and mode: %v", claim.Volume.ID, err))
	}
	if !v.written {
		v.written = true
		m.announce()
	}
	return notices
}

// owningWait shows a walk that takes long.
func (u *user) owningWait(claim model.Claim) *problem.Problem {
	if since, ok := u.owning[claim.Name]; !ok || time.Since(since) < slowCall {
		return nil
	}
	return problem.New(problem.StepRunning, "its files are being given their owner").
		Fix("That is done once, and takes as long as the volume has files.").At("", "", string(model.StepVerify))
}
