package local_test

import (
	"testing"

	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/sandbox"
)

func TestSanity(t *testing.T) {
	for _, accessType := range []string{"mount", "block"} {
		t.Run(accessType, func(t *testing.T) {
			if !sandbox.Enter(t, "mkfs.ext4", "losetup") {
				return
			}
			r := newRig(t)
			config := sanity.NewTestConfig()
			config.Address = "unix://" + r.path("csi.sock")
			config.TargetPath, config.StagingPath = r.path("targets"), r.path("staging")
			config.TestVolumeAccessType = accessType
			config.TestVolumeSize = 16 * mib
			config.TestVolumeExpandSize = 32 * mib
			sanity.Test(t, config)

			require.Contains(t, r.kill(), `msg="call succeeded" rpc=NodePublishVolume`)
			for _, dir := range []string{"volumes", "snapshots", "scratch", "frozen"} {
				r.requireEmpty(dir)
			}
		})
	}
}
