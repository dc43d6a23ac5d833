package local_test

import (
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
)

func TestAListingOfVolumesOutlivesTheEntryOfItsToken(t *testing.T) {
	client, _ := serve(t)
	var made []string
	for _, name := range []string{"a", "b", "c"} {
		req := createRequest(asBlock(), 2*mib, 0)
		req.Name = name
		reply, err := client.CreateVolume(t.Context(), req)
		require.NoError(t, err)
		made = append(made, reply.GetVolume().GetVolumeId())
	}
	first, err := client.ListVolumes(t.Context(), &csi.ListVolumesRequest{MaxEntries: 2})
	require.NoError(t, err)
	require.Len(t, first.GetEntries(), 2)
	_, err = client.DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: made[1]})
	require.NoError(t, err)
	rest, err := client.ListVolumes(t.Context(), &csi.ListVolumesRequest{MaxEntries: 2, StartingToken: first.GetNextToken()})
	require.NoError(t, err)
	require.Empty(t, rest.GetNextToken())
	var listed []string
	for _, entry := range append(first.GetEntries(), rest.GetEntries()...) {
		listed = append(listed, entry.GetVolume().GetVolumeId())
		require.EqualValues(t, 2*mib, entry.GetVolume().GetCapacityBytes())
	}
	require.Equal(t, made, listed)
}
