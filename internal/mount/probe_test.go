package mount_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/test/sandbox"
)

// stalling is a filesystem that takes each statfs, and answers only once it is released.
type stalling struct {
	fs.Inode
	callers chan uint32
	release chan struct{}
}

func (s *stalling) Statfs(ctx context.Context, _ *fuse.StatfsOut) syscall.Errno {
	caller, _ := fuse.FromContext(ctx)
	s.callers <- caller.Pid
	<-s.release
	return 0
}

func TestAHungFUSEMountHoldsOneThreadOfAnotherProcess(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	dir, root := sandbox.Dir(t), &stalling{callers: make(chan uint32, 16), release: make(chan struct{})}
	server, err := fs.Mount(dir, root, &fs.Options{MountOptions: fuse.MountOptions{DirectMountStrict: true}})
	require.NoError(t, err)
	defer server.Unmount() //nolint:errcheck // The sandbox ends it.
	defer close(root.release)

	var eye mount.Eye
	ctx, giveUp := context.WithCancel(t.Context())
	caller := make(chan uint32, 1)
	go func() { caller <- <-root.callers; giveUp() }()
	for _, ctx := range []context.Context{ctx, t.Context(), t.Context()} {
		host, _ := eye.Look(ctx, model.HostPath(dir), mount.View{})
		require.Equal(t, model.MountHung, host.State)
	}
	thread := <-caller
	require.DirExists(t, fmt.Sprint("/proc/", thread))
	require.NoDirExists(t, fmt.Sprint("/proc/self/task/", thread))
	require.Empty(t, root.callers)
}
