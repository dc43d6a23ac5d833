package node

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/node/layout"
)

// subPath is where the sub-path of the task's i-th volume_mount is bound for its driver. A CSI
// volume's lies beside the target, where the lease's watchdog and the unpublish find it.
func (t *taskRunner) subPath(i int) model.HostPath {
	name, volume := model.Digest(t.spec.Name, strconv.Itoa(i)), t.spec.Mounts[i].Volume
	if t.alloc.alloc.Claim(volume) == nil {
		return layout.Join(t.node.config.Dir.SubPaths(t.alloc.alloc.ID, t.spec.Name), name)
	}
	target, _ := t.alloc.source(volume)
	return layout.Join(mount.SubPaths(target), name)
}

// bindSubPaths resolves each sub-path anew. The task holds its volumes.
func (t *taskRunner) bindSubPaths(ctx context.Context) error {
	if err := t.dropSubPaths(); err != nil {
		return err
	}
	for i, m := range t.spec.Mounts {
		if m.SubPath == "" {
			continue
		}
		sub := t.expand(m.SubPath, t.environment())
		source, readOnly := t.alloc.source(m.Volume)
		// Left as it is, a misspelt reference would give every allocation the same directory.
		if unknown := reference.FindString(sub); unknown != "" {
			return fmt.Errorf("sub_path %q of volume %q refers to %s, which the task does not have", m.SubPath, m.Volume, unknown)
		}
		if err := mount.BindSubPath(ctx, source, sub, !readOnly, t.subPath(i)); err != nil {
			return fmt.Errorf("cannot mount sub_path %q of volume %q: %w", sub, m.Volume, err)
		}
	}
	return nil
}

// dropSubPaths may be repeated.
func (t *taskRunner) dropSubPaths() error {
	var errs []error
	for i, m := range t.spec.Mounts {
		if m.SubPath != "" {
			errs = append(errs, mount.DropSubPath(t.subPath(i)))
		}
	}
	return errors.Join(errs...)
}
