package strict

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Personality names a real plugin. Its preset sets it.
type Personality string

const (
	rocketduck Personality = "rocketduck"
	cinder     Personality = "cinder"
	cernVMFS   Personality = "cvmfs"
	beeGFS     Personality = "beegfs"
	ember      Personality = "ember"
	juiceFS    Personality = "juicefs"
)

type (
	controllerCapability = csi.ControllerServiceCapability_RPC_Type
	nodeCapability       = csi.NodeServiceCapability_RPC_Type
)

// traits are how a personality departs from the plain plugin, which is the zero value.
type traits struct {
	name string
	// These are advertised beside what the settings select.
	services   []csi.PluginCapability_Service_Type
	controller []controllerCapability
	node       []nodeCapability

	volumeID func(name string, parameters map[string]string) string
	nodeID   func(flag string) string

	overlooks      []Duty // whose breach is no reason to refuse a request as malformed
	defaultFSType  string // what an empty fs_type is equal to
	stageChild     string // the entry of the staging directory that is mounted on
	stagesDevices  bool   // a block volume's device is in use from stage to unstage
	makesParents   bool   // of a target
	leavesTarget   bool
	removesStaging bool
	expandsOnline  bool
	sizeUnit       int64 // to which an expansion is rounded up

	// start runs before the socket opens.
	start func(*plugin, Settings) error
	// perform runs between the two moments of a fault.
	perform handler
	// failure is the code of an error that has none. The default is UNKNOWN.
	failure codes.Code
}

func (s Settings) traits() traits {
	switch s.Personality {
	case rocketduck:
		return rocketduckTraits()
	case cinder:
		return cinderTraits()
	case cernVMFS:
		return cernVMFSTraits()
	case beeGFS:
		return beeGFSTraits()
	case ember:
		return emberTraits()
	case juiceFS:
		return juiceFSTraits()
	default:
		return traits{}
	}
}

// VolumeID returns the ID that create gives under these settings.
func (s Settings) VolumeID(name string, parameters map[string]string) string {
	if derive := s.traits().volumeID; derive != nil {
		return derive(name, parameters)
	}
	return VolumeID(name)
}

// NodeID returns the ID that a process reports when it is started with this -node-id.
func (s Settings) NodeID(flag string) string {
	if derive := s.traits().nodeID; derive != nil {
		return derive(flag)
	}
	return flag
}

// stagedAt returns the place of a stage's mount.
func (s Settings) stagedAt(staging string) string {
	if child := s.traits().stageChild; child != "" {
		return filepath.Join(staging, child)
	}
	return staging
}

func (t traits) act(op *operation) (proto.Message, error) {
	if t.perform == nil {
		return op.perform()
	}
	reply, err := t.perform(op)
	if _, coded := status.FromError(err); !coded {
		err = status.Error(cmp.Or(t.failure, codes.Unknown), err.Error())
	}
	return reply, err
}

func idIsName(name string, _ map[string]string) string { return name }

func idIsUUID(name string, _ map[string]string) string { return uuidOf(name) }

func uuidOf(s string) string {
	digits := key(s) + key(key(s))
	return fmt.Sprintf("%s-%s-4%s-8%s-%s", digits[:8], digits[8:12], digits[13:16], digits[17:20], digits[20:])
}

// asksFor reports whether any capability of the request is of that sort.
func (op *operation) asksFor(sort func(*csi.VolumeCapability) bool) bool {
	capabilities, _ := capabilitiesOf(op.call.Request)
	return slices.ContainsFunc(capabilities, sort)
}

func isBlock(c *csi.VolumeCapability) bool { return c.GetBlock() != nil }

// ownership is what a volume's top directory is given at create. -1 leaves a part as it is.
type ownership struct{ uid, gid, mode int }

// parseOwnership reads the parameters uid, gid and mode, each behind the prefix.
func parseOwnership(parameters map[string]string, prefix string) (ownership, error) {
	var invalid error
	number := func(name string, base int) int {
		text, given := parameters[prefix+name]
		if !given {
			return -1
		}
		n, err := strconv.ParseUint(text, base, 31)
		if err != nil {
			invalid = status.Errorf(codes.InvalidArgument, "the parameter %s%s cannot be %q", prefix, name, text)
		}
		return int(n)
	}
	o := ownership{uid: number("uid", 10), gid: number("gid", 10), mode: number("mode", 8)}
	return o, invalid
}

func (o ownership) apply(dir string) error {
	if o.uid >= 0 || o.gid >= 0 {
		if err := os.Chown(dir, o.uid, o.gid); err != nil {
			return err
		}
	}
	if o.mode < 0 {
		return nil
	}
	return os.NewSyscallError("chmod", unix.Chmod(dir, uint32(o.mode)))
}
