package strict

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/moby/sys/mountinfo"
)

// lingerTime is how long a released loop device is given to go. Whatever looks at
// devices holds one for a moment.
const lingerTime = time.Second

// Leak is something still held. A volume that merely exists is not one.
type Leak struct {
	// What is "attachment", "stage" or "publication" for a step that was tried and has
	// not been undone, "mount", "loop device", or "volume" or "snapshot" if its create was never answered.
	What     string
	VolumeID string
	Where    string // a node ID, a path or a volume's name
}

func (l Leak) String() string { return fmt.Sprintf("%s of %s at %s", l.What, l.VolumeID, l.Where) }

// Leaks lists what is held now. It looks for mounts in the caller's mount namespace,
// and in that of each live node plugin that the caller can see.
func (b *Backend) Leaks() ([]Leak, error) {
	h, err := b.history()
	if err != nil {
		return nil, err
	}
	volumes, err := b.Volumes()
	if err != nil {
		return nil, err
	}
	leaks, err := b.leakedMounts(h)
	if err != nil {
		return nil, err
	}
	l := replay(h)
	snapshots, err := b.leakedSnapshots(l)
	if err != nil {
		return nil, err
	}
	leaks = append(leaks, snapshots...)
	for id, a := range l.accounts {
		for p := range a.steps {
			leaks = append(leaks, Leak{p.level.String(), id, cmp.Or(p.target, p.node)})
		}
	}
	for _, v := range volumes {
		if l.account(v.ID).create != nil {
			leaks = append(leaks, Leak{"volume", v.ID, v.Name})
		}
		for node := range v.Attached {
			leaks = append(leaks, Leak{attachment.String(), v.ID, node})
		}
		inUse := slices.ContainsFunc(leaks, func(leak Leak) bool { return leak.VolumeID == v.ID })
		devices, err := b.settledLoops(v.ID, inUse)
		if err != nil {
			return nil, err
		}
		for _, device := range devices {
			leaks = append(leaks, Leak{"loop device", v.ID, device})
		}
	}
	slices.SortFunc(leaks, func(a, b Leak) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(leaks), nil
}

func (b *Backend) settledLoops(id string, inUse bool) (devices []string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), lingerTime)
	defer cancel()
	err = poll(ctx, func() (bool, error) {
		devices, err = b.loops(id)
		return inUse || len(devices) == 0, err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return devices, nil
	}
	return devices, err
}

// leakedMounts finds the mounts at any path that the plugin was ever sent.
func (b *Backend) leakedMounts(h history) ([]Leak, error) {
	owners := map[string]string{}
	for _, c := range h.calls {
		owners[stagingOf(c.Request)], owners[targetOf(c.Request)] = c.VolumeID, c.VolumeID
		owners[c.Settings.stagedAt(stagingOf(c.Request))] = c.VolumeID
	}
	mounts, err := b.mounts()
	if err != nil {
		return nil, fmt.Errorf("list mounts: %w", err)
	}
	var leaks []Leak
	for _, m := range mounts {
		if id, ok := owners[m.Mountpoint]; ok {
			leaks = append(leaks, Leak{"mount", id, m.Mountpoint})
		}
	}
	return leaks, nil
}

func (b *Backend) mounts() ([]*mountinfo.Info, error) {
	processes, err := b.Processes()
	if err != nil {
		return nil, err
	}
	all, err := mountinfo.GetMounts(nil)
	for _, p := range processes {
		if p.Role == Controller || p.PID <= 0 {
			continue
		}
		// A process that has just ended has no table, and no mounts.
		table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", p.PID))
		more, unread := mountinfo.GetMountsFromReader(bytes.NewReader(table), nil)
		all, err = append(all, more...), errors.Join(err, unread)
	}
	return all, err
}
