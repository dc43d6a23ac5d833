// Package mount asks the kernel what is mounted. A plugin's answer proves nothing;
// what this package sees does.
package mount

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/berth-project/berth/internal/model"
)

// touchTimeout bounds any access to a volume, which hangs when its server does.
const touchTimeout = 10 * time.Second

// table is the mounts of one namespace. Reading it touches none of them.
type table []*mountinfo.Info

// read returns the table of a process: "self", or a PID.
func read(process string) (table, error) {
	file, err := os.Open(filepath.Join("/proc", process, "mountinfo"))
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	defer file.Close()
	mounts, err := mountinfo.GetMountsFromReader(file, nil)
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	return mounts, nil
}

// holding returns the mount that a lookup of the path ends in. It descends as the
// kernel does, so a mount that a later one hides is not found.
func (t table) holding(path string) *mountinfo.Info {
	ids := make(map[int]bool, len(t))
	for _, m := range t {
		ids[m.ID] = true
	}
	var current *mountinfo.Info
	for {
		var next *mountinfo.Info
		for _, m := range t {
			child := current == nil && (!ids[m.Parent] || m.Parent == m.ID) || current != nil && m != current && m.Parent == current.ID
			if child && inside(path, m.Mountpoint) && (next == nil || len(m.Mountpoint) <= len(next.Mountpoint)) {
				next = m
			}
		}
		if next == nil {
			return current
		}
		current = next
	}
}

// at returns the visible mount whose mount point is the path, or nil.
func (t table) at(path string) *mountinfo.Info {
	if m := t.holding(path); m != nil && m.Mountpoint == path {
		return m
	}
	return nil
}

// origin is where the path lies within the filesystem of the mount that holds it.
func origin(m *mountinfo.Info, path string) string {
	return filepath.Join(m.Root, strings.TrimPrefix(path, m.Mountpoint))
}

func sameDevice(a, b *mountinfo.Info) bool { return a.Major == b.Major && a.Minor == b.Minor }

// inside reports whether path is dir or lies beneath it.
func inside(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// Beneath returns a mount point at or beneath the path, or "" if there is none.
func Beneath(path model.HostPath) (model.HostPath, error) {
	mounts, err := read("self")
	if err != nil {
		return "", err
	}
	for _, m := range mounts {
		if within(m, path) {
			return model.HostPath(m.Mountpoint), nil
		}
	}
	return "", nil
}

// touch runs an access to a volume on a deadline. One that hangs cannot be stopped,
// so its goroutine is left to end when the kernel lets it.
func touch[T any](ctx context.Context, access func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := access()
		done <- result{value, err}
	}()
	var none T
	select {
	case r := <-done:
		return r.value, r.err
	case <-time.After(touchTimeout):
		return none, fmt.Errorf("it does not answer within %s", touchTimeout)
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
