package service

import (
	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
)

// Usage reports a file system's bytes, and its inodes if it has a fixed number of them.
func Usage(info *unix.Statfs_t) *csi.NodeGetVolumeStatsResponse {
	usage := []*csi.VolumeUsage{{
		Unit: csi.VolumeUsage_BYTES, Total: int64(info.Blocks) * info.Bsize,
		Used: int64(info.Blocks-info.Bfree) * info.Bsize, Available: int64(info.Bavail) * info.Bsize,
	}}
	if info.Files > 0 {
		usage = append(usage, &csi.VolumeUsage{
			Unit: csi.VolumeUsage_INODES, Total: int64(info.Files), Used: int64(info.Files - info.Ffree), Available: int64(info.Ffree),
		})
	}
	return &csi.NodeGetVolumeStatsResponse{Usage: usage}
}

// NodeCapabilities is the reply that advertises these.
func NodeCapabilities(offered ...csi.NodeServiceCapability_RPC_Type) *csi.NodeGetCapabilitiesResponse {
	reply := &csi.NodeGetCapabilitiesResponse{}
	for _, rpc := range offered {
		reply.Capabilities = append(reply.Capabilities, &csi.NodeServiceCapability{
			Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: rpc}},
		})
	}
	return reply
}
