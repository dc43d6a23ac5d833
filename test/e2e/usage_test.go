package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

// storedUsage is what the listing shows, which asks no node.
func storedUsage(a *rig.Agent, done func(*model.Sample) bool) *model.Sample {
	a.T.Helper()
	return rig.Until(a, "/v1/volumes", func(all []nomadcompat.VolumeStubView) bool { return done(all[0].Usage) })[0].Usage
}

func TestUsage(t *testing.T) {
	sandbox.Parallel(t)
	for name, settings := range map[string]strict.Settings{"from the plugin": {Stats: true}, "from the kernel": {Filesystems: true}} {
		t.Run(name, func(t *testing.T) {
			if !enter(t, "mkfs.ext4", "losetup") {
				return
			}
			const mib = 1 << 20
			a := rig.Start(t)
			p := a.Plugin(settings)
			volume := rig.Volume{ID: "v", More: `capacity_min = "400MiB"`}
			a.Create(volume)
			require.Nil(t, a.Volume("v").Usage)
			a.Run(rig.Job{ID: "db", Volume: "v"})
			first := storedUsage(a, func(s *model.Sample) bool { return s != nil })
			require.InDelta(t, 400*mib, first.Bytes.Total, 50*mib)
			write := func(file string, bytes int) {
				require.NoError(t, os.WriteFile(target(t, a)+"/"+file, make([]byte, bytes), 0o600))
			}
			fresh := func(files int64) (sample *model.Sample) {
				rig.Eventually(t, "the node answers in time", func() bool {
					sample = a.Volume("v").Usage
					return sample.Inodes.Used == first.Inodes.Used+files
				})
				return sample
			}

			write("small", 4096)
			require.Greater(t, fresh(1).Bytes.Used, first.Bytes.Used)
			require.Equal(t, first, storedUsage(a, func(*model.Sample) bool { return true }), "a small change is not stored")
			write("large", 8*mib)
			require.Greater(t, fresh(2).Bytes.Used, first.Bytes.Used+8*mib)
			storedUsage(a, func(s *model.Sample) bool { return s.Bytes.Used > 8*mib })

			write("last", 1)
			a.Berth("job", "stop", "db")
			require.Equal(t, first.Inodes.Used+3, a.Volume("v").Usage.Inodes.Used, "the sample at the unmount stays")
			require.Regexp(t, `Usage .* 8.\d MiB of .* inodes \(measured .*\)`, a.Berth("volume", "status", "v"))
			require.Regexp(t, `\d%`, a.Berth("volume", "status"))
			require.Equal(t, settings.Stats, len(p.Made(strict.Stats)) > 0)
			p.Clean()

			a.Berth("volume", "delete", "v")
			a.Create(volume)
			require.Nil(t, a.Volume("v").Usage)
		})
	}
}
