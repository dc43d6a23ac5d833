package local_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/test/sandbox"
)

// named makes a volume that has its own staging directory, beside others.
func (r *rig) named(name string, c *csi.VolumeCapability, size int64, source *csi.VolumeContentSource) (volume, error) {
	req := createRequest(c, size, 0)
	req.Name, req.VolumeContentSource = name, source
	reply, err := r.CreateVolume(r.t.Context(), req)
	require.NoError(r.t, os.MkdirAll(r.path(name), 0o755))
	return volume{r, reply.GetVolume().GetVolumeId(), c, name}, err
}

// staged makes a volume, and stages it at its name.
func (r *rig) staged(name string, c *csi.VolumeCapability, size int64, source *csi.VolumeContentSource) volume {
	r.t.Helper()
	v, err := r.named(name, c, size, source)
	require.NoError(r.t, err)
	require.NoError(r.t, v.stage())
	return v
}

func fromSnapshot(id string) *csi.VolumeContentSource {
	return &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: id}}}
}

func fromVolume(v volume) *csi.VolumeContentSource {
	return &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: v.id}}}
}

func (v volume) snapshot() (string, error) {
	reply, err := v.CreateSnapshot(v.t.Context(), &csi.CreateSnapshotRequest{Name: "cut", SourceVolumeId: v.id})
	return reply.GetSnapshot().GetSnapshotId(), err
}

func (v volume) write(content string) {
	v.t.Helper()
	require.NoError(v.t, os.WriteFile(v.path(v.staging, "file"), []byte(content), 0o644))
}

func (r *rig) requireEmpty(dir string) {
	r.t.Helper()
	left, err := os.ReadDir(r.path("data", dir))
	require.NoError(r.t, err)
	require.Empty(r.t, left, dir)
}

// rigOn keeps the volumes on a file system of their own.
func rigOn(t *testing.T, fsType string, size int64) *rig {
	dir := sandbox.Dir(t)
	disk := filepath.Join(dir, "disk")
	require.NoError(t, os.WriteFile(disk, nil, 0o600))
	require.NoError(t, os.Truncate(disk, size))
	for _, command := range [][]string{{"mkfs." + fsType, "-q", disk}, {"mount", "-o", "loop", disk, dir}} {
		out, err := exec.Command(command[0], command[1:]...).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	return newRigIn(t, dir)
}

func TestCopiesMountBesideTheirSourceAndFillALargerSize(t *testing.T) {
	for fsType, size := range map[string]int64{"ext4": 16 * mib, "xfs": 300 * mib, "btrfs": 128 * mib} {
		t.Run(fsType, func(t *testing.T) {
			sandbox.Parallel(t)
			if !sandbox.Enter(t, "mkfs."+fsType, "losetup") {
				return
			}
			r := newRig(t)
			v := r.staged("source", asMount(fsType), size, nil)
			v.write("first") // and not synced
			id, err := v.snapshot()
			require.NoError(t, err)
			v.write("later")

			clone := r.staged("clone", asMount(""), 0, fromVolume(v))
			requireAt(t, r.path("clone/file"), "later", 0)
			clone.write("other")
			requireAt(t, r.path("source/file"), "later", 0)
			require.NoError(t, v.unstage())
			require.NoError(t, v.stage())
			require.NoError(t, v.unstage())
			require.NoError(t, v.delete())

			r.restart()
			restored := r.staged("restored", asMount(fsType), 3*size, fromSnapshot(id))
			requireAt(t, r.path("restored/file"), "first", 0)
			require.Greater(t, restored.total("restored"), 2*size)

			_, err = r.named("restored", asMount(fsType), 3*size, nil)
			requireRefusal(t, err, codes.AlreadyExists, "another source")
			_, err = r.named("misfit", asMount(map[bool]string{true: "xfs", false: "ext4"}[fsType == "ext4"]), 0, fromSnapshot(id))
			requireRefusal(t, err, codes.InvalidArgument, "holds "+fsType)
			small := createRequest(asMount(""), 0, size/2)
			small.VolumeContentSource = fromSnapshot(id)
			_, err = r.CreateVolume(t.Context(), small)
			requireRefusal(t, err, codes.OutOfRange, "cannot be smaller")
			require.NoError(t, clone.unstage())
			require.NoError(t, restored.unstage())
			r.requireNoLoops()
		})
	}
}

func TestAFullDiskRefusesACopyButNotAReflink(t *testing.T) {
	for fsType, sizes := range map[string]struct{ disk, data int64 }{"ext4": {32 * mib, 16 * mib}, "xfs": {300 * mib, 16 * mib}} {
		t.Run(fsType, func(t *testing.T) {
			sandbox.Parallel(t)
			if !sandbox.Enter(t, "mkfs.ext4", "mkfs."+fsType, "losetup") {
				return
			}
			r := rigOn(t, fsType, sizes.disk)
			v, content := r.staged("source", asMount(""), 24*mib, nil), strings.Repeat("x", int(sizes.data))
			v.write(content)
			capacity, err := r.GetCapacity(t.Context(), &csi.GetCapacityRequest{})
			require.NoError(t, err)
			filler, err := os.Create(r.path("filler"))
			require.NoError(t, err)
			require.NoError(t, unix.Fallocate(int(filler.Fd()), 0, 0, max(1, capacity.GetAvailableCapacity()-sizes.data*3/2)))
			require.NoError(t, filler.Close())

			_, snapshot := v.snapshot()
			_, clone := r.named("clone", asMount(""), 0, fromVolume(v))
			if fsType == "xfs" {
				require.NoError(t, snapshot)
				require.NoError(t, clone)
			} else {
				requireRefusal(t, snapshot, codes.ResourceExhausted, "make room")
				requireRefusal(t, clone, codes.ResourceExhausted, "make room")
				r.requireEmpty("snapshots")
				made, err := os.ReadDir(r.path("data/volumes"))
				require.NoError(t, err)
				require.Len(t, made, 1)
			}
			r.requireEmpty("scratch")
			require.False(t, v.frozen())
			require.NoError(t, v.unstage())
			require.NoError(t, v.stage())
			kept, err := os.ReadFile(r.path("source/file"))
			require.NoError(t, err)
			require.True(t, bytes.Equal([]byte(content), kept))
			require.NoError(t, v.unstage())
		})
	}
}

// frozen asks by freezing, which fails for a file system that is.
func (v volume) frozen() bool {
	require.NotNil(v.t, mountAt(v.t, v.path(v.staging)))
	if exec.Command("fsfreeze", "-f", v.path(v.staging)).Run() != nil {
		return true
	}
	require.NoError(v.t, exec.Command("fsfreeze", "-u", v.path(v.staging)).Run())
	return false
}

// stallGroup starts a group snapshot, and returns once its cut is waiting to open the
// image of one more member, on which it holds a lease until release.
func (r *rig) stallGroup(members ...volume) (req *csi.CreateVolumeGroupSnapshotRequest, result <-chan error, release func()) {
	idle, err := r.named("idle", asBlock(), mib, nil)
	require.NoError(r.t, err)
	lease, err := os.Open(idle.image())
	require.NoError(r.t, err)
	_, err = unix.FcntlInt(lease.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	require.NoError(r.t, err)
	req = &csi.CreateVolumeGroupSnapshotRequest{Name: "all", SourceVolumeIds: []string{idle.id}}
	for _, v := range members {
		req.SourceVolumeIds = append(req.SourceVolumeIds, v.id)
	}
	done, client := make(chan error, 1), r.GroupControllerClient
	go func() {
		_, err := client.CreateVolumeGroupSnapshot(r.t.Context(), req)
		done <- err
	}()
	require.Eventually(r.t, func() bool {
		kind, err := unix.FcntlInt(lease.Fd(), unix.F_GETLEASE, 0)
		return err == nil && kind != unix.F_WRLCK
	}, time.Minute, time.Millisecond)
	return req, done, func() { require.NoError(r.t, lease.Close()) }
}

// guardOf finds the one guard among the sandbox's processes.
func guardOf(t *testing.T) int {
	commands, err := filepath.Glob("/proc/[0-9]*/cmdline")
	require.NoError(t, err)
	for _, path := range commands {
		if command, _ := os.ReadFile(path); bytes.HasPrefix(command, []byte("berth-thaw\x00")) {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			require.NoError(t, err)
			return pid
		}
	}
	require.FailNow(t, "there is no guard")
	return 0
}

func TestAGroupIsFrozenTogetherAndThawedAfterAKill(t *testing.T) {
	for _, by := range []string{"the guard", "the guard in a container", "the next start"} {
		t.Run(by, func(t *testing.T) {
			sandbox.Parallel(t)
			if !sandbox.Enter(t, "mkfs.ext4", "losetup", "fsfreeze") {
				return
			}
			r := newRig(t)
			if by == "the guard in a container" {
				r.namespaces = unix.CLONE_NEWPID
				r.restart()
			}
			a, z := r.staged("a", asMount(""), 8*mib, nil), r.staged("z", asMount(""), 8*mib, nil)
			a.write("of a")
			z.write("of z")
			req, result, release := r.stallGroup(a, z)
			require.True(t, a.frozen() && z.frozen())
			require.Positive(t, a.total("a"), "stats do not wait for the cut")

			if by != "the next start" {
				// Nobody learns of the plugin's end, and so kills the guard, before the thaw.
				r.kill()
				require.False(t, a.frozen() || z.frozen())
			} else {
				require.NoError(t, unix.Kill(guardOf(t), unix.SIGKILL))
				r.kill()
				require.True(t, a.frozen() && z.frozen())
			}
			require.Error(t, <-result)
			release()
			r.start()
			require.False(t, a.frozen() || z.frozen())
			for _, dir := range []string{"snapshots", "scratch", "frozen"} {
				r.requireEmpty(dir)
			}

			reply, err := r.CreateVolumeGroupSnapshot(t.Context(), req)
			require.NoError(t, err)
			undo := &csi.DeleteVolumeGroupSnapshotRequest{GroupSnapshotId: reply.GetGroupSnapshot().GetGroupSnapshotId()}
			for _, s := range reply.GetGroupSnapshot().GetSnapshots() {
				_, err = r.DeleteSnapshot(t.Context(), &csi.DeleteSnapshotRequest{SnapshotId: s.GetSnapshotId()})
				requireRefusal(t, err, codes.InvalidArgument, "delete the group")
				_, err = r.DeleteVolumeGroupSnapshot(t.Context(), undo)
				requireRefusal(t, err, codes.InvalidArgument, "3 members")
				undo.SnapshotIds = append(undo.SnapshotIds, s.GetSnapshotId())
				if s.GetSourceVolumeId() == z.id {
					r.staged("copy", asMount(""), 0, fromSnapshot(s.GetSnapshotId()))
				}
			}
			_, err = r.DeleteVolumeGroupSnapshot(t.Context(), undo)
			require.NoError(t, err)
			r.requireEmpty("snapshots")
			requireAt(t, r.path("copy/file"), "of z", 0)
		})
	}
}

func TestABlockDeviceIsCopiedOnlyIfNothingWritesMeanwhile(t *testing.T) {
	sandbox.Parallel(t)
	if !sandbox.Enter(t, "losetup") {
		return
	}
	v := newRig(t).create(asBlock(), mib)
	v.up()
	device, err := os.OpenFile(v.path("target"), os.O_WRONLY, 0)
	require.NoError(t, err)
	_, result, release := v.stallGroup(v)
	_, err = device.WriteString("torn")
	require.NoError(t, err)
	require.NoError(t, device.Sync())
	release()
	requireRefusal(t, <-result, codes.FailedPrecondition, "written during the copy")
	v.requireEmpty("snapshots")

	_, err = device.WriteAt([]byte("cached"), 0)
	require.NoError(t, err)
	clone, err := v.named("clone", asBlock(), 0, fromVolume(v))
	require.NoError(t, err)
	requireAt(t, clone.image(), "cached", 0)
	require.NoError(t, device.Close())
	v.down()
}

func TestAMountThatThePluginCannotSeeIsFrozenToo(t *testing.T) {
	sandbox.Parallel(t)
	if !sandbox.Enter(t, "mkfs.ext4", "losetup") {
		return
	}
	r := newRig(t)
	v := r.staged("source", asMount(""), 8*mib, nil)
	file, err := os.Create(r.path("source/file"))
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, unix.Unmount(r.path("source"), unix.MNT_DETACH))
	_, err = file.WriteString("cached")
	require.NoError(t, err)
	r.staged("clone", asMount(""), 0, fromVolume(v))
	requireAt(t, r.path("clone/file"), "cached", 0)
}
