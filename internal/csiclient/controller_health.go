package csiclient

import (
	"context"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// healthCall is the best way that a controller has of telling how volumes are.
func healthCall(has func(csi.ControllerServiceCapability_RPC_Type) bool) model.HealthCall {
	switch {
	case has(csi.ControllerServiceCapability_RPC_GET_VOLUME_HEALTH):
		return model.GetHealth
	case has(csi.ControllerServiceCapability_RPC_LIST_VOLUME_HEALTH):
		return model.ListHealth
	case has(oldControllerCondition) && has(csi.ControllerServiceCapability_RPC_GET_VOLUME):
		return model.GetCondition
	case has(oldControllerCondition) && has(csi.ControllerServiceCapability_RPC_LIST_VOLUMES):
		return model.ListCondition
	default:
		return ""
	}
}

// examine asks what is wrong with each of the volumes. One about which the plugin does not
// answer is left out of the reply, since nothing new is known of it.
func (c *Client) examine(ctx context.Context, patients []*model.Attachment, how model.HealthCall) (model.Reply, *problem.Problem) {
	listed, err := c.listAilments(ctx, patients[0].Secrets, how)
	if err != nil {
		return model.Reply{}, failure(model.StepHealth, err, patients[0].Secrets, nil)
	}
	found := map[model.ExternalID]string{}
	for _, at := range patients {
		id := string(at.Handle.External)
		said, err := listed[id], error(nil)
		switch how {
		case model.GetHealth:
			var reply *csi.ControllerGetVolumeHealthResponse
			reply, err = c.controller.ControllerGetVolumeHealth(watching(ctx, at), &csi.ControllerGetVolumeHealthRequest{VolumeId: id, Secrets: at.Secrets})
			said = describeHealth(reply.GetVolumeHealth())
		case model.GetCondition:
			var reply *csi.ControllerGetVolumeResponse
			reply, err = c.controller.ControllerGetVolume(watching(ctx, at), &csi.ControllerGetVolumeRequest{VolumeId: id})
			said = describeCondition(reply.GetStatus())
		case model.ListHealth, model.ListCondition:
		}
		if err == nil {
			found[at.Handle.External] = c.memory.tidy(model.Scrub(said, patients[0].Secrets, nil), at)
		}
	}
	return model.Reply{Ailments: found}, nil
}

func (c *Client) listAilments(ctx context.Context, secrets model.Secrets, how model.HealthCall) (map[string]string, error) {
	listed := map[string]string{}
	switch how {
	case model.ListHealth:
		return listed, eachPage(func(token string) (string, error) {
			page, err := c.controller.ControllerListVolumeHealth(ctx, &csi.ControllerListVolumeHealthRequest{MaxEntries: pageSize, StartingToken: token, Secrets: secrets})
			for _, health := range page.GetEntries() {
				listed[health.GetVolumeId()] = describeHealth(health)
			}
			return page.GetNextToken(), err
		})
	case model.ListCondition:
		return listed, c.eachVolume(ctx, func(entry *csi.ListVolumesResponse_Entry) {
			listed[entry.GetVolume().GetVolumeId()] = describeCondition(entry.GetStatus())
		})
	default:
		return listed, nil
	}
}

func describeHealth(health *csi.VolumeHealth) string {
	var all []string
	for _, entry := range health.GetHealthStatuses() {
		all = append(all, entry.GetStatus().String()+": "+entry.GetReason()+" "+entry.GetMessage())
	}
	return strings.Join(all, "; ")
}

func describeCondition(status proto.Message) string {
	if abnormal, message := oldCondition(status); abnormal {
		return "abnormal: " + message
	}
	return ""
}
