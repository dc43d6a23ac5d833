package strict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// autofsPatience is how long a node waits for its root to be an autofs mount.
	autofsPatience = 10 * time.Second
	// automountInterval is longer than other waits, since this one lasts as long as the process.
	automountInterval = 10 * pollInterval
)

func awaitAutofs(ctx context.Context, root string) error {
	ctx, cancel := context.WithTimeout(ctx, autofsPatience)
	defer cancel()
	err := poll(ctx, func() (bool, error) {
		var info unix.Statfs_t
		return unix.Statfs(root, &info) == nil && info.Type == unix.AUTOFS_SUPER_MAGIC, nil
	})
	if err != nil {
		return fmt.Errorf("%s is not an autofs mount: %w", root, err)
	}
	return nil
}

// AddRepository makes a repository of [CernVMFS] appear as an automount would: as a new
// mount beneath each node's root, which propagates to every publication. It returns once
// all live nodes have mounted it. It is not for use with [Settings.AutofsRoot].
func (b *Backend) AddRepository(ctx context.Context, name string, content fs.FS) error {
	s, err := b.settings()
	if err != nil || s.Personality != cernVMFS || s.AutofsRoot != "" {
		return cmp.Or(err, errors.New("these settings have no automounter"))
	}
	draft := b.path("drafts", name)
	if err := errors.Join(os.CopyFS(draft, content), os.MkdirAll(b.path("repositories"), 0o755)); err != nil {
		return err
	}
	if err := os.Rename(draft, b.path("repositories", name)); err != nil {
		return err
	}
	return poll(ctx, func() (bool, error) {
		live, err := b.Processes()
		behind := func(p Process) bool { return p.Role != Controller && !exists(b.receiptPath(p.ID, name)) }
		return !slices.ContainsFunc(live, behind), err
	})
}

func (b *Backend) receiptPath(id ProcessID, repository string) string {
	return b.path("automounted", string(id), repository)
}

func (p *plugin) automountRoot() string { return p.path("automount", key(p.NodeID)) }

// startAutomounter stands in for autofs. It runs in the plugin, whose mounts reach the
// publications however the state directory was given to it.
func (p *plugin) startAutomounter() error {
	root := p.automountRoot()
	if err := os.MkdirAll(root, 0o755); err != nil {
		return err
	}
	if !isMountPoint(root) {
		if err := unix.Mount("cvmfs", root, "tmpfs", 0, "mode=755"); err != nil {
			return fmt.Errorf("mount the root of the repositories: %w", err)
		}
	}
	if err := errors.Join(unix.Mount("", root, "", unix.MS_SHARED, ""), p.automount()); err != nil {
		return fmt.Errorf("share the repositories: %w", err)
	}
	go func() {
		for pause(p.life, automountInterval) == nil {
			if err := p.automount(); err != nil {
				slog.Error("the automounter has stopped", "error", err)
				return
			}
		}
	}()
	return nil
}

// automount mounts each repository for which this process has left no receipt.
func (p *plugin) automount() error {
	repositories, err := os.ReadDir(p.path("repositories"))
	for _, repository := range repositories {
		name := repository.Name()
		if exists(p.receiptPath(p.ID, name)) {
			continue
		}
		if point := filepath.Join(p.automountRoot(), name); !isMountPoint(point) {
			if err := errors.Join(os.MkdirAll(point, 0o755), bind(p.path("repositories", name), point, true)); err != nil {
				return err
			}
		}
		if err := os.MkdirAll(p.receiptPath(p.ID, name), 0o755); err != nil {
			return err
		}
	}
	return unlessMissing(err)
}
