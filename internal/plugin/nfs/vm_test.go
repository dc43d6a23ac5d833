package nfs_test

import (
	"strings"
	"testing"

	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/vm"
)

// A scenario runs against the kernel's server, with the plugin held to one version.
type scenario func(t *testing.T, server *vm.NFS, vers string)

func TestVMNFS(t *testing.T) {
	if !vm.Enter(t) {
		return
	}
	for _, vers := range []string{"vers=3", "vers=4"} {
		// These share a server, since starting one takes seconds under emulation.
		inSandbox(t, vers, "volumes", func(t *testing.T, server *vm.NFS, vers string) {
			for _, s := range []struct {
				name string
				run  scenario
			}{
				{"sanity", passesSanity},
				{"data", keepsData},
				{"flush", flushesAtUnpublish},
				{"access modes", honoursAccessModes},
				{"mount flags", honoursMountFlags},
				{"owner and mode", setsOwnerAndMode},
				{"root squash", explainsRootSquash},
				{"retain", retains},
				{"foreign directory", servesAForeignDirectory},
				{"IDs", confinesIDs},
				{"delete", deletesOnlyTheVolume},
				{"kill", repeatsAfterAKill},
				{"wrong export", reportsAWrongExport},
			} {
				t.Run(s.name, func(t *testing.T) { s.run(t, server, vers) })
			}
		})
		inSandbox(t, vers, "stopped", func(t *testing.T, server *vm.NFS, vers string) {
			survivesAnOutage(t, server, vers, server.Stop, server.Start)
		})
		inSandbox(t, vers, "cut off", func(t *testing.T, server *vm.NFS, vers string) {
			survivesAnOutage(t, server, vers, server.Block, server.Unblock)
		})
	}
	inSandbox(t, "", "negotiation", negotiates)
	inSandbox(t, "vers=3", "stalled", givesUpOnAStalledMount)
}

func inSandbox(t *testing.T, vers, name string, run scenario) {
	t.Run(strings.TrimSpace(name+" "+vers), func(t *testing.T) {
		if sandbox.Enter(t) {
			run(t, vm.StartNFS(t), vers)
		}
	})
}

func passesSanity(t *testing.T, server *vm.NFS, vers string) {
	r := newRig(t, server.Export("no_root_squash"), vers)
	config := sanity.NewTestConfig()
	config.Address = r.endpoint()
	config.TargetPath, config.StagingPath = r.path("targets"), r.path("staging")
	config.IdempotentCount = 2
	sanity.Test(t, config)

	require.Contains(t, r.kill(), `msg="call succeeded" rpc=NodePublishVolume`)
	requireOnly(t, r.onServer(), ".berth")
	requireOnly(t, r.onServer(".berth"))
}
