package csiclient

import (
	"context"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/capped"
)

// wordy answers with as many bytes as the volume's name says: in an error, if that is negative.
type wordy struct {
	csi.UnimplementedControllerServer
}

func (wordy) CreateVolume(_ context.Context, r *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	size, _ := strconv.Atoi(r.GetName())
	if size < 0 {
		return nil, status.Error(codes.Internal, strings.Repeat("x", -size))
	}
	return &csi.CreateVolumeResponse{Volume: &csi.Volume{VolumeId: strings.Repeat("x", size)}}, nil
}

func TestWhatAPluginSaysIsLimited(t *testing.T) {
	capped.Run(t, func() {
		socket := filepath.Join(t.TempDir(), "s")
		listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
		require.NoError(t, err)
		plugin := grpc.NewServer()
		csi.RegisterControllerServer(plugin, wordy{})
		go func() { _ = plugin.Serve(listener) }()
		defer plugin.Stop()
		client, err := New(model.HostPath(socket))
		require.NoError(t, err)
		defer client.Close()
		ask := func(size int) *problem.Problem {
			_, err := client.controller.CreateVolume(t.Context(), &csi.CreateVolumeRequest{Name: strconv.Itoa(size)})
			return failure(model.StepCreate, err, nil, nil)
		}

		require.Nil(t, ask(4<<20-10))
		refusal := ask(4<<20 - 9)
		require.Equal(t, problem.PluginFailed, refusal.Code)
		require.Contains(t, refusal.Error(), "larger than max (4194305 vs. 4194304)")

		kept := "Internal: " + strings.Repeat("x", 1024)
		require.Equal(t, kept, ask(-1024).PluginSaid)
		require.Equal(t, kept+"...", ask(-1<<20).PluginSaid)
	})
}
