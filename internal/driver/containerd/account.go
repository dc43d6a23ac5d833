package containerd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"

	"github.com/containerd/containerd/v2/client"

	"github.com/berth-project/berth/internal/driver/account"
)

// accountKey names a user of a file system that never changes.
type accountKey struct{ snapshot, user string }

// account resolves a user in the image's own /etc/passwd and /etc/group.
func (s *images) account(ctx context.Context, conn *client.Client, image image, user string) (account.Account, error) {
	key := accountKey{snapshot: image.snapshot, user: user}
	s.mu.Lock()
	found, known := s.accounts[key]
	s.mu.Unlock()
	if known {
		return found, nil
	}
	passwd, group, err := readAccountFiles(ctx, conn, image)
	if err != nil {
		return found, fmt.Errorf("read the users of image %s: %w", image.name, err)
	}
	if found, err = account.LookupInImage(user, passwd, group); err != nil {
		return found, fmt.Errorf("%w; give the task a `user` that %s lists, or a number", err, image.name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.accounts[key] = found
	return found, nil
}

// readAccountFiles takes a missing file as empty. The view serves only to learn where
// the layers are. Nothing refers to it, so the engine collects one that a crash leaves.
func readAccountFiles(ctx context.Context, conn *client.Client, image image) (passwd, group []byte, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), workTimeout)
	defer cancel()
	snapshots, view := conn.SnapshotService(snapshotter), "berth-view-"+rand.Text()
	mounts, err := snapshots.View(ctx, view, image.snapshot)
	if err != nil {
		return nil, nil, err
	}
	_ = snapshots.Remove(ctx, view)
	root, err := layersOf(mounts)
	if err != nil {
		return nil, nil, err
	}
	if passwd, err = root.readFile("/etc/passwd"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	if group, err = root.readFile("/etc/group"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	return passwd, group, nil
}
