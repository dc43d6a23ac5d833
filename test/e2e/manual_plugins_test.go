package e2e

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

// TestTheManualShowsWhatAFailingPluginLooksLike has the samples and recipes that the plugin "local" cannot serve.
func TestTheManualShowsWhatAFailingPluginLooksLike(t *testing.T) {
	if !enter(t) {
		return
	}
	r, a := newReader(t), rig.Start(t)
	p := a.Plugin(strict.Settings{Modify: true, Secrets: map[string]string{"userID": "admin", "userKey": "AQBx"}})
	r.Save("ceph.key", "AQBx")
	r.Follow("docs/secrets.md#keep-a-volumes-secrets-in-a-variable sh")
	volume := rig.Volume{ID: "data", More: "capacity_min = \"10GiB\"\n" + r.Quote("docs/secrets.md#keep-a-volumes-secrets-in-a-variable hcl")}
	a.Create(volume)

	fault := strict.DeadBackEnd()
	fault.RPC = strict.Stage
	outage := p.Fault(fault)
	a.Submit(rig.Job{ID: "db", Volume: "data"})
	a.Waiting("db", problem.PluginFailed)
	r.Compare("docs/troubleshooting.md#troubleshooting console", "vol-7f3a", strict.VolumeID("data"), "array", "strict", " plugin\n", " main\n")
	r.Compare("docs/monitoring.md#trace-a-volume console", "vol-7f3a", strict.VolumeID("data"))
	require.NoError(t, outage.Clear())
	a.Running("db")

	volume.More += r.Quote("docs/volumes.md#modify hcl")
	a.Create(volume)
	require.Contains(t, fmt.Sprint(p.Made(strict.Modify)[0].Request), "6000")
	a.Berth("job", "stop", "db")

	p.Fault(strict.DeadBackEnd())
	require.NoError(t, p.Configure(strict.Settings{}))
	r.Compare("docs/checking.md#check-a-plugin console", "array.csi.example.com", "…", "array", "strict")
}

func TestTheManualChecksAPluginWithoutACluster(t *testing.T) {
	if !enter(t) {
		return
	}
	r, dir := newReader(t), sandbox.Dir(t)
	require.NoError(t, strict.Open(dir).Configure(strict.Settings{}))
	r.Type("mkdir /run/csi; mount -t tmpfs tmpfs /srv; mkdir /srv/csi")
	for _, role := range []string{"node", "controller"} {
		socket := "/run/csi/" + role + ".sock"
		require.NoError(t, exec.CommandContext(t.Context(), rig.Binary("strict"), "-dir", dir, "-role", role, "-node-id", "one", "-endpoint", "unix://"+socket).Start())
		r.Until("there", "test -S "+socket+" && echo there")
	}
	require.Contains(t, r.in("examples").Follow("docs/checking.md#without-a-cluster sh"), "The plugin passed")
	require.NoError(t, strict.Open(dir).Verify())
	require.Empty(t, r.Type("ls -A /srv/csi"))
}

// TestTheManualMovesAVolumeFromNomad has the nomad CLI talk to a second agent of Berth's, in the place of Nomad's own.
func TestTheManualMovesAVolumeFromNomad(t *testing.T) {
	if !enter(t, "nomad", "jq", "mkfs.ext4") {
		return
	}
	t.Setenv("CHECKPOINT_DISABLE", "1")
	r, former := newReader(t), rig.Start(t)
	r.Type(fmt.Sprintf(`cp examples/notes.nomad.hcl .
		sed 's|/usr/local/bin/berth|%s|; s|"${node.unique.id}"|"one", "-dir", "%s"|' examples/plugins/local.nomad.hcl >plugin.nomad.hcl
		berth job run plugin.nomad.hcl
		berth volume create examples/data.volume.hcl
		berth job run -var note=before notes.nomad.hcl`, rig.Binary("berth"), sandbox.Dir(t)))
	r.Until("before", "berth alloc logs -job notes")
	config := rig.File(t, "agent.hcl", rig.Permissive+r.Quote("docs/from-nomad.md#before-the-move hcl"))
	a := rig.New(t, "-config", config).At("http://127.0.0.1:5646").Start()

	r.Follow("docs/from-nomad.md#before-the-move sh")
	r.Follow("docs/from-nomad.md#1-write-the-volumes-spec sh")
	r.Follow("docs/from-nomad.md#2-let-go-of-it-in-nomad sh")
	former.NothingMounted()
	r.Follow("docs/from-nomad.md#3-move-the-plugin sh")
	r.Follow("docs/from-nomad.md#4-register-the-volume-and-run-the-job sh")
	r.Until("before\nhello\n", "berth alloc logs -job notes")
	a.Berth("job", "stop", "notes")
	require.Contains(t, a.Refused("", "volume", "delete", "data"), "protected")
}
