package strict

import (
	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"
)

// These read a field from whichever request has it.

func (s Settings) subject(req proto.Message) string {
	switch req := req.(type) {
	case *csi.CreateVolumeRequest:
		return s.VolumeID(req.GetName(), req.GetParameters())
	case interface{ GetVolumeId() string }:
		return req.GetVolumeId()
	default:
		return ""
	}
}

func capabilitiesOf(req proto.Message) (capabilities []*csi.VolumeCapability, takesThem bool) {
	switch req := req.(type) {
	case interface{ GetVolumeCapability() *csi.VolumeCapability }:
		return []*csi.VolumeCapability{req.GetVolumeCapability()}, true
	case interface {
		GetVolumeCapabilities() []*csi.VolumeCapability
	}:
		return req.GetVolumeCapabilities(), true
	default:
		return nil, false
	}
}

func capabilityOf(req proto.Message) *csi.VolumeCapability {
	if req, ok := req.(interface{ GetVolumeCapability() *csi.VolumeCapability }); ok {
		return req.GetVolumeCapability()
	}
	return nil
}

func secretsOf(req proto.Message) (secrets map[string]string, takesThem bool) {
	if req, ok := req.(interface{ GetSecrets() map[string]string }); ok {
		return req.GetSecrets(), true
	}
	return nil, false
}

func stagingOf(req proto.Message) string {
	if req, ok := req.(interface{ GetStagingTargetPath() string }); ok {
		return req.GetStagingTargetPath()
	}
	return ""
}

func targetOf(req proto.Message) string {
	if req, ok := req.(interface{ GetTargetPath() string }); ok {
		return req.GetTargetPath()
	}
	return ""
}

// sameButForSecrets compares two requests for one RPC.
func sameButForSecrets(a, b proto.Message) bool {
	a, b = proto.Clone(a), proto.Clone(b)
	if field := a.ProtoReflect().Descriptor().Fields().ByName("secrets"); field != nil {
		a.ProtoReflect().Clear(field)
		b.ProtoReflect().Clear(field)
	}
	return proto.Equal(a, b)
}

type accessMode = csi.VolumeCapability_AccessMode_Mode

func modeOf(c *csi.VolumeCapability) accessMode { return c.GetAccessMode().GetMode() }

func multiNode(c *csi.VolumeCapability) bool {
	return csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY <= modeOf(c) && modeOf(c) <= csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER
}

func readerOnly(c *csi.VolumeCapability) bool {
	return modeOf(c) == csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY || modeOf(c) == csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
}
