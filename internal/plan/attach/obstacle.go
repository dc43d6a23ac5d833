package attach

import (
	"slices"
	"strconv"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// obstacle says what keeps the allocation from becoming a user (G2). On its own
// node, an excluding user is in the way until it is unpublished; on another, until
// the attachment is gone or has passed to others.
func obstacle(s model.State, a *model.Alloc, claim model.Claim) *problem.Problem {
	for other, held := range s.Claims(claim.Handle) {
		at := s.Attachment(claim.Handle, other.Node)
		if at == nil || other.ID == a.ID || !claim.Excludes(held) {
			continue
		}
		if at.Serves(other.ID) || other.Node != a.Node && slices.Contains(at.Former, other.ID) {
			return held.InUseBy(other, s.NodeName(other.Node), claim.Volume).
				Fix("That allocation must end first; `berth alloc status %s` shows how far it is.", other.ID.Short())
		}
	}
	for at := range s.HandleAttachments(claim.Handle) {
		if at.Stray && at.Phase != model.Stale {
			return problem.New(problem.VolumeInUse, "a use on node %s that the servers did not know of must be undone first", s.NodeName(at.Node)).
				Fix("`berth volume status` shows how far that is.")
		}
	}
	at := s.Attachment(claim.Handle, a.Node)
	if at != nil && (at.Phase != model.Attaching && at.Phase != model.Attached || !at.Capability.Equal(claim.Capability)) {
		return problem.New(problem.VolumeInUse, "its earlier use on this node must be undone first").
			Fix("`berth volume status` shows how far that is.")
	}
	if v := s.Volume(claim.Volume); v != nil {
		_, why := s.Credentials(v.Key.Namespace, &v.Spec)
		return why
	}
	return nil
}

// attached counts the plugin's attachments on the node, those on their way out included.
func attached(s model.State, node model.NodeID, plugin model.PluginID) (count int64) {
	for at := range s.NodeAttachments(node) {
		if at.Handle.Plugin == plugin {
			count++
		}
	}
	return count
}

// describe freezes a new attachment, or says what it must wait for.
func describe(s model.State, node model.NodeID, claim model.Claim) (*model.Attachment, *problem.Problem) {
	instance, why := model.NodeService(s.Node(node).Plugins, claim.Handle.Plugin)
	if why != nil {
		return nil, why
	}
	if limit := instance.Info.MaxVolumes; limit > 0 && attached(s, node, instance.ID) >= limit {
		return nil, instance.Full()
	}
	if why := growingOffline(s, claim.Handle); why != nil {
		return nil, why
	}
	v := s.Volume(claim.Volume)
	at := &model.Attachment{
		Handle: claim.Handle, Node: node, Phase: model.Attached, Volume: claim.Volume,
		Capability: claim.Capability, VolumeContext: v.Storage.Context, CSINode: instance.Info.CSINode,
		Topologies: v.Storage.Topologies, Lease: v.Spec.Lease, Trial: v.Spec.Trial,
	}
	refresh(s, at)
	if gid := v.Spec.Ownership.GID; gid != nil && instance.Info.MountGroup && claim.Capability.Attachment == model.FileSystem {
		at.MountGroup = strconv.Itoa(*gid)
	}
	_, controller, why := s.ControllerFor(at.Errand())
	if why != nil {
		// Only a controller can say whether it attaches. A plugin that is deployed
		// without one is used without one.
		mayAttach := !v.Storage.Made && s.Declared(claim.Handle.Plugin, model.ControllerPlugin)
		if v.Storage.NeedsAttach || mayAttach {
			return nil, why
		}
		return at, nil
	}
	if !controller.Info.Attaches {
		return at, nil
	}
	if at.CSINode == "" {
		// A detach without a node would detach every node (CSI, ControllerUnpublishVolume).
		return nil, problem.New(problem.PluginUnsupported, "plugin %q attaches volumes, but gives this node no ID", instance.ID).
			Fix("Set the node ID in the plugin's job.")
	}
	if why := s.Twin(node, instance); why != nil {
		return nil, why
	}
	at.Phase, at.NeedsAttach = model.Attaching, true
	at.ReadOnly = controller.Info.AttachesReadOnly && claim.Capability.Access.ReaderOnly()
	return at, nil
}
