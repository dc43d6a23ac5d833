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
	case *csi.CreateSnapshotRequest:
		return req.GetSourceVolumeId()
	case interface{ GetVolumeId() string }:
		return req.GetVolumeId()
	default:
		return ""
	}
}

func snapshotOf(req proto.Message) string {
	switch req := req.(type) {
	case *csi.CreateSnapshotRequest:
		return SnapshotID(req.GetName())
	case *csi.CreateVolumeGroupSnapshotRequest:
		return GroupSnapshotID(req.GetName())
	case *csi.DeleteSnapshotRequest:
		return req.GetSnapshotId()
	case groupRequest:
		return req.GetGroupSnapshotId()
	default:
		return ""
	}
}

// snapshotSubject keeps the locks and accounts of snapshots apart from those of volumes.
const snapshotSubject = "snapshot\x00"

// subject names the volume or snapshot that a call is about, if any.
func (c Call) subject() string {
	if c.SnapshotID != "" {
		return snapshotSubject + c.SnapshotID
	}
	return c.VolumeID
}

// exclusive reports whether the call needs its subject to itself.
func (c Call) exclusive() bool { return c.subject() != "" && !c.RPC.observes() }

func capabilitiesOf(req proto.Message) (capabilities []*csi.VolumeCapability, takesThem bool) {
	switch req := req.(type) {
	case *csi.ControllerExpandVolumeRequest, *csi.NodeExpandVolumeRequest:
		if c := capabilityOf(req); c != nil {
			return []*csi.VolumeCapability{c}, true
		}
		return nil, false
	case *csi.GetCapacityRequest:
		return req.GetVolumeCapabilities(), false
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
	switch req := req.(type) {
	case *csi.NodeGetStorageHealthRequest, *csi.ControllerListVolumeHealthRequest:
		return nil, false // there is no volume whose secrets they could carry
	case interface{ GetSecrets() map[string]string }:
		return req.GetSecrets(), true
	default:
		return nil, false
	}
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
