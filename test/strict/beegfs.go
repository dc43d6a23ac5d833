package strict

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

const (
	beeGFSScheme = "beegfs://"
	clientConf   = "beegfs-client.conf"
	connAuth     = "connAuthFile"
)

// BeeGFS imitates the BeeGFS driver. It writes configuration in its own view of the file
// system, and has it read, and every mount made, by a program chrooted in /host. So it needs
// the host's root there with shared propagation, and the flags of [BeeGFSFiles]. Create
// needs the parameters sysMgmtdHost and volDirBasePath, and refuses those it does not know.
func BeeGFS() Settings { return Settings{Personality: beeGFS, NoAttach: true} }

// BeeGFSFiles are the paths that a process of [BeeGFS] is started with.
type BeeGFSFiles struct {
	Host     string // -host-root, by default /host
	DataDir  string // -cs-data-dir, which must have one path for the plugin and the host
	Template string // -client-conf-template-path
	Config   string // -config-path, optional
	ConnAuth string // -connauth-path, optional
}

func beeGFSTraits() traits {
	return traits{
		name:       "beegfs.csi.netapp.com",
		controller: []controllerCapability{csi.ControllerServiceCapability_RPC_EXPAND_VOLUME},
		volumeID: func(name string, parameters map[string]string) string {
			return beeGFSScheme + parameters["sysMgmtdHost"] + path.Join("/", parameters["volDirBasePath"], name)
		},
		overlooks: []Duty{"C37"}, stageChild: "mount", makesParents: true, expandsOnline: true,
		start: startAsBeeGFS, perform: performAsBeeGFS, failure: codes.Internal,
	}
}

func startAsBeeGFS(p *plugin, _ Settings) error {
	f := p.beegfs
	if f.DataDir == "" || f.Template == "" {
		return errors.New("-cs-data-dir and -client-conf-template-path are required")
	}
	for _, file := range []string{f.Template, f.Config, f.ConnAuth} {
		if _, err := os.Stat(file); file != "" && err != nil {
			return err
		}
	}
	return p.onHost(hostProbe)
}

func performAsBeeGFS(op *operation) (proto.Message, error) {
	if op.asksFor(isBlock) {
		const why = "only mount volumes are supported"
		if op.call.RPC == Validate {
			return op.decline(why)
		}
		return nil, status.Error(codes.InvalidArgument, why)
	}
	switch req := op.call.Request.(type) {
	case *csi.CreateVolumeRequest:
		return op.createThroughHost(req)
	case *csi.ValidateVolumeCapabilitiesRequest:
		reply, err := op.validate(req)
		reply.Confirmed.Parameters = nil
		return reply, err
	case *csi.NodeStageVolumeRequest:
		return &csi.NodeStageVolumeResponse{}, op.stageThroughHost(req)
	case *csi.NodeUnstageVolumeRequest:
		return &csi.NodeUnstageVolumeResponse{}, op.unstageThroughHost(req)
	case *csi.NodePublishVolumeRequest:
		return &csi.NodePublishVolumeResponse{}, op.publishWith(req, func(*Volume) error {
			action := hostBind
			if req.GetReadonly() {
				action = hostBindReadOnly
			}
			return op.onHost(action, op.call.Settings.stagedAt(req.GetStagingTargetPath()), req.GetTargetPath())
		})
	case *csi.NodeUnpublishVolumeRequest:
		return &csi.NodeUnpublishVolumeResponse{}, op.unpublishWith(req, func(target string) error { return op.onHost(hostUnmount, target) })
	default:
		return op.perform()
	}
}

func checkBeeGFSParameters(parameters map[string]string) error {
	for name := range parameters {
		group, _, _ := strings.Cut(name, "/")
		if name != "sysMgmtdHost" && name != "volDirBasePath" && group != "stripePattern" && group != "permissions" {
			return status.Errorf(codes.InvalidArgument, "the parameter %s is not known", name)
		}
	}
	if parameters["sysMgmtdHost"] == "" || parameters["volDirBasePath"] == "" {
		return status.Error(codes.InvalidArgument, "the parameters sysMgmtdHost and volDirBasePath are required")
	}
	return nil
}

func (op *operation) createThroughHost(req *csi.CreateVolumeRequest) (proto.Message, error) {
	if err := checkBeeGFSParameters(req.GetParameters()); err != nil {
		return nil, err
	}
	owner, err := parseOwnership(req.GetParameters(), "permissions/")
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(op.beegfs.DataDir, key(op.call.VolumeID))
	defer os.RemoveAll(dir)
	if err := errors.Join(os.MkdirAll(dir, 0o750), op.writeClientFiles(dir)); err != nil {
		return nil, err
	}
	if err := op.onHost(hostCtl, filepath.Join(dir, clientConf)); err != nil {
		return nil, err
	}
	reply, err := op.create(req, nil)
	if err != nil {
		return nil, err
	}
	reply.Volume.CapacityBytes, reply.Volume.AccessibleTopology = 0, nil
	return reply, unlessMissing(owner.apply(op.Files(op.call.VolumeID)))
}

// writeClientFiles writes the volume's configuration, and any credentials, into dir.
func (op *operation) writeClientFiles(dir string) error {
	template, err := os.ReadFile(op.beegfs.Template)
	if err != nil {
		return err
	}
	host, _, _ := strings.Cut(strings.TrimPrefix(op.call.VolumeID, beeGFSScheme), "/")
	conf := fmt.Appendf(template, "\nsysMgmtdHost = %s\n", host)
	if err := os.WriteFile(filepath.Join(dir, clientConf), conf, 0o644); err != nil || op.beegfs.ConnAuth == "" {
		return err
	}
	secret, err := os.ReadFile(op.beegfs.ConnAuth)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, connAuth), secret, 0o600)
}

func (op *operation) stageThroughHost(req *csi.NodeStageVolumeRequest) error {
	v, err := op.recordStage(req)
	if err != nil {
		return err
	}
	staging := req.GetStagingTargetPath()
	staged := op.call.Settings.stagedAt(staging)
	if err := errors.Join(op.writeClientFiles(staging), makeTarget(staged, req.GetVolumeCapability())); err != nil {
		return err
	}
	return op.mountOnce(staged, func() error {
		return op.onHost(hostMount, filepath.Join(staging, clientConf), op.Files(v.ID), staged)
	})
}

// unstageThroughHost empties the staging directory, whoever put things there.
func (op *operation) unstageThroughHost(req *csi.NodeUnstageVolumeRequest) error {
	staging := req.GetStagingTargetPath()
	entries, err := os.ReadDir(staging)
	if err != nil {
		return fmt.Errorf("clean up the staging directory: %w", err)
	}
	if v, err := op.volume(); err == nil && op.publishedHere(v) {
		return fmt.Errorf("refused to unmount %s while it is bound elsewhere", staging)
	}
	return op.unstageWith(req, func(staged string) error {
		if err := op.onHost(hostUnmount, staged); err != nil {
			return err
		}
		// This fails on a mount that is still there, before anything could erase the data in it.
		if err := unlessMissing(os.Remove(staged)); err != nil {
			return err
		}
		for _, entry := range entries {
			if err := os.RemoveAll(filepath.Join(staging, entry.Name())); err != nil {
				return err
			}
		}
		return nil
	})
}
