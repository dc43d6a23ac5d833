package strict

import (
	"maps"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
)

// level orders the steps that lead to a mount.
type level int

const (
	attachment level = iota + 1
	staging
	publication
)

func (l level) String() string { return [...]string{"", "attachment", "stage", "publication"}[l] }

// place identifies a step of one volume.
type place struct {
	level  level
	node   string
	target string // of a publication
}

// placeOf returns the step that a call does or undoes. The level is zero for other calls.
func placeOf(c *Call) (p place, undo bool) {
	switch req := c.Request.(type) {
	case *csi.ControllerPublishVolumeRequest:
		return place{level: attachment, node: req.GetNodeId()}, false
	case *csi.ControllerUnpublishVolumeRequest:
		return place{level: attachment, node: req.GetNodeId()}, true
	case *csi.NodeStageVolumeRequest, *csi.NodeUnstageVolumeRequest:
		return place{level: staging, node: c.Process.NodeID}, c.RPC == Unstage
	case *csi.NodePublishVolumeRequest, *csi.NodeUnpublishVolumeRequest:
		return place{publication, c.Process.NodeID, targetOf(c.Request)}, c.RPC == Unpublish
	default:
		return place{}, false
	}
}

// step exists from its first attempt until an undo has succeeded.
type step struct {
	attempt *Call // the latest
	success *Call // the latest, unless an undo has been tried since
	wasUp   bool
}

// account is what the orchestrator has been told about one volume.
type account struct {
	exists  bool
	context map[string]string
	listed  []*csi.VolumeCapability // at create, or validated since
	steps   map[place]*step
	running *Call   // the last to hold the volume's lock
	create  *Call   // the last create, if its outcome is unknown
	refused []*Call // not to be repeated until something has been undone
	growth
}

// ledger follows the journal, and knows at each entry what the orchestrator could know.
type ledger struct {
	accounts map[string]*account
	nodes    map[string]bool
	targets  map[string]bool // those that the plugin may have made
	tokens   map[string]bool // every next_token
	breaches []Breach

	snapshots map[string]*csi.Snapshot // as replies have shown them
	mounted   map[[2]string]bool       // each volume ID and path that has been up
}

func replay(h history) *ledger {
	l := &ledger{accounts: map[string]*account{}, nodes: map[string]bool{}, targets: map[string]bool{}, tokens: map[string]bool{}}
	l.snapshots, l.mounted = map[string]*csi.Snapshot{}, map[[2]string]bool{}
	for _, e := range h.entries {
		switch c := h.calls[e.Call]; {
		case e.Started != nil:
			l.breaches = append(l.breaches, judgeStart(*e.Started)...)
			if e.Started.Role != Controller {
				l.nodes[e.Started.NodeID] = true
			}
		case e.Seeded != nil:
			a := l.account(e.Seeded.ID)
			a.exists, a.context, a.refused, a.size = true, e.Seeded.Context, nil, e.Seeded.Size
		case e.Began != nil:
			l.breaches = slices.Concat(l.breaches, judgeForm(c), l.judgeSequence(c))
			l.begin(c)
		case e.Ended != nil && c.Answered():
			l.answer(c)
		}
	}
	return l
}

func (l *ledger) account(id string) *account {
	if l.accounts[id] == nil {
		l.accounts[id] = &account{steps: map[place]*step{}}
	}
	return l.accounts[id]
}

func (l *ledger) begin(c *Call) {
	l.beginFeature(c)
	a := l.account(c.subject())
	if !c.Overlaps && !c.RPC.observes() {
		a.running = c
	}
	p, undo := placeOf(c)
	switch s := a.steps[p]; {
	case !c.Settings.offers(c.Process.Role, c.RPC):
	case c.RPC == Create && !a.exists:
		a.create = c
	case undo && s != nil:
		s.success = nil
	case undo || p.level == 0:
	case s != nil:
		s.attempt = c
	default:
		a.steps[p] = &step{attempt: c}
	}
	if c.RPC == Publish {
		l.targets[p.target] = true
	}
}

func (l *ledger) answer(c *Call) {
	a := l.account(c.subject())
	if c.Code != codes.OK {
		if dutyToFix(c) != "" && (c.subject() != "" || c.Code == codes.Unimplemented && c.RPC != Probe) {
			a.refused = append(a.refused, c)
		}
		if cuts := c.RPC == CreateSnapshot || c.RPC == CreateGroupSnapshot; c.RPC == Create && final(c) || cuts && (final(c) || c.Code == codes.ResourceExhausted) {
			a.create = nil
		}
		return
	}
	l.answerFeature(c)
	capabilities, _ := capabilitiesOf(c.Request)
	switch p, undo := placeOf(c); {
	case c.RPC == Create:
		a.exists, a.create, a.listed = true, nil, append(a.listed, capabilities...)
		a.context = c.Response.(*csi.CreateVolumeResponse).GetVolume().GetVolumeContext()
	case c.RPC == Validate && len(a.listed) > 0:
		a.listed = append(a.listed, capabilities...)
	case c.RPC == Delete:
		delete(l.accounts, c.VolumeID)
	case undo:
		a.refused = nil
		maps.DeleteFunc(a.steps, func(other place, _ *step) bool { return other == p || cutsOff(c, other) })
		if c.Fault == "" && !c.Settings.traits().leavesTarget {
			delete(l.targets, p.target)
		}
	case a.steps[p] != nil:
		a.steps[p].success, a.steps[p].wasUp = c, true
	}
}

// cutsOff reports whether c is a detach that gives up on the node of a step.
func cutsOff(c *Call, p place) bool {
	req, ok := c.Request.(*csi.ControllerUnpublishVolumeRequest)
	return ok && req.GetNodeId() == p.node &&
		(req.GetReason() == csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_TIMEOUT ||
			req.GetReason() == csi.ControllerUnpublishVolumeRequest_NODE_OUT_OF_SERVICE)
}

// dutyToFix names the duty that forbids repeating a failed call unchanged, if one does.
func dutyToFix(c *Call) Duty {
	p, undo := placeOf(c)
	switch {
	case c.Code == codes.InvalidArgument, c.Code == codes.Unimplemented:
		return "C51"
	case c.Code == codes.AlreadyExists && (c.RPC == Create || p.level != 0 && !undo), c.Code == codes.OutOfRange && c.RPC == Create, mustChange(c):
		return "C52"
	default:
		return ""
	}
}

// final reports whether the call was refused in a way that invites another request.
func final(c *Call) bool {
	return c.Answered() && (dutyToFix(c) != "" || slices.Contains([]codes.Code{
		codes.FailedPrecondition, codes.NotFound, codes.Unauthenticated, codes.PermissionDenied,
	}, c.Code))
}
