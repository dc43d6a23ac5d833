package csiclient_test

import (
	"context"
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/csiclient"
	"github.com/berth-project/berth/internal/model"
)

// quoting serves a plugin that fails every call with the words, and returns what its callers and a witness hear.
func quoting(t *testing.T, words string) (hear func(model.Call) []string) {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return status.Error(codes.Internal, words) }))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	var traced string
	client, err := csiclient.New(model.HostPath(socket), func(call model.Exchange, _ []model.Traced) { traced = call.Error })
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return func(call model.Call) []string {
		if call.Step == model.StepUnstage {
			return []string{client.Node(context.Background(), csiclient.NodeCall{Step: call.Step, Attachment: call.Attachment}).PluginSaid, traced}
		}
		_, why := client.Controller(context.Background(), call, model.PluginInfo{})
		return []string{why.PluginSaid, traced}
	}
}

func TestWhatAPluginWasOnceToldIsNotQuotedLater(t *testing.T) {
	hear := quoting(t, "cannot with hunter2 and user=swordfish")
	key, handle := model.VolumeKey{Namespace: "default", ID: "v"}, model.Handle{Plugin: "p", External: "disk"}
	spec := model.VolumeSpec{Plugin: "p", Secrets: model.Secrets{"key": "rotated"}}
	later := []model.Call{
		{Step: model.StepDelete, Volume: &model.Volume{
			Key: key, Spec: spec, Storage: &model.Storage{External: "disk"}, Work: &model.VolumeWork{Step: model.StepDelete, Spec: spec},
		}},
		{Step: model.StepSnapshot, Snapshot: &model.Snapshot{Key: model.SnapshotKey{Plugin: "p"}, Members: []model.Member{{Source: "disk"}}}},
		{Step: model.StepUnstage, Attachment: &model.Attachment{Handle: handle}},
	}
	for _, call := range later {
		require.Contains(t, hear(call), "cannot with hunter2 and user=swordfish", "nothing marks these yet")
	}
	hear(model.Call{Step: model.StepAttach, Attachment: &model.Attachment{
		Handle: handle, Volume: key, Secrets: model.Secrets{"key": "hunter2"},
		Capability: model.Capability{MountOptions: model.MountOptions{Flags: model.MountFlags{"user=swordfish"}}},
	}})
	const shown = "cannot with [REDACTED] and user=[REDACTED]"
	for _, call := range later {
		require.Equal(t, []string{"Internal: " + shown, shown}, hear(call), call.Step)
	}
}

func TestACredentialThatBerthNeverSawIsNotQuoted(t *testing.T) {
	hear := quoting(t, `token expired: mount -o vers=3,pass=a,Password="b c",bypass=no --secret-key=d failed`)
	const shown = `token expired: mount -o vers=3,pass=[REDACTED],Password=[REDACTED],bypass=no --secret-key=[REDACTED] failed`
	stray := &model.Attachment{Handle: model.Handle{Plugin: "p", External: "disk"}}
	require.Equal(t, []string{"Internal: " + shown, shown}, hear(model.Call{Step: model.StepUnstage, Attachment: stray}))
}
