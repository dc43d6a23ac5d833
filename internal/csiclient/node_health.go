package csiclient

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/model"
)

// Stats asks how full the volume at the call's Target is. The sample is nil if the plugin
// gives no figures, and ok is false if it gives no answer.
func (c *Client) Stats(ctx context.Context, call NodeCall) (sample *model.Sample, _ model.Condition, ok bool) {
	at := call.Attachment
	reply, err := c.node.NodeGetVolumeStats(watching(ctx, at), &csi.NodeGetVolumeStatsRequest{
		VolumeId: string(at.Handle.External), VolumePath: string(call.Target), StagingTargetPath: string(call.Staging),
	})
	if err != nil {
		return nil, model.Condition{}, status.Code(err) == codes.Unimplemented
	}
	var figures model.Sample
	for _, usage := range reply.GetUsage() {
		amount := model.Amount{Total: max(usage.GetTotal(), 0), Used: max(usage.GetUsed(), 0), Available: max(usage.GetAvailable(), 0)}
		switch usage.GetUnit() {
		case csi.VolumeUsage_BYTES:
			figures.Bytes = amount
		case csi.VolumeUsage_INODES:
			figures.Inodes = amount
		default:
		}
	}
	if figures != (model.Sample{}) {
		figures.At, sample = time.Now(), &figures
	}
	return sample, model.Condition{PluginSaid: c.memory.tidy(describeCondition(reply), at)}, true
}

// VolumeHealth asks how the volume at the call's Target is. Without an answer, ok is false.
func (c *Client) VolumeHealth(ctx context.Context, call NodeCall) (_ model.Condition, ok bool) {
	at := call.Attachment
	reply, err := c.node.NodeGetVolumeHealth(watching(ctx, at), &csi.NodeGetVolumeHealthRequest{
		VolumeId: string(at.Handle.External), VolumePublishPath: string(call.Target), StagingTargetPath: string(call.Staging),
	})
	health := reply.GetVolumeHealth()
	return model.Condition{
		PluginSaid: c.memory.tidy(describeHealth(health), at),
		Inaccessible: slices.ContainsFunc(health.GetHealthStatuses(), func(entry *csi.VolumeHealth_VolumeHealthEntry) bool {
			return entry.GetStatus() == csi.VolumeHealthErrorType_INACCESSIBLE
		}),
	}, err == nil
}

// StorageHealth asks how the back end is from this node. Without an answer, nothing is known to be wrong.
func (c *Client) StorageHealth(ctx context.Context) (condition model.Condition) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	reply, _ := c.node.NodeGetStorageHealth(ctx, &csi.NodeGetStorageHealthRequest{})
	var all []string
	for _, entry := range reply.GetBackendHealth() {
		all = append(all, entry.GetStatus().String()+": "+entry.GetReason()+" "+entry.GetMessage())
		condition.Inaccessible = condition.Inaccessible || entry.GetStatus() == csi.StorageHealthErrorType_STORAGE_UNREACHABLE
	}
	condition.PluginSaid = tidy(strings.Join(all, "; "), nil, nil)
	return condition
}
