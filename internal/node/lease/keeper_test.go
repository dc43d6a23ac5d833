package lease

import (
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/test/sandbox"
)

func TestOnlyARevivalRenewsALeaseThatHasRunOut(t *testing.T) {
	dir := t.TempDir()
	k, err := Open(model.HostPath(dir), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	defer k.Close()
	revivals := 0
	k.Notify(func() { revivals++ })
	for _, step := range []struct {
		d            time.Duration
		revive, held bool
	}{{time.Hour, false, false}, {time.Hour, true, true}, {time.Hour, false, true}, {time.Hour, true, true}, {0, false, false}, {time.Hour, false, false}} {
		k.Renew(Now(), step.d, step.revive)
		require.Equal(t, step.held, k.Held(), "%+v", step)
	}
	require.Equal(t, 1, revivals)
	_, err = k.Guard(Scope{})
	require.ErrorIs(t, err, ErrLapsed)
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, files)
}

func TestARevivalBringsNoWatchBack(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t)
	watch, told := r.guard(), make(chan struct{})
	watch.AfterLapse(func() { close(told) })
	// Not even one whose watchdog has had no time to notice.
	r.renew(0, false)
	r.renew(time.Hour, true)
	require.True(t, watch.Lapsed())
	<-told
	_, err := r.keeper.Guard(r.scope)
	require.ErrorIs(t, err, ErrLapsed)
	require.NoError(t, watch.End(r.ctx))
	require.True(t, watch.Lapsed())
	require.False(t, r.guard().Lapsed())
}

func TestOneWatchdogLastsAsLongAsTheWatches(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t)
	require.Empty(t, watchdogs())
	r.guard()
	r.scope.Handle.External = "second"
	r.guard()
	first := watchdogs()
	require.Len(t, first, 1)
	session, err := unix.Getsid(first[0])
	require.NoError(t, err)
	require.Equal(t, first[0], session)

	r.renew(model.LeaveGrace, false)
	r.keeper.Close()
	r.open()
	latest := Now().Add(model.LeaseTime)
	require.Len(t, r.keeper.all(), 2)
	for _, watch := range r.keeper.all() {
		deadline, live := watch.slot.deadline()
		require.True(t, live)
		require.LessOrEqual(t, deadline, latest)
	}
	r.renew(time.Hour, false)
	r.guard()
	require.Equal(t, first, watchdogs())

	require.NoError(t, unix.Kill(first[0], unix.SIGKILL))
	r.eventually("no watchdog takes over", func() bool { now := watchdogs(); return len(now) == 1 && !slices.Equal(now, first) })
	for _, watch := range r.keeper.all() {
		require.Len(t, watchdogs(), 1)
		require.NoError(t, watch.End(r.ctx))
	}
	r.eventually("the watchdog stays", func() bool { return len(watchdogs()) == 0 })
	left, err := mount.Beneath(model.HostPath(r.dir))
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestTheLeaseNeedsNoRoomOnTheDisk(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t)
	require.NoError(t, unix.Mount("tmpfs", r.dir, "tmpfs", 0, "size=64k,nr_inodes=3"))
	r.open()
	require.ErrorIs(t, os.WriteFile(r.dir+"/ballast", make([]byte, 1<<20), 0o600), unix.ENOSPC)
	r.renew(time.Hour, true)
	watch := r.guard()
	r.renew(0, false)
	require.NoError(t, watch.Swept(r.ctx))
	require.NoError(t, watch.End(r.ctx))
}
