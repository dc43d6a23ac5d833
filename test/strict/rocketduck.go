package strict

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Rocketduck imitates rocketduck's NFS plugin. It neither attaches nor stages. A volume's
// ID is its name, and its parameters are uid, gid and mode. The controller mounts the
// export, so it needs privilege as the node does. See also [Settings.NFSServer].
func Rocketduck() Settings { return Settings{Personality: rocketduck, NoAttach: true, NoStage: true} }

func rocketduckTraits() traits {
	return traits{name: "dev.rocketduck.csi.nfs", volumeID: idIsName, perform: performAsRocketduck}
}

func performAsRocketduck(op *operation) (proto.Message, error) {
	if op.asksFor(isBlock) {
		return nil, status.Error(codes.InvalidArgument, "an export has no block volumes")
	}
	switch req := op.call.Request.(type) {
	case *csi.CreateVolumeRequest:
		return op.createOnExport(req)
	case *csi.DeleteVolumeRequest:
		return &csi.DeleteVolumeResponse{}, op.deleteWith(func() error {
			if err := op.onExport(os.RemoveAll); err != nil {
				return err
			}
			return os.RemoveAll(op.dataPath(op.call.VolumeID))
		})
	case *csi.NodePublishVolumeRequest:
		return &csi.NodePublishVolumeResponse{}, op.publishFromExport(req)
	default:
		return op.perform()
	}
}

func (op *operation) createOnExport(req *csi.CreateVolumeRequest) (proto.Message, error) {
	owner, err := parseOwnership(req.GetParameters(), "")
	if err == nil && !op.pretends() {
		err = op.onExport(func(dir string) error {
			if err := os.MkdirAll(dir, 0o755); err != nil {
				return err
			}
			return owner.apply(dir)
		})
	}
	if err != nil {
		return nil, err
	}
	volumeContext := map[string]string{}
	if mode, given := req.GetParameters()["mode"]; given {
		volumeContext["mode"] = mode
	}
	return op.create(req, volumeContext)
}

// onExport calls f with the volume's directory on the export. It does so in a mount
// namespace of its own, which takes privilege, and of which a kill leaves nothing.
func (op *operation) onExport(f func(dir string) error) error {
	id, s := op.call.VolumeID, op.call.Settings
	if id == "." || id == ".." || strings.Contains(id, "/") {
		return status.Errorf(codes.InvalidArgument, "%q is no directory at the top of the export", id)
	}
	export := op.path("exports", key(id))
	defer op.hideouts.close(export)
	err := op.hideouts.open(op.life, export, func() error {
		if s.NFSServer == "" {
			return f(op.Files(id))
		}
		if err := os.MkdirAll(export, 0o755); err != nil {
			return err
		}
		if err := s.mountNFS("", export, false); err != nil {
			return err
		}
		return f(filepath.Join(export, id))
	})
	if err != nil {
		return fmt.Errorf("Exception calling application: use the export: %w", err) //nolint:staticcheck // Python's words.
	}
	return nil
}

func (op *operation) publishFromExport(req *csi.NodePublishVolumeRequest) error {
	target, s := req.GetTargetPath(), op.call.Settings
	if op.call.NoParentDir {
		return status.Errorf(codes.Unknown, "Exception calling application: [Errno 2] No such file or directory: '%s'", target)
	}
	return op.publishWith(req, func(v *Volume) error {
		if s.NFSServer == "" {
			return bind(op.Files(v.ID), target, req.GetReadonly())
		}
		return s.mountNFS(v.ID, target, req.GetReadonly())
	})
}

// mountNFS mounts a directory of the export. The kernel resolves no names, and finds the
// server by the option addr.
func (s Settings) mountNFS(dir, target string, readOnly bool) error {
	host, export, found := strings.Cut(s.NFSServer, ":/")
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	if !found || err != nil {
		return fmt.Errorf("the NFS server %q is not written as IP:/PATH", s.NFSServer)
	}
	var flags uintptr
	if readOnly {
		flags = unix.MS_RDONLY
	}
	source := host + ":" + path.Join("/", export, dir)
	options := fmt.Sprintf("addr=%s,%s", address, cmp.Or(s.NFSOptions, "vers=4.2"))
	if err := unix.Mount(source, target, "nfs", flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}
