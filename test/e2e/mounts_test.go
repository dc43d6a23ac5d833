package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

// target is where the one published volume is on the host.
func target(t *testing.T, a *rig.Agent) string {
	for _, m := range a.Mounts() {
		if strings.HasSuffix(m.Mountpoint, "/mount") {
			return m.Mountpoint
		}
	}
	require.FailNow(t, "nothing is published")
	return ""
}

func TestPropagation(t *testing.T) {
	for mode, want := range map[model.Propagation]struct{ in, out bool }{
		model.Private: {false, false}, model.HostToTask: {true, false}, model.Bidirectional: {true, true},
	} {
		t.Run(string(mode), func(t *testing.T) {
			if !enter(t) {
				return
			}
			a := rig.Start(t)
			a.Plugin(strict.Settings{})
			a.Create(rig.Volume{ID: "v"})
			alloc := a.Run(rig.Job{ID: "db", Volume: "v", InConfig: "privileged = true", InMount: fmt.Sprintf("propagation_mode = %q", mode),
				Script: `cd /data; mkdir in out; mkfifo go; mount -t tmpfs none out; touch out/mark; echo up
cat go; test -e in/mark && echo saw=true || echo saw=false; echo end; exec sleep infinity`})
			a.Printed(alloc, "up\n")

			dir := target(t, a)
			require.NoError(t, unix.Mount("none", dir+"/in", "tmpfs", 0, ""))
			require.NoError(t, os.WriteFile(dir+"/in/mark", nil, 0o600))
			require.NoError(t, os.WriteFile(dir+"/go", nil, 0))
			require.Contains(t, a.Printed(alloc, "end\n"), fmt.Sprint("saw=", want.in))
			_, err := os.Stat(dir + "/out/mark")
			require.Equal(t, want.out, err == nil)
		})
	}
}

func TestANewVolumeGoesToItsFirstWriter(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	owner := func(external string) uint32 {
		info, err := os.Stat(p.Files(external))
		require.NoError(t, err)
		return info.Sys().(*syscall.Stat_t).Uid
	}
	use := func(volume, user string, readOnly bool) {
		a.Output(rig.Job{ID: fmt.Sprint(volume, user, readOnly), Volume: volume, ReadOnly: readOnly, InTask: fmt.Sprintf("user = %q", user), Script: "true"})
	}
	for _, id := range []string{"new", "filled", "roots"} {
		a.Create(rig.Volume{ID: id})
	}
	require.NoError(t, os.WriteFile(filepath.Join(p.Files(strict.VolumeID("filled")), "f"), nil, 0o600))
	require.NoError(t, p.Seed(strict.Volume{ID: "registered"}))
	a.Register(rig.Volume{ID: "registered"})

	use("new", "1111", true)
	require.Zero(t, owner(strict.VolumeID("new")), "a reader is no first writer")
	use("new", "1234", false)
	use("new", "4321", false)
	require.EqualValues(t, 1234, owner(strict.VolumeID("new")))

	use("roots", "root", false)
	for volume, external := range map[string]string{"filled": strict.VolumeID("filled"), "roots": strict.VolumeID("roots"), "registered": "registered"} {
		use(volume, "1234", false)
		require.Zero(t, owner(external), volume)
	}
}

func TestAReadOnlyMountOfAWritableVolume(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	require.Equal(t, "refused\nf\n", a.Output(rig.Job{ID: "db", Volume: "v", InMount: "read_only = true",
		InTask: "volume_mount {\nvolume = \"data\"\ndestination = \"/var/lib/${NOMAD_JOB_ID}\"\n}",
		Script: "touch /data/g || echo refused; touch /var/lib/db/f; ls /data"}))
}

func TestCleanUpNeverCrossesAMount(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	dirs := map[string]string{}
	for _, job := range []string{"mounted", "plain"} {
		dirs[job] = filepath.Join(a.DataDir, "client/alloc", a.Run(rig.Job{ID: job}).ID)
	}
	precious := filepath.Join(dirs["mounted"], "main/local")
	require.NoError(t, unix.Mount("none", precious, "tmpfs", 0, ""))
	require.NoError(t, os.WriteFile(precious+"/f", nil, 0o600))

	a.Berth("job", "stop", "-purge", "mounted")
	a.Berth("job", "stop", "-purge", "plain")
	require.Eventually(t, func() bool {
		_, err := os.Stat(dirs["plain"])
		return os.IsNotExist(err) && strings.Contains(a.Log(), "something is mounted at "+precious)
	}, rig.Patience, tick)
	require.FileExists(t, precious+"/f")
}
