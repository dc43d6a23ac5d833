package local

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/service"
)

const (
	defaultSize  = 1024 * mib
	minBlockSize = mib
	sectorSize   = 512
)

func noParameters(parameters map[string]string) error {
	if len(parameters) > 0 {
		return status.Errorf(codes.InvalidArgument, "unknown parameters %q: the local plugin takes none", slices.Sorted(maps.Keys(parameters)))
	}
	return nil
}

// checkCapability accepts the multi-node modes too: topology keeps all users on one node.
func checkCapability(c *csi.VolumeCapability) error {
	if err := service.CheckAccessMode(c); err != nil {
		return err
	}
	if c.GetBlock() != nil {
		return nil
	}
	if c.GetMount() == nil {
		return status.Error(codes.InvalidArgument, "a capability must ask for either block or mount")
	}
	_, err := filesystemNamed(c.GetMount().GetFsType())
	return cmp.Or(err, checkFlags(c.GetMount().GetMountFlags()))
}

// checkFlags refuses flags that would turn a mount into another operation.
func checkFlags(flags []string) error {
	for i, flag := range flags {
		for option := range strings.SplitSeq(flag, ",") {
			switch option {
			case "remount", "bind", "rbind", "private", "rprivate", "shared", "rshared", "slave", "rslave", "unbindable", "runbindable":
				return status.Errorf(codes.InvalidArgument, "mount flag number %d is not an option of a file system", i+1)
			}
		}
	}
	return nil
}

// needs is what a list of capabilities asks of one volume.
type needs struct {
	mount  bool
	fsType string // empty unless a capability names one
}

func needsOf(capabilities []*csi.VolumeCapability) (needs, error) {
	if len(capabilities) == 0 {
		return needs{}, status.Error(codes.InvalidArgument, "volume_capabilities is required")
	}
	var n needs
	for _, c := range capabilities {
		if err := checkCapability(c); err != nil {
			return needs{}, err
		}
		fsType := c.GetMount().GetFsType()
		if fsType != "" && n.fsType != "" && fsType != n.fsType {
			return needs{}, status.Errorf(codes.InvalidArgument, "one volume cannot be both %s and %s", n.fsType, fsType)
		}
		n = needs{mount: n.mount || c.GetMount() != nil, fsType: cmp.Or(n.fsType, fsType)}
	}
	return n, nil
}

// sizeFor picks a size in whole sectors, within the range and large enough for what it will hold.
func sizeFor(r *csi.CapacityRange, content string, minimum int64) (int64, error) {
	least, limit := r.GetRequiredBytes(), cmp.Or(r.GetLimitBytes(), math.MaxInt64)
	if least < 0 || limit < least {
		return 0, status.Errorf(codes.InvalidArgument, "%d to %d bytes is not a range of sizes", least, r.GetLimitBytes())
	}
	if limit < minimum {
		return 0, status.Errorf(codes.OutOfRange, "%s needs at least %d MiB, and the limit is %d bytes", content, minimum/mib, limit)
	}
	largest := limit - limit%sectorSize
	if least > largest {
		return 0, status.Errorf(codes.OutOfRange, "no multiple of %d lies between %d and %d bytes", sectorSize, least, limit)
	}
	size := max(cmp.Or(least, min(defaultSize, largest)), minimum)
	return (size + sectorSize - 1) / sectorSize * sectorSize, nil
}
