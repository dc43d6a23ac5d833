package e2e

import (
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

// A disk registered as block-device with a filesystem type was never mounted, and its
// data was lost. The plugin confirms only the access mode, as Cinder's does.
func TestADiskThatWasNeverMounted(t *testing.T) {
	if !enter(t, "mkfs.ext4", "losetup") {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Validate: strict.ConfirmAccessMode, Filesystems: true})
	require.NoError(t, p.Seed(strict.Volume{ID: "disk", Filesystem: true}))
	block, ext4 := model.Use{Attachment: model.BlockDevice}, "mount_options {\nfs_type = \"ext4\"\nmount_flags = [\"noatime\"]\n}"

	mistake := rig.Volume{ID: "disk", Use: block, More: ext4}.String()
	for _, refusal := range []string{
		a.Refused(mistake, "volume", "create", "-"),
		a.Refused(mistake, "volume", "register", "-"),
		a.Refused(rig.Job{ID: "db", Volume: "disk", Use: block, InVolume: ext4}.String(), "job", "run", "-"),
	} {
		require.Contains(t, refusal, "file-system")
		require.Contains(t, refusal, "formatted and mounted")
	}
	require.Empty(t, p.Made())

	a.Register(rig.Volume{ID: "disk", More: ext4})
	db := a.Run(rig.Job{ID: "db", Volume: "disk", InTask: `user = "root"`, Script: "echo kept >/data/f; grep ' /data ' /proc/mounts; exec sleep infinity"})
	require.Regexp(t, "ext4 rw,.*noatime", a.Printed(db, "\n"))
	require.Regexp(t, `attached +single-node-writer file-system.*ext4.*noatime`, a.Berth("volume", "status", "disk"))
	a.Berth("job", "stop", "db")
	require.Equal(t, "kept\n", a.Output(rig.Job{ID: "next", Volume: "disk", Script: "cat /data/f"}))

	a.Create(rig.Volume{ID: "raw", Use: block})
	require.Equal(t, "nobody ok", a.Output(rig.Job{ID: "raw", Volume: "raw", Use: block,
		Script: `test -b /data && printf "$(id -un) ok" >/data && head -c9 /data`}))
	p.Clean()
}

func TestUnconfirmedVolumeIsRefusedWithTheWayRound(t *testing.T) {
	for validation, words := range map[strict.Validation]string{strict.ConfirmNothing: strict.UnconfirmedMessage, strict.DenyVolume: "NotFound"} {
		t.Run(string(validation), func(t *testing.T) {
			if !enter(t) {
				return
			}
			a := rig.Start(t)
			p := a.Plugin(strict.Settings{Validate: validation})
			require.NoError(t, p.Seed(strict.Volume{ID: "disk"}))

			refusal := a.Refused(rig.Volume{ID: "disk"}.String(), "volume", "register", "-")
			require.Contains(t, refusal, words)
			require.Contains(t, refusal, "validate = false")
			require.Equal(t, []strict.RPC{strict.Validate}, p.Sequence())
			require.Empty(t, rig.Get[[]api.CSIVolumeListStub](a, "/v1/volumes?type=csi"))

			a.Register(rig.Volume{ID: "disk", More: "validate = false"})
			require.Len(t, p.Made(strict.Validate), 1)
			a.Output(rig.Job{ID: "user", Volume: "disk", Script: "ls /data"})
			p.Clean()
		})
	}
}

// A filesystem type reached stage but not create or attach, and the plugin refused the
// difference. The volume comes through the API, as it does from Terraform.
func TestACapabilityDroppedOnTheWay(t *testing.T) {
	if !enter(t, "mkfs.btrfs", "losetup") {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{SameCapability: true, Filesystems: true})
	volume := &api.CSIVolume{
		ID: "example[0]", Name: "example[0]", PluginID: "strict", RequestedCapacityMin: 256 << 20,
		RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: "single-node-writer", AttachmentMode: "file-system"}},
		MountOptions:          &api.CSIMountOptions{FSType: "btrfs", MountFlags: []string{"noatime", "nodev"}},
	}
	created, _, err := a.API.CSIVolumes().Create(volume, nil)
	require.NoError(t, err)
	again := *volume
	again.ID, again.ExternalID, again.Context = "again", created[0].ExternalID, created[0].Context
	_, err = a.API.CSIVolumes().Register(&again, nil)
	require.NoError(t, err)

	job := func(fsType string) rig.Job {
		return rig.Job{ID: "example", Volume: "example", InVolume: "per_alloc = true\nmount_options {\nfs_type = \"" + fsType + "\"\n}",
			Script: "touch /data/f && stat -f -c %T /data"}
	}
	refusal := a.Refused(job("ext4").String(), "job", "run", "-")
	require.Regexp(t, `example\[0\].*"ext4".*"btrfs"`, refusal)
	require.Empty(t, p.Made(strict.Attach))
	require.Equal(t, "btrfs\n", a.Output(job("btrfs")))

	sent := capabilitiesSent(p)
	require.Len(t, sent, 5)
	for rpc, capability := range sent {
		require.Equal(t, "btrfs", capability.GetMount().GetFsType(), rpc)
		require.Equal(t, []string{"noatime", "nodev"}, capability.GetMount().GetMountFlags(), rpc)
		require.Equal(t, csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER, capability.GetAccessMode().GetMode(), rpc)
	}
	p.Clean()
}

// capabilitiesSent returns the capability of the last call of each kind that has one.
func capabilitiesSent(p *rig.Plugin) map[strict.RPC]*csi.VolumeCapability {
	sent := map[strict.RPC]*csi.VolumeCapability{}
	for _, call := range p.Made() {
		switch request := call.Request.(type) {
		case interface{ GetVolumeCapability() *csi.VolumeCapability }:
			sent[call.RPC] = request.GetVolumeCapability()
		case interface {
			GetVolumeCapabilities() []*csi.VolumeCapability
		}:
			sent[call.RPC] = request.GetVolumeCapabilities()[0]
		}
	}
	return sent
}

func TestJobsMountOptionsReachEveryLaterCall(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	job := rig.Job{ID: "user", Volume: "v", InVolume: "mount_options {\nfs_type = \"zfs\"\nmount_flags = [\"noatime\"]\n}"}
	require.Contains(t, a.Pipe(job.String(), "job", "run", "-"), "create lacked them")

	sent := capabilitiesSent(p)
	require.Empty(t, sent[strict.Create].GetMount().GetFsType())
	for _, rpc := range []strict.RPC{strict.Attach, strict.Stage, strict.Publish} {
		require.Equal(t, "zfs", sent[rpc].GetMount().GetFsType(), rpc)
		require.Equal(t, []string{"noatime"}, sent[rpc].GetMount().GetMountFlags(), rpc)
	}
	require.Contains(t, a.Berth("alloc", "status", a.Running("user").ID), "although its fs_type is zfs")
}

func TestWhatIsUnsetStaysAbsent(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Topology: true})
	a.Create(rig.Volume{ID: "bare", More: "secrets {}\ntopology_request {}\nvalidate = true"})
	a.Create(rig.Volume{ID: "full", More: `capacity_min = "1MB"
topology_request { required { topology { segments { "` + strict.TopologyKey + `" = "csi-alpha" } } } }`})

	calls := p.Made(strict.Create)
	bare, full := calls[0].Request.(*csi.CreateVolumeRequest), calls[1].Request.(*csi.CreateVolumeRequest)
	require.Nil(t, bare.GetAccessibilityRequirements())
	require.Nil(t, bare.GetCapacityRange())
	require.Nil(t, bare.GetVolumeContentSource())
	require.Empty(t, bare.GetParameters())
	require.Len(t, full.GetAccessibilityRequirements().GetRequisite(), 1)
	require.EqualValues(t, 1_000_000, full.GetCapacityRange().GetRequiredBytes())
	a.Output(rig.Job{ID: "user", Volume: "full", Script: "touch /data/f"})
	p.Clean()
}
