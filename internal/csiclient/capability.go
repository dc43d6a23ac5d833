package csiclient

import (
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-project/berth/internal/model"
)

var accessModes = map[model.AccessMode]csi.VolumeCapability_AccessMode_Mode{
	model.SingleNodeReader:      csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY,
	model.SingleNodeWriter:      csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER,
	model.MultiNodeReader:       csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY,
	model.MultiNodeSingleWriter: csi.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER,
	model.MultiNodeMultiWriter:  csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER,
}

// capability is the one translation that every call uses (G3).
func capability(c model.Capability) *csi.VolumeCapability {
	out := &csi.VolumeCapability{AccessMode: &csi.VolumeCapability_AccessMode{Mode: accessModes[c.Access]}}
	if c.Attachment == model.BlockDevice {
		out.AccessType = &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}
	} else {
		out.AccessType = &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{FsType: c.FSType, MountFlags: c.Flags}}
	}
	return out
}

func capabilities(spec *model.VolumeSpec) []*csi.VolumeCapability {
	var all []*csi.VolumeCapability
	for _, c := range spec.Capabilities() {
		all = append(all, capability(c))
	}
	return all
}

// confirms reports whether a confirmation is about what was asked. Plugins leave
// much out, and what is left out is unverified rather than refused.
func confirms(confirmed, asked []*csi.VolumeCapability) bool {
	return len(confirmed) == 0 || slices.ContainsFunc(confirmed, func(have *csi.VolumeCapability) bool {
		return slices.ContainsFunc(asked, func(want *csi.VolumeCapability) bool { return !contradicts(have, want) })
	})
}

func contradicts(have, want *csi.VolumeCapability) bool {
	mode, fsType := have.GetAccessMode().GetMode(), have.GetMount().GetFsType()
	return mode != csi.VolumeCapability_AccessMode_UNKNOWN && mode != want.GetAccessMode().GetMode() ||
		have.GetBlock() != nil && want.GetBlock() == nil ||
		have.GetMount() != nil && want.GetMount() == nil ||
		fsType != "" && want.GetMount().GetFsType() != "" && fsType != want.GetMount().GetFsType()
}

// capacityRange is absent when the spec sets no bound.
func capacityRange(spec *model.VolumeSpec) *csi.CapacityRange {
	if spec.MinBytes == 0 && spec.MaxBytes == 0 {
		return nil
	}
	return &csi.CapacityRange{RequiredBytes: spec.MinBytes, LimitBytes: spec.MaxBytes}
}

// topologyRequirement is absent unless there is something to say to a plugin that
// asks for it. An empty message counts as present, and some plugins refuse one.
func topologyRequirement(request *model.TopologyRequest, plugin model.PluginInfo) *csi.TopologyRequirement {
	if request == nil || !plugin.HasTopology {
		return nil
	}
	convert := func(places []model.Topology) (all []*csi.Topology) {
		for _, place := range places {
			if len(place) > 0 {
				all = append(all, &csi.Topology{Segments: place})
			}
		}
		return all
	}
	requisite, preferred := convert(request.Required), convert(request.Preferred)
	if requisite == nil && preferred == nil {
		return nil
	}
	return &csi.TopologyRequirement{Requisite: requisite, Preferred: preferred}
}
