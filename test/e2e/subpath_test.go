package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

func TestASubPathUnderEveryDriver(t *testing.T) {
	if !enter(t, engines.Tools...) {
		return
	}
	rig.Engines(t, taskDrivers)
	host := sandbox.Dir(t)
	require.NoError(t, os.Chown(host, 1234, 1234))
	a := rig.New(t, "-dev", "-config", rig.File(t, "agent.hcl", fmt.Sprintf("client {\nhost_volume \"host\" { path = %q }\n}", host))).Start()
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	for _, driver := range taskDrivers {
		require.Equal(t, "f g\n", a.Output(rig.Job{
			ID: string(driver), Driver: driver, Volume: "v", InMount: `sub_path = "${NOMAD_JOB_ID}/${NOMAD_ALLOC_INDEX}"`,
			InGroup: rig.NoRetries + "\nvolume \"h\" {\ntype = \"host\"\nsource = \"host\"\n}",
			InTask:  "user = \"1234\"\nvolume_mount {\nvolume = \"h\"\ndestination = \"/host\"\nsub_path = \"${NOMAD_JOB_ID}\"\n}",
			Script:  "touch /data/f /host/g && echo $(ls /data) $(ls /host)",
		}))
		require.FileExists(t, fmt.Sprint(p.Files(strict.VolumeID("v")), "/", driver, "/0/f"))
		require.FileExists(t, fmt.Sprint(host, "/", driver, "/g"))
	}
	p.Clean()
	left, err := mountinfo.GetMounts(mountinfo.PrefixFilter(a.DataDir + "/client/run"))
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestASubPathCannotLeaveItsVolume(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	files, outside := p.Files(strict.VolumeID("v")), sandbox.Dir(t)
	require.NoError(t, os.MkdirAll(files+"/real/dir", 0o755))
	require.NoError(t, os.WriteFile(files+"/real/dir/f", []byte("inside\n"), 0o644))
	for link, to := range map[string]string{"absolute": outside, "up": "..", "real/back": "../real/dir"} {
		require.NoError(t, os.Symlink(to, files+"/"+link))
	}
	require.Equal(t, "inside\n", a.Output(rig.Job{ID: "link", Volume: "v", InMount: `sub_path = "real/back"`, Script: "cat /data/f"}))
	require.Equal(t, "inside\n", a.Output(rig.Job{ID: "file", Volume: "v", InMount: `sub_path = "real/back/f"`, Script: "cat /data"}))

	for i, c := range []struct {
		sub, words string
		readOnly   bool
	}{
		{sub: "absolute/new", words: "leads out of the volume"},
		{sub: "up", words: "leads out of the volume"},
		{sub: "${UP}/new", words: `without ".."`},
		{sub: "${NOMAD_NO_SUCH}", words: "does not have"},
		{sub: "missing", words: "read-only", readOnly: true},
	} {
		id := fmt.Sprint("bad", i)
		a.Submit(rig.Job{ID: id, Type: "batch", Volume: "v", ReadOnly: c.readOnly, InGroup: rig.NoRetries, Script: "true",
			InMount: fmt.Sprintf("sub_path = %q", c.sub), InTask: "env {\nUP = \"..\"\n}"})
		require.Equal(t, "failed", a.Settled(id)[0].ClientStatus)
		require.Contains(t, taskEvents(a, id), c.words)
	}
	require.NoDirExists(t, outside+"/new")
	p.Clean()
}

func TestASubPathOutlivesItsAgentAndAllowsALease(t *testing.T) {
	if !enter(t, "mkfs.ext4", "losetup") {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Filesystems: true})
	a.Create(rig.Volume{ID: "v", More: `failover = "lease"`})
	job := rig.Job{ID: "db", Volume: "v", InMount: `sub_path = "part"`, Script: countRuns + "exec sleep infinity",
		InGroup: "task \"second\" {\ndriver = \"exec\"\nconfig {\ncommand = \"/bin/sleep\"\nargs = [\"infinity\"]\n}\n" +
			"volume_mount {\nvolume = \"data\"\ndestination = \"/data\"\nsub_path = \"other\"\n}\n}"}
	a.Printed(a.Run(job), "run\n")
	a.Kill()
	a.Start()
	a.Berth("job", "stop", "db")
	p.Clean()
}
