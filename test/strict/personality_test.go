package strict_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

// personalities return rigs whose requests satisfy each plugin.
var personalities = map[string]func(*testing.T) *rig{
	"rocketduck": func(t *testing.T) *rig { return newRig(t, strict.Rocketduck()) },
	"cinder":     func(t *testing.T) *rig { return newRig(t, strict.Cinder()) },
	"ember":      func(t *testing.T) *rig { return newRig(t, strict.Ember()) },
	"cvmfs":      cernVMFSRig,
	"beegfs":     func(t *testing.T) *rig { return beeGFSRig(t, "/", sandbox.Dir(t)) },
	"juicefs":    juiceFSRig,
}

func cernVMFSRig(t *testing.T) *rig {
	r := newRig(t, strict.CernVMFS())
	r.capability, r.readOnly = mountAs(manyReaders, "cvmfs2"), true
	return r
}

func beeGFSRig(t *testing.T, hostRoot, dataDir string) *rig {
	template := filepath.Join(sandbox.Dir(t), "template")
	require.NoError(t, os.WriteFile(template, []byte("connTimeout = 7"), 0o644))
	r := newRig(t, strict.BeeGFS(), "-host-root", hostRoot, "-cs-data-dir", dataDir, "-client-conf-template-path", template)
	r.parameters = map[string]string{"sysMgmtdHost": "mgmt.test", "volDirBasePath": "/base"}
	return r
}

func juiceFSRig(t *testing.T) *rig {
	t.Setenv("POD_NAME", "csi-node")
	r := newRig(t, strict.JuiceFS())
	r.settings.Secrets = map[string]string{"name": "fs", "metaurl": "sqlite3://fs.db", "storage": "file", "bucket": "/bucket"}
	return r
}

func (r *rig) useBlock() {
	r.capability.AccessType = &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}
}

func (r *rig) refuses(code codes.Code, words string, req proto.Message) {
	r.t.Helper()
	err := r.send(r.t.Context(), req)
	require.ErrorContains(r.t, err, words)
	require.Equal(r.t, code, status.Code(err), "%v", err)
}

// changed returns a request with one thing different.
func changed[R proto.Message](right R, change func(R)) R {
	req := proto.CloneOf(right)
	change(req)
	return req
}

func emptyTopology(q createRequest) { q.AccessibilityRequirements = &csi.TopologyRequirement{} }

func (r *rig) created(req createRequest) *csi.Volume {
	r.t.Helper()
	reply, err := csi.NewControllerClient(r.controller).CreateVolume(r.t.Context(), req)
	require.NoError(r.t, err)
	return reply.GetVolume()
}

func (r *rig) validated(req *csi.ValidateVolumeCapabilitiesRequest) *csi.ValidateVolumeCapabilitiesResponse {
	r.t.Helper()
	reply, err := csi.NewControllerClient(r.controller).ValidateVolumeCapabilities(r.t.Context(), req)
	require.NoError(r.t, err)
	return reply
}

// layers counts the mounts at a path.
func (r *rig) layers(path string) int {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != r.path(path), false })
	require.NoError(r.t, err)
	return len(mounts)
}

func TestEachPersonalityKeepsFaultsAndJudgement(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	for name, start := range personalities {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			r.run(strict.Create, strict.Stage)
			for _, lie := range []strict.Lie{strict.Pretend, strict.Hide} {
				r.inject(strict.Fault{RPC: strict.Publish, Times: 1, Lie: lie})
				r.run(strict.Publish, strict.Publish)
				require.Zero(t, r.layers("target"), lie)
				r.run(strict.Unpublish, strict.Unpublish)
			}
			for _, rpc := range lifecycle[slices.Index(lifecycle, strict.Publish):] {
				if r.offers(rpc) {
					r.inject(strict.Fault{RPC: rpc, Times: 1, When: strict.After, Code: codes.Unavailable})
					r.expect(codes.Unavailable, r.request(rpc))
					r.run(rpc, rpc)
				}
				if rpc == strict.Publish {
					require.Equal(t, 1, r.layers("target"))
					require.Subset(t, r.leaks(), []string{"publication", "mount"})
				}
			}
			require.NoError(t, r.Verify())

			require.NoError(t, os.MkdirAll(r.path("staging"), 0o755))
			r.run(strict.Create, strict.Publish)
			r.try(r.delete())
			require.Equal(t, []string{"C7 S"}, r.breaches())
		})
	}
}

func TestNoisyCapabilities(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Settings{Noisy: true})
	reply, err := csi.NewNodeClient(r.conn).NodeGetCapabilities(t.Context(), &csi.NodeGetCapabilitiesRequest{})
	require.NoError(t, err)
	var listed []string
	for _, c := range reply.GetCapabilities() {
		listed = append(listed, c.GetRpc().GetType().String())
	}
	require.Equal(t, []string{"STAGE_UNSTAGE_VOLUME", "UNKNOWN", "STAGE_UNSTAGE_VOLUME"}, listed)
}

func modeAndOwner(t *testing.T, path string) []uint32 {
	var info unix.Stat_t
	require.NoError(t, unix.Stat(path, &info))
	return []uint32{info.Mode &^ unix.S_IFMT, info.Uid, info.Gid}
}
