package mount

import (
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestOnlyAFilesystemThatIsWhollyTheVolumesIsShutDown(t *testing.T) {
	const stage, target, data = "/n/csi/p/stage/a", "/n/csi/p/publish/a/mount", "/n/csi/p/data"
	footprint := Footprint{Staging: stage, Targets: []model.HostPath{target}, PluginData: data}
	// A mount is its device, its root, its mount point, its type and its options.
	for name, c := range map[string]struct {
		mounts  []string
		want    remedy
		refusal string
	}{
		"a disk of its own":         {mounts: []string{"7:0 / " + stage + " ext4 rw", "7:0 / " + target + " ext4 rw"}, want: shuttingDown},
		"one that is not staged":    {mounts: []string{"7:0 / " + target + " xfs rw"}, want: shuttingDown},
		"staged further down":       {mounts: []string{"7:0 / " + stage + "/id xfs rw", "7:0 /sub " + target + " xfs rw"}, want: shuttingDown},
		"also in the plugin's data": {mounts: []string{"7:0 / " + data + "/m ext4 rw", "7:0 / " + target + " ext4 rw"}, want: shuttingDown},
		"a directory of the host":   {mounts: []string{"8:1 /srv/v " + stage + " ext4 rw", "8:1 /srv/v " + target + " ext4 rw"}, want: unmounting},
		"a directory of a pool":     {mounts: []string{"7:0 / " + data + "/m ext4 rw", "7:0 /v " + target + " ext4 rw"}, want: unmounting},
		"of a pool out of sight":    {mounts: []string{"7:0 /v " + target + " ext4 rw"}, want: unmounting},
		"btrfs":                     {mounts: []string{"0:50 / " + target + " btrfs rw"}, want: unmounting},
		"the host's root":           {mounts: []string{"8:1 / " + target + " ext4 rw"}, refusal: "also mounted at /"},
		"a disk of the host's":      {mounts: []string{"7:0 / /mnt ext4 rw", "7:0 / " + target + " ext4 rw"}, refusal: "also mounted at /mnt"},
		"serving another volume":    {mounts: []string{"7:0 /v " + stage + "b ext4 rw", "7:0 / " + target + " ext4 rw"}, refusal: "also mounted at " + stage + "b"},
		"FUSE":                      {mounts: []string{"0:50 / " + target + " fuse.juicefs rw"}, refusal: "FUSE"},
		"FUSE on a disk":            {mounts: []string{"7:0 / " + target + " fuseblk rw"}, refusal: "FUSE"},
		"Ceph":                      {mounts: []string{"0:50 / " + target + " ceph rw"}, refusal: "ceph, may deliver writes"},
		"NFS":                       {mounts: []string{"0:50 / " + target + " nfs4 rw,nosharecache"}, refusal: "nfs4, may deliver writes"},
	} {
		t.Run(name, func(t *testing.T) {
			var text strings.Builder
			for _, line := range append([]string{"8:1 / / ext4 rw", "8:1 /n/csi /n/csi ext4 rw"}, c.mounts...) {
				f := strings.Fields(line)
				text.WriteString(strings.Join([]string{"2 1", f[0], f[1], f[2], "rw -", f[3], "source", f[4]}, " ") + "\n")
			}
			mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(text.String()), nil)
			require.NoError(t, err)
			own := table(mounts).of(footprint)
			require.NotEmpty(t, own)
			for _, m := range own {
				require.True(t, footprint.holds(m) || c.want == shuttingDown, "%s is not the volume's to unmount", m.Mountpoint)
				got, err := table(mounts).remedyFor(m, footprint)
				require.Equal(t, c.want, got)
				if c.refusal != "" {
					require.ErrorContains(t, err, c.refusal)
				}
			}
		})
	}
}
