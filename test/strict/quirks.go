package strict

import (
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// quirk is an oddity of a real plugin. It may refuse a call, or change what next answers.
type quirk func(op *operation, next handler) (proto.Message, error)

// withQuirks wraps h in the quirks that the settings select, the first one innermost.
func (s Settings) withQuirks(h handler) handler {
	add := func(selected bool, q quirk) {
		if next := h; selected {
			h = func(op *operation) (proto.Message, error) { return q(op, next) }
		}
	}
	add(s.Validate != ConfirmAll, validateSloppily)
	add(s.SameCapability, demandSameCapability)
	add(s.EchoSecrets, echoSecrets)
	return h
}

func validateSloppily(op *operation, next handler) (proto.Message, error) {
	reply, err := next(op)
	full, ok := reply.(*csi.ValidateVolumeCapabilitiesResponse)
	if !ok || err != nil || full.GetConfirmed() == nil {
		return reply, err
	}
	switch op.call.Settings.Validate {
	case ConfirmNothing:
		return &csi.ValidateVolumeCapabilitiesResponse{Message: UnconfirmedMessage}, nil
	case DenyVolume:
		return nil, status.Errorf(codes.NotFound, "volume %s is not in the plugin's table", op.call.VolumeID)
	default:
		modes := &csi.ValidateVolumeCapabilitiesResponse_Confirmed{}
		for _, c := range full.GetConfirmed().GetVolumeCapabilities() {
			modes.VolumeCapabilities = append(modes.VolumeCapabilities, &csi.VolumeCapability{AccessMode: c.GetAccessMode()})
		}
		return &csi.ValidateVolumeCapabilitiesResponse{Confirmed: modes}, nil
	}
}

// demandSameCapability answers with Ember's codes.
func demandSameCapability(op *operation, next handler) (proto.Message, error) {
	c := Capability{capabilityOf(op.call.Request)}
	v, err := op.volume()
	if c.VolumeCapability == nil || op.refusal != nil || err != nil {
		return next(op)
	}
	same := func(other Capability) bool { return op.call.Settings.alike(c.VolumeCapability, other.VolumeCapability) }
	if op.call.RPC != Attach {
		for _, uses := range []map[string]Use{v.Attached, v.Staged} {
			if use, ok := uses[op.NodeID]; ok && !same(use.Capability) {
				return nil, status.Error(codes.AlreadyExists, "the volume is already published with incompatible capabilities")
			}
		}
	}
	if len(v.Capabilities) > 0 && !slices.ContainsFunc(v.Capabilities, same) {
		return nil, status.Error(codes.InvalidArgument, "the capability is not one that the volume was created with")
	}
	return next(op)
}

// alike compares two capabilities as [Settings.SameCapability] does.
func (s Settings) alike(a, b *csi.VolumeCapability) bool {
	a, b = withoutGroup(a), withoutGroup(b)
	for _, mount := range []*csi.VolumeCapability_MountVolume{a.GetMount(), b.GetMount()} {
		if mount != nil && mount.GetFsType() == "" {
			mount.FsType = s.traits().defaultFSType
		}
	}
	return proto.Equal(a, b)
}

func echoSecrets(op *operation, next handler) (proto.Message, error) {
	reply, err := next(op)
	if err == nil {
		return reply, nil
	}
	secrets, _ := secretsOf(op.call.Request)
	capabilities, _ := capabilitiesOf(op.call.Request)
	var flags []string
	for _, c := range capabilities {
		flags = append(flags, c.GetMount().GetMountFlags()...)
	}
	failure := status.Convert(err)
	return nil, status.Errorf(failure.Code(), "%s (secrets %v, mount flags %v)", failure.Message(), secrets, flags)
}
