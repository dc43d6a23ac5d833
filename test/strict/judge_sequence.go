package strict

import (
	"maps"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"
)

// noticeTime is how long after its caller has gone a call may learn of it.
const noticeTime = 100 * time.Millisecond

// hearing judges a call by what came before it.
type hearing struct {
	verdict
	*ledger
	volume *account
	place  place
}

func (l *ledger) judgeSequence(c *Call) []Breach {
	p, undo := placeOf(c)
	h := hearing{verdict{call: c}, l, l.account(c.subject()), p}
	h.repetition()
	if req, ok := c.Request.(pageRequest); ok {
		token := req.GetStartingToken()
		h.flagIf(token != "" && !l.tokens[token], "C43", Binding, "the starting_token %q was never a next_token", token)
	}
	if c.subject() == "" || !c.Settings.offers(c.Process.Role, c.RPC) {
		return h.verdict.breaches
	}
	h.overlap()
	h.identifiers()
	h.features()
	switch {
	case c.RPC == Delete:
		h.undone(Recommended, func(place) bool { return true })
	case undo:
		h.goingDown()
	case p.level != 0:
		h.goingUp()
		h.capability()
		h.directories()
		h.sharing()
	}
	return h.verdict.breaches
}

// overlap excuses a call if nobody awaits the earlier one. One whose process was
// killed has lost the volume's lock, and is not overlapped at all.
func (h *hearing) overlap() {
	if earlier := h.volume.running; h.call.Overlaps && earlier != nil && !apart(earlier, h.call) {
		gone := !earlier.Abandoned.IsZero() && earlier.Abandoned.Before(h.call.Began.Add(noticeTime))
		h.flagIf(!gone, "C9", Binding, "it overlaps %s, whose caller is still waiting", earlier.RPC)
	}
}

// apart reports whether nobody could have ordered two calls: one is made by a node, and
// the other concerns another node, or gives up on that one.
func apart(a, b *Call) bool {
	p, q := scopeOf(a), scopeOf(b)
	if p.level == 0 || q.level == 0 || max(p.level, q.level) == attachment {
		return false
	}
	return p.node != q.node || cutsOff(a, q) || cutsOff(b, p)
}

func (h *hearing) repetition() {
	c := h.call
	same := func(earlier *Call) bool {
		return earlier.Process.ID == c.Process.ID && proto.Equal(earlier.Request, c.Request)
	}
	if i := slices.IndexFunc(h.volume.refused, same); i >= 0 {
		h.flagIf(true, dutyToFix(h.volume.refused[i]), Binding, "it repeats a request that got %s", h.volume.refused[i].Code)
	}
	if earlier := h.volume.create; c.RPC == Create && earlier != nil {
		h.flagIf(!sameButForSecrets(earlier.Request, c.Request), "C10", Binding, "it differs from the create that it retries")
	}
}

func (h *hearing) identifiers() {
	c := h.call
	if named := h.accounts[c.Settings.VolumeID(c.VolumeID, nil)]; named != nil {
		h.flagIf(named.exists && !h.account(c.VolumeID).exists, "C13", Binding, "volume_id is the volume's name, and not its ID")
	}
	if h.place.level == attachment {
		h.flagIf(!h.nodes[h.place.node], "C13", Binding, "no node has reported the node_id %q", h.place.node)
	}
	if req, ok := c.Request.(interface{ GetVolumeContext() map[string]string }); ok && h.volume.exists {
		h.flagIf(!maps.Equal(req.GetVolumeContext(), h.volume.context), "C15", Binding,
			"volume_context is %v, and not %v", req.GetVolumeContext(), h.volume.context)
	}
}

// below returns the steps that must come before this one.
func (h *hearing) below() []place {
	var places []place
	if h.place.level > attachment && !h.call.Settings.NoAttach {
		places = append(places, place{level: attachment, node: h.place.node})
	}
	if h.place.level > staging && !h.call.Settings.NoStage {
		places = append(places, place{level: staging, node: h.place.node})
	}
	return places
}

func (h *hearing) goingUp() {
	c := h.call
	h.flagIf(h.volume.create != nil, "C6", Binding, "the create has not succeeded")
	var want map[string]string
	inOrder := true
	for _, p := range h.below() {
		s := h.volume.steps[p]
		if s == nil || s.success == nil {
			h.flagIf(true, "C6", Binding, "the %s on node %s has not succeeded", p.level, p.node)
			inOrder = false
			continue
		}
		before, now := capabilityOf(s.success.Request), capabilityOf(c.Request)
		if p.level == attachment {
			before, now = withoutGroup(before), withoutGroup(now)
		}
		h.flagIf(!proto.Equal(before, now), "C24", Recommended, "the capability differs from the %s's", p.level)
		if reply, ok := s.success.Response.(*csi.ControllerPublishVolumeResponse); ok {
			want = reply.GetPublishContext()
		}
	}
	if req, ok := c.Request.(interface{ GetPublishContext() map[string]string }); ok && inOrder {
		h.flagIf(!maps.Equal(req.GetPublishContext(), want), "C15", Binding, "publish_context is %v, and not %v", req.GetPublishContext(), want)
	}
	if s := h.volume.steps[h.place]; s != nil && (s.wasUp || !final(s.attempt)) {
		h.flagIf(!sameButForSecrets(s.attempt.Request, c.Request), "C10", Binding, "it differs from the call that it repeats")
	}
}

// capability lets mount options be added after create, unless the plugin is as strict as Ember.
func (h *hearing) capability() {
	c := capabilityOf(h.call.Request)
	covers := func(listed *csi.VolumeCapability) bool {
		if h.call.Settings.SameCapability {
			return h.call.Settings.alike(listed, c)
		}
		fsType := listed.GetMount().GetFsType()
		return modeOf(listed) == modeOf(c) && (listed.GetBlock() == nil) == (c.GetBlock() == nil) &&
			(fsType == "" || fsType == c.GetMount().GetFsType())
	}
	h.flagIf(len(h.volume.listed) > 0 && !slices.ContainsFunc(h.volume.listed, covers), "C23", Practice, "create did not list this capability")
}

func (h *hearing) directories() {
	c := h.call
	path := stagingOf(c.Request)
	h.flagIf(c.NoStagingDir, "C17", Binding, "the staging directory %s does not exist", path)
	h.flagIf(c.NoParentDir, "C18", Binding, "the parent of %s does not exist", h.place.target)
	h.flagIf(c.TargetExists && !h.targets[h.place.target], "C18", Binding, "the target %s was not made by the plugin", h.place.target)
	if s := h.volume.steps[place{level: staging, node: h.place.node}]; s != nil && path != "" {
		h.flagIf(path != stagingOf(s.attempt.Request), "C17", Binding, "the volume has a second staging path, %s", path)
	}
	for id, other := range h.accounts {
		if s := other.steps[h.place]; s != nil && id != c.VolumeID {
			h.flagIf(c.RPC == Stage && path == stagingOf(s.attempt.Request), "C17", Binding, "volume %s is staged at %s too", id, path)
			h.flagIf(c.RPC == Publish, "C19", Binding, "volume %s is published at %s too", id, h.place.target)
		}
	}
}

// sharing holds a new step against the others, counting those whose outcome is unknown.
func (h *hearing) sharing() {
	if h.volume.steps[h.place] != nil {
		return
	}
	mine := capabilityOf(h.call.Request)
	for p, s := range h.volume.steps {
		theirs := capabilityOf(s.attempt.Request)
		exclusive := !multiNode(mine) || !multiNode(theirs)
		if p.node == h.place.node {
			h.flagIf(exclusive && p.level == publication && h.place.level == publication,
				"C28", Binding, "a single-node volume is published at %s already", p.target)
			continue
		}
		h.flagIf(exclusive && p.level == h.place.level, "C27", Binding, "a single-node volume has its %s on node %s", p.level, p.node)
		oneWriter := slices.Contains([]accessMode{modeOf(mine), modeOf(theirs)}, csi.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER)
		h.flagIf(oneWriter && writes(h.call) && writes(s.attempt), "C27", Binding, "node %s is the volume's writer", p.node)
	}
}

func writes(c *Call) bool {
	req, ok := c.Request.(*csi.NodePublishVolumeRequest)
	return ok && !req.GetReadonly()
}

func (h *hearing) goingDown() {
	c := h.call
	if s := h.volume.steps[h.place]; s != nil && c.RPC == Unstage {
		path := stagingOf(s.attempt.Request)
		h.flagIf(stagingOf(c.Request) != path, "C19", Binding, "the volume was staged at %s", path)
		byPlugin := c.Settings.traits().removesStaging && s.success == nil
		h.flagIf(stagingOf(c.Request) == path && c.NoStagingDir && s.wasUp && !byPlugin, "C20", Practice, "%s was removed before the unstage succeeded", path)
	}
	h.undone(Binding, func(p place) bool { return p.node == h.place.node && p.level > h.place.level && !cutsOff(c, p) })
}

// undone flags each of the selected steps that has not been undone.
func (h *hearing) undone(kind Kind, selected func(place) bool) {
	for p, s := range h.volume.steps {
		switch {
		case !selected(p):
		case !s.wasUp:
			h.flagIf(true, "C11", Binding, "a failed or unanswered %s on node %s has not been undone", p.level, p.node)
		case h.call.RPC == Unstage && s.success != nil:
			h.flagIf(true, "C8", kind, "the stage still has a user at %s", p.target)
		default:
			h.flagIf(true, "C7", kind, "the %s on node %s has not been undone", p.level, p.node)
		}
	}
}
