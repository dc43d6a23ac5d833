package e2e

import (
	"os"
	"path/filepath"
	"regexp"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

func (n nomadCLI) volumeFile(v rig.Volume) string {
	v.More += "\nname = \"" + regexp.MustCompile(`\W`).ReplaceAllString(v.ID, "") + `"`
	return rig.File(n.T, "volume.hcl", v.String())
}

// volumes runs two plugins: local lists its volumes, and strict does not.
func (n nomadCLI) volumes() {
	t := n.T
	n.says("No CSI plugins", "plugin", "status")
	p := n.Plugin(strict.Settings{Snapshots: true, Expand: strict.ExpandOnline})
	n.says("", "job", "run", "-detach", "-var", "berth="+rig.Binary("berth"), "../../internal/daemon/local.nomad.hcl")
	n.says("Created external volume", "volume", "create", n.volumeFile(rig.Volume{ID: "disk[0]", Plugin: "local", More: `capacity_min = "16MiB"`}))
	n.says(`local +local.csi\S* +1/1 +1/1.*strict +\S+ +1/1 +1/1`, "plugin", "status")
	n.says(`Controllers Healthy += 1.*Nodes Healthy += 1.*Allocations.*running`, "plugin", "status", "str")
	n.says(`Controller Capabilities.*LIST_VOLUMES.*Node Capabilities.*STAGE_UNSTAGE_VOLUME.*Accessible Topologies.*local.csi.berth/node`,
		"plugin", "status", "-verbose", "local")

	const options = "mount_options {\nmount_flags = [\"noatime\"]\n}\n"
	external := strict.VolumeID("data")
	n.says("Created external volume "+external+" with ID data", "volume", "create", n.volumeFile(rig.Volume{ID: "data", More: options + `capacity_min = "1MiB"`}))
	n.says("", "volume", "create", n.volumeFile(rig.Volume{ID: "data", More: options + `capacity_min = "2MiB"`}))
	require.EqualValues(t, 2<<20, n.Volume("data").Capacity)
	n.says("", "volume", "register", n.volumeFile(rig.Volume{ID: "alias", More: `external_id = "` + external + `"`}))
	require.Equal(t, external, n.Volume("alias").ExternalID)

	alloc := n.Run(rig.Job{ID: "db", Volume: "data", InGroup: noDeployment, Script: "echo run >> /data/f; cat /data/f; exec sleep 1000"})
	n.Printed(alloc, "run\n")
	n.says("Job restarted successfully", "job", "restart", "-yes", "-on-error=fail", "-reschedule", "db")
	alloc = n.Running("db")
	n.Printed(alloc, "run\nrun\n")
	rig.Until(n.Agent, "/v1/volume/csi/data", func(v api.CSIVolume) bool { return len(v.WriteAllocs) == 1 })
	n.says(`alias .*data .*strict +true +single-node-writer.*disk\[0\]`, "volume", "status")
	n.says(`data .*External ID.*`+n.Volume("disk[0]").ExternalID, "volume", "status", "-verbose")
	n.says(`External ID += `+external+`.*Schedulable += true.*Allocations.*`+alloc.ID[:8], "volume", "status", "dat")
	require.NotContains(t, n.says(`REDACTED.*`+alloc.ID, "volume", "status", "-verbose", "data"), "noatime")
	n.says(`"Capacity": 16777216`, "volume", "status", "-type=csi", "-json", "disk[0]")
	n.says(`Topolog.*local.csi.berth/node`, "status", "disk")
	n.says(`Provider += local.csi.berth`, "status", "local")
	n.says(`CSI Volumes:.*data +strict +\S+ +true +false`, "alloc", "status", "-verbose", alloc.ID)
	n.says(`CSI Volumes.*data +(default +)?strict +true`, "node", "status", "-verbose", alloc.NodeID)
	n.exits(1, "in use", "volume", "delete", "data")
	n.exits(1, "in use", "volume", "deregister", "data")
	n.exits(1, alloc.ID[:8], "volume", "detach", "data", alloc.NodeID[:8])

	n.snapshots(p)
	n.detach(p, alloc)
	n.says("", "volume", "deregister", "alias")
	require.FileExists(t, filepath.Join(p.Files(external), "f"))
	n.says("", "volume", "delete", "data")
	require.NoDirExists(t, p.Files(external))
	n.says("", "volume", "delete", "disk[0]")
	require.Empty(t, rig.Get[nomadcompat.ExternalVolumesView](n.Agent, "/v1/volumes/external?plugin_id=local").Volumes)
	require.Empty(t, rig.Get[[]api.CSIVolumeListStub](n.Agent, "/v1/volumes"))
	n.NothingMounted()
}

func (n nomadCLI) snapshots(p *rig.Plugin) {
	t := n.T
	created := n.says("Snapshot ID.*true", "volume", "snapshot", "create", "-verbose", "data", "nightly")
	id := n.Volume("data").Snapshots[0].ID
	require.Contains(t, created, id)
	n.says(regexp.QuoteMeta(id)+`.*2.0 MiB.*true`, "volume", "snapshot", "list", "-verbose", "-plugin", "strict")
	n.says("", "volume", "create", n.volumeFile(rig.Volume{ID: "restored", More: `snapshot_id = "` + id + `"`}))
	content, err := os.ReadFile(filepath.Join(p.Files(strict.VolumeID("restored")), "f"))
	require.NoError(t, err)
	require.Equal(t, "run\nrun\n", string(content))
	n.says("", "volume", "delete", "-secret", "key=value", "restored")
	n.says("", "volume", "snapshot", "delete", "strict", id)
	require.Empty(t, atPlugin(t, p))
}

// detach frees a volume whose plugin refuses to.
func (n nomadCLI) detach(p *rig.Plugin, user rig.Alloc) {
	p.Fault(strict.Fault{RPC: strict.Detach, When: strict.After, Code: codes.NotFound})
	n.says("", "job", "stop", "-detach", user.JobID)
	rig.Until(n.Agent, "/v1/volume/csi/data", func(v nomadcompat.VolumeView) bool {
		return v.Attachments[0].Phase == model.Detaching && len(p.Made(strict.Detach)) > 0
	})
	n.says("", "volume", "detach", "data", user.NodeID[:8])
	require.Empty(n.T, n.Volume("data").Attachments)
	n.Settled(user.JobID)
}
