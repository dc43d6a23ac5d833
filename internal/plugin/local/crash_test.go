package local_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/test/sandbox"
)

func TestEveryCallRepeatsAfterAKill(t *testing.T) {
	for name, c := range map[string]*csi.VolumeCapability{"mount": asMount(""), "block": asBlock()} {
		t.Run(name, func(t *testing.T) {
			if !sandbox.Enter(t, "mkfs.ext4", "losetup") {
				return
			}
			v := newRig(t).create(c, 8*mib)
			v.up()
			v.restart()
			require.Equal(t, v.id, v.create(c, 8*mib).id)
			v.up()
			require.Len(t, v.loops(), 1)
			require.NotNil(t, mountAt(t, v.path("target")))
			requireRefusal(t, v.delete(), codes.FailedPrecondition, "in use")

			for range 2 {
				v.restart()
				v.down()
			}
			for range 2 {
				require.NoError(t, v.delete())
			}
			require.NoFileExists(t, v.image())
		})
	}
}

func TestKillDuringMkfs(t *testing.T) {
	if !sandbox.Enter(t, "mkfs.ext4", "losetup") {
		return
	}
	// This mkfs writes the magic number, reports that it has, and hangs.
	bin := sandbox.Dir(t)
	mkfs, started := filepath.Join(bin, "mkfs.ext4"), filepath.Join(bin, "started")
	require.NoError(t, unix.Mkfifo(started, 0o600))
	script := "#!/bin/sh\nprintf '\\123\\357' | dd of=$4 bs=1 seek=1080 conv=notrunc\n: >" + started + "\nexec sleep 600\n"
	require.NoError(t, os.WriteFile(mkfs, []byte(script), 0o755))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))

	v := newRig(t).create(asMount(""), 8*mib)
	staged := make(chan error)
	go func() { staged <- v.stage() }()
	_, err := os.ReadFile(started)
	require.NoError(t, err)
	requireAt(t, v.path("data/scratch", v.id), "\x53\xef", 1080)
	requireRefusal(t, v.delete(), codes.Aborted, "under way")
	v.kill()
	require.Error(t, <-staged)

	require.NoError(t, os.Remove(mkfs))
	v.start()
	require.NoFileExists(t, v.path("data/scratch", v.id))
	v.up()
	require.DirExists(t, v.path("target/lost+found"))
	v.down()
}
