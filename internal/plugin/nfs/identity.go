package nfs

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	pluginName = "nfs.csi.berth"
	// probeTimeout is shorter than an orchestrator waits, so that the reason reaches it.
	probeTimeout = 8 * time.Second
)

type identity struct {
	csi.UnimplementedIdentityServer
	version string
	export  *export
	mounts  claims[struct{}]
	// proven holds from a successful mount until the next failed probe.
	proven atomic.Bool
}

func (i *identity) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: pluginName, VendorVersion: cmp.Or(i.version, "unknown")}, nil
}

func (*identity) GetPluginCapabilities(context.Context, *csi.GetPluginCapabilitiesRequest) (*csi.GetPluginCapabilitiesResponse, error) {
	return &csi.GetPluginCapabilitiesResponse{Capabilities: []*csi.PluginCapability{{
		Type: &csi.PluginCapability_Service_{Service: &csi.PluginCapability_Service{
			Type: csi.PluginCapability_Service_CONTROLLER_SERVICE,
		}},
	}}}, nil
}

func (i *identity) Probe(ctx context.Context, _ *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := i.check(ctx)
	i.proven.Store(err == nil)
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, status.Convert(err).Message())
	}
	return &csi.ProbeResponse{Ready: wrapperspb.Bool(true)}, nil
}

// check mounts the export until that has worked. From then on it only pings, since a
// mount costs the server a session and a line in its log.
func (i *identity) check(ctx context.Context) error {
	if i.proven.Load() {
		_, err := i.export.reach(ctx)
		return err
	}
	release, free := i.mounts.take(struct{}{})
	if !free {
		return i.export.errSilent()
	}
	return i.export.visit(ctx, release, func(*store) error { return nil })
}
