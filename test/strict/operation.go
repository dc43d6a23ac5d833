package strict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// operation is a call under way.
type operation struct {
	*plugin
	call    Call
	fault   armedFault
	refusal error    // why it will have no effect
	busy    *os.File // the lock on its volume
}

// handler answers a call.
type handler func(*operation) (proto.Message, error)

func (p *plugin) intercept(ctx context.Context, req any, info *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
	request := req.(proto.Message)
	op := &operation{plugin: p, call: Call{
		ID:  CallID(fmt.Sprintf("%s-%d", p.ID, p.callCount.Add(1))),
		RPC: RPC(path.Base(info.FullMethod)), Process: p.Process, Request: request,
	}}
	if err := p.locked(op.begin); err != nil {
		op.releaseVolume()
		return nil, status.Errorf(codes.Internal, "record the call: %v", err)
	}
	abandoned := make(chan error, 1)
	stopWatching := context.AfterFunc(ctx, func() { abandoned <- p.note(entry{Call: op.call.ID, Abandoned: true}) })

	reply, failure := op.call.Settings.withQuirks((*operation).run)(op)

	var err error
	if !stopWatching() {
		err = <-abandoned
	}
	if err = errors.Join(err, p.locked(func() error { return op.end(reply, failure) })); err != nil {
		return nil, status.Errorf(codes.Internal, "record the call: %v", err)
	}
	return reply, failure
}

// begin and end run under the back end's lock, so the journal shows exactly who held a volume.
func (op *operation) begin() (err error) {
	c := &op.call
	if c.Settings, err = op.settings(); err != nil {
		return err
	}
	c.VolumeID, c.SnapshotID = c.Settings.subject(c.Request), snapshotOf(c.Request)
	if staging := stagingOf(c.Request); staging != "" && !c.RPC.observes() {
		c.NoStagingDir = !isDir(staging) && !isDeadMount(staging)
	}
	if target := targetOf(c.Request); c.RPC == Publish {
		c.NoParentDir, c.TargetExists = !isDir(filepath.Dir(target)), exists(target)
	}
	if c.exclusive() {
		if op.busy, err = tryLock(op.busyPath(c.subject())); err != nil {
			return err
		}
		c.Overlaps = op.busy == nil
	}
	if op.refusal = refusalOf(c); op.refusal == nil {
		if op.fault, err = op.drawFault(c); err != nil {
			return err
		}
	}
	return op.note(entry{Call: c.ID, Began: &beginning{
		RPC: c.RPC, Process: op.ID, Request: message{c.Request}, Fault: op.fault.ID, circumstances: c.circumstances,
	}})
}

func (op *operation) end(reply proto.Message, failure error) error {
	defer op.releaseVolume()
	outcome := status.Convert(failure)
	ended := &ending{Code: outcome.Code(), Message: outcome.Message()}
	if failure == nil {
		ended.Response = message{reply}
	}
	return op.note(entry{Call: op.call.ID, Ended: ended})
}

func (op *operation) releaseVolume() {
	if op.busy != nil {
		unlock(op.busy)
	}
}

// refusalOf returns the error for a call that is not to be performed.
func refusalOf(c *Call) error {
	if !c.Settings.offers(c.Process.Role, c.RPC) {
		return status.Errorf(codes.Unimplemented, "this %s does not offer %s", c.Process.Role, c.RPC)
	}
	if key := missingSecret(c); key != "" {
		return status.Errorf(codes.Unauthenticated, "the secret %q is missing or wrong", key)
	}
	for _, breach := range judgeForm(c) {
		if breach.Kind == Binding && !c.Settings.Lenient && !slices.Contains(c.Settings.traits().overlooks, breach.Duty) {
			return status.Error(codes.InvalidArgument, breach.Text)
		}
	}
	if c.Overlaps {
		return status.Errorf(codes.Aborted, "another operation on volume %s is under way", cmp.Or(c.SnapshotID, c.VolumeID))
	}
	return nil
}

// run performs the call, as far as its fault lets it.
func (op *operation) run() (proto.Message, error) {
	if op.refusal != nil {
		return nil, op.refusal
	}
	if err := op.suffer(Before); err != nil {
		return nil, err
	}
	reply, err := op.call.Settings.traits().act(op)
	return reply, cmp.Or(op.suffer(After), err)
}

func (op *operation) suffer(now Moment) error {
	f := op.fault
	if f.ID == "" || f.When != now {
		return nil
	}
	err := pause(op.life, f.Delay)
	if err == nil && f.Hold {
		err = errors.Join(
			op.note(entry{Call: op.call.ID, Held: true}),
			poll(op.life, func() (bool, error) { return !exists(op.faultPath(f.ID)), nil }))
	}
	if err != nil {
		return status.Errorf(codes.Unavailable, "interrupted: %v", err)
	}
	return status.Error(f.Code, cmp.Or(f.Message, "injected fault"))
}

// perform is the plain behaviour, to which a personality leaves all that it does not change.
func (op *operation) perform() (proto.Message, error) {
	switch req := op.call.Request.(type) {
	case *csi.CreateVolumeRequest:
		return op.create(req, map[string]string{"pool": key(req.GetName())})
	case *csi.DeleteVolumeRequest:
		return &csi.DeleteVolumeResponse{}, op.delete()
	case *csi.ValidateVolumeCapabilitiesRequest:
		return op.validate(req)
	case *csi.ControllerPublishVolumeRequest:
		return op.attach(req)
	case *csi.ControllerUnpublishVolumeRequest:
		return &csi.ControllerUnpublishVolumeResponse{}, op.detach(req)
	case *csi.ListVolumesRequest:
		return op.list(req)
	case *csi.NodeStageVolumeRequest:
		return &csi.NodeStageVolumeResponse{}, op.stage(req)
	case *csi.NodeUnstageVolumeRequest:
		return &csi.NodeUnstageVolumeResponse{}, op.unstage(req)
	case *csi.NodePublishVolumeRequest:
		return &csi.NodePublishVolumeResponse{}, op.publish(req)
	case *csi.NodeUnpublishVolumeRequest:
		return &csi.NodeUnpublishVolumeResponse{}, op.unpublish(req)
	default:
		return op.performFeature()
	}
}
