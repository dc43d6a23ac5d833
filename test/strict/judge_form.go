package strict

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	maxString = 128
	maxNodeID = 256
	maxMap    = 4 << 10 // and all mount flags together
)

var secretKey = regexp.MustCompile(`^[-\w.]+$`)

// judgeForm finds what is wrong with a request, whatever came before it.
func judgeForm(c *Call) []Breach {
	v := verdict{call: c}
	if !c.Settings.offers(c.Process.Role, c.RPC) {
		v.flagIf(true, "C5", Binding, "this %s does not advertise %s", c.Process.Role, c.RPC)
		return v.breaches
	}
	v.fields(c.Request.ProtoReflect())
	v.capabilities()
	v.secrets()
	v.paths()
	v.features()
	if req, ok := c.Request.(interface{ GetVolumeId() string }); ok {
		v.flagIf(req.GetVolumeId() == "", "C13", Binding, "volume_id is empty")
	}
	switch req := c.Request.(type) {
	case *csi.CreateVolumeRequest:
		v.create(req)
	case *csi.ControllerPublishVolumeRequest:
		v.flagIf(req.GetReadonly() && !c.Settings.PublishReadOnly, "C26", Binding, "readonly is set without PUBLISH_READONLY")
	case *csi.ControllerUnpublishVolumeRequest:
		hasReason := req.GetReason() != csi.ControllerUnpublishVolumeRequest_UNKNOWN
		v.flagIf(hasReason && req.GetNodeId() == "", "C14", Binding, "there is a reason but no node_id")
		v.flagIf(!hasReason && req.GetNodeId() != "", "C14", Recommended, "there is no reason")
	case pageRequest:
		v.flagIf(req.GetMaxEntries() < 0, "C43", Binding, "max_entries is negative")
	case *csi.NodePublishVolumeRequest:
		v.flagIf(readerOnly(req.GetVolumeCapability()) && !req.GetReadonly(), "C27", Binding, "a reader-only mode is published writable")
	case *csi.NodeGetInfoRequest:
		v.flagIf(req.GetControllerGetNodeInfo(), "C5", Binding, "controller_get_node_info is set without NODE_INFO_FROM_CONTROLLER")
	}
	return v.breaches
}

func (v *verdict) create(req *csi.CreateVolumeRequest) {
	banned := func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\n\r", r) }
	v.flagIf(req.GetName() == "" || strings.ContainsFunc(req.GetName(), banned), "C34", Binding, "the name is empty or has a control character")
	if r := req.GetCapacityRange(); r != nil {
		least, limit := r.GetRequiredBytes(), r.GetLimitBytes()
		v.flagIf(least < 0 || limit < 0 || least == 0 && limit == 0 || 0 < limit && limit < least,
			"C35", Binding, "capacity_range is %d to %d", least, limit)
	}
	if source := req.GetVolumeContentSource(); source != nil {
		offered := v.call.Settings.ofController()
		restores := source.GetSnapshot() != nil && slices.Contains(offered, csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT)
		clones := source.GetVolume() != nil && slices.Contains(offered, csi.ControllerServiceCapability_RPC_CLONE_VOLUME)
		v.flagIf(!restores && !clones, "C36", Binding, "volume_content_source is present, and is no snapshot or clone that is advertised")
	}
	if r := req.GetAccessibilityRequirements(); r != nil {
		empty := len(r.GetRequisite())+len(r.GetPreferred()) == 0
		v.flagIf(empty, "C37", Binding, "accessibility_requirements is present but empty")
		v.flagIf(!empty && !v.call.Settings.Topology, "C37", Binding, "accessibility_requirements is present without VOLUME_ACCESSIBILITY_CONSTRAINTS")
	}
}

func (v *verdict) capabilities() {
	capabilities, takesThem := capabilitiesOf(v.call.Request)
	v.flagIf(takesThem && len(capabilities) == 0, "C23", Binding, "no capability is listed")
	for _, c := range capabilities {
		v.flagIf(modeOf(c) == csi.VolumeCapability_AccessMode_UNKNOWN || c.GetAccessType() == nil,
			"C22", Binding, "a capability lacks its access mode, or is neither block nor mount")
		v.flagIf(modeOf(c) > csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER, "C29", Binding, "%s is not advertised", modeOf(c))
		v.flagIf(c.GetMount().GetVolumeMountGroup() != "" && !v.call.Settings.MountGroup, "C30", Practice, "volume_mount_group is set without VOLUME_MOUNT_GROUP")
		v.flagIf(len(strings.Join(c.GetMount().GetMountFlags(), "")) > maxMap, "C33", Binding, "the mount flags exceed %d bytes", maxMap)
	}
}

// missingSecret returns the key of a required secret that the call lacks, if any.
func missingSecret(c *Call) string {
	if secrets, takesThem := secretsOf(c.Request); takesThem {
		for _, key := range slices.Sorted(maps.Keys(c.Settings.Secrets)) {
			if secrets[key] != c.Settings.Secrets[key] {
				return key
			}
		}
	}
	return ""
}

// secrets does not flag a wrong value, which is the user's mistake.
func (v *verdict) secrets() {
	secrets, takesThem := secretsOf(v.call.Request)
	kind := Binding
	if v.call.RPC == Detach {
		kind = Recommended
	}
	for key := range v.call.Settings.Secrets {
		_, present := secrets[key]
		v.flagIf(takesThem && !present, "C31", kind, "the secret %q is missing", key)
	}
	for key := range secrets {
		v.flagIf(!secretKey.MatchString(key), "C31", Binding, "%q is not a valid key for a secret", key)
	}
}

func (v *verdict) paths() {
	c := v.call
	staging, target := stagingOf(c.Request), targetOf(c.Request)
	if c.RPC == Publish || c.RPC == Unpublish {
		v.flagIf(!filepath.IsAbs(target), "C16", Binding, "target_path %q is not absolute", target)
	}
	switch {
	case c.RPC == Publish && c.Settings.NoStage:
		v.flagIf(staging != "", "C5", Binding, "staging_target_path is set without STAGE_UNSTAGE_VOLUME")
	case c.RPC == Publish && staging == "":
		v.flagIf(true, "C17", Binding, "staging_target_path is missing")
	case c.RPC == Publish || c.RPC == Stage || c.RPC == Unstage:
		v.flagIf(!filepath.IsAbs(staging), "C16", Binding, "staging_target_path %q is not absolute", staging)
	}
}

// fields checks every string and map in a message. Paths have no limit.
func (v *verdict) fields(m protoreflect.Message) {
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch name := string(field.Name()); {
		case field.IsMap():
			v.stringMap(name, value.Map())
		case field.Message() != nil && field.IsList():
			for i := range value.List().Len() {
				v.fields(value.List().Get(i).Message())
			}
		case field.Message() != nil:
			v.fields(value.Message())
		case name == "node_id":
			v.flagIf(len(value.String()) > maxNodeID, "C33", Binding, "node_id exceeds %d bytes", maxNodeID)
		case field.Kind() == protoreflect.StringKind && !field.IsList() && !strings.HasSuffix(name, "_path"):
			v.flagIf(len(value.String()) > maxString, "C33", Binding, "%s exceeds %d bytes", name, maxString)
		}
		return true
	})
}

func (v *verdict) stringMap(name string, m protoreflect.Map) {
	size := 0
	m.Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
		size += len(key.String()) + len(value.String())
		v.flagIf(strings.HasPrefix(key.String(), "berth/"), Reserved, Binding, "%s has the reserved key %q", name, key.String())
		return true
	})
	v.flagIf(size > maxMap, "C33", Binding, "%s exceeds %d bytes", name, maxMap)
	v.flagIf(name == "mutable_parameters" && !v.call.Settings.Modify, "C5", Binding, "mutable_parameters is set without MODIFY_VOLUME")
}
