package nfs_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/plugin/nfs"
)

func TestConfigurationIsChecked(t *testing.T) {
	for words, c := range map[string]nfs.Config{
		`"localhost" is not of the form`:         {Server: "localhost"},
		`"::1:/srv" is not of the form`:          {Server: "::1:/srv"},
		`"nfs://localhost/a" is not of the form`: {Server: "nfs://localhost/a"},
		"mount option number 2 names a version":  {Server: "localhost:/", MountOptions: "hard,vers=2"},
		"number 1 names a transport":             {Server: "localhost:/", MountOptions: "proto=udp"},
		"port in the mount options":              {Server: "localhost:/", MountOptions: "port=nfs"},
		`not "keep"`:                             {Server: "localhost:/", OnDelete: "keep"},
		"cannot be negative":                     {Server: "localhost:/", Timeout: -1},
		"unix:///path":                           {Server: "[::1]:/srv"},
	} {
		c.NodeID = "node-1"
		require.ErrorContains(t, nfs.Serve(t.Context(), c), words)
	}
}

// againstSilence serves the plugin in this process, for a server that accepts
// connections and never answers.
func againstSilence(t *testing.T) *rig {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	r := &rig{t: t, dir: t.TempDir()}
	served := make(chan error)
	go func(ctx context.Context) {
		served <- nfs.Serve(ctx, nfs.Config{
			Endpoint: r.endpoint(), Server: "127.0.0.1:/srv", NodeID: "node-1", Timeout: 200 * time.Millisecond,
			MountOptions: fmt.Sprintf("port=%d", silent.Addr().(*net.TCPAddr).Port),
		})
	}(t.Context())
	t.Cleanup(func() { require.NoError(t, errors.Join(<-served, silent.Close())) })
	require.Eventually(t, func() bool { _, err := os.Stat(r.path("csi.sock")); return err == nil }, patience, time.Millisecond)
	r.clients = dial(t, r.endpoint())
	return r
}

func TestASilentServerIsReported(t *testing.T) {
	requireRefusal(t, againstSilence(t).probe(), codes.FailedPrecondition, "127.0.0.1 cannot be reached: i/o timeout")
}

func TestBadRequestsAreRefusedBeforeTheServerIsAsked(t *testing.T) {
	r := againstSilence(t)
	_, err := r.tryCreate("data", parameters{"uid": "0", "gid": "1", "mode": "0770", "on_delete": "retain"})
	requireRefusal(t, err, codes.Unavailable, "cannot be reached")

	for words, p := range map[string]parameters{
		`unknown parameter "owner"`:  {"owner": "1"},
		`"app" is not a numeric ID`:  {"uid": "app"},
		`"-1" is not a numeric ID`:   {"gid": "-1"},
		`"778" is not an octal mode`: {"mode": "778"},
		`"17777" is not an octal`:    {"mode": "17777"},
		`not "archive"`:              {"on_delete": "archive"},
	} {
		_, err := r.tryCreate("data", p)
		requireRefusal(t, err, codes.InvalidArgument, words)
	}

	block := capability()
	block.AccessType = &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}
	for words, c := range map[string]*csi.VolumeCapability{
		"cannot be a block device":           block,
		"mount flag number 2 names a server": capability("hard", "addr=127.0.0.1"),
	} {
		requireRefusal(t, r.volume("data").as(c).publish("target", false), codes.InvalidArgument, words)
	}
}
