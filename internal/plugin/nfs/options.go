package nfs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/service"
)

// option is one mount option. An error names it by its origin, and never repeats
// it (CSI, VolumeCapability).
type option struct {
	key, value string
	origin     string
}

// options are those of one mount. A later one overrides an earlier one.
type options struct {
	// versions are tried in order.
	versions []string
	// attributes are what the kernel keeps per mount, as MOUNT_ATTR bits.
	attributes int
	client     []option
}

// versionsNamed gives what a vers option stands for.
var versionsNamed = map[string][]string{
	"3": {"3"}, "4": {"4.2", "4.1", "4.0"}, "4.0": {"4.0"}, "4.1": {"4.1"}, "4.2": {"4.2"},
}

var attributesNamed = map[string]struct{ mask, bits int }{
	"ro":          {unix.MOUNT_ATTR_RDONLY, unix.MOUNT_ATTR_RDONLY},
	"rw":          {mask: unix.MOUNT_ATTR_RDONLY},
	"nosuid":      {unix.MOUNT_ATTR_NOSUID, unix.MOUNT_ATTR_NOSUID},
	"suid":        {mask: unix.MOUNT_ATTR_NOSUID},
	"nodev":       {unix.MOUNT_ATTR_NODEV, unix.MOUNT_ATTR_NODEV},
	"dev":         {mask: unix.MOUNT_ATTR_NODEV},
	"noexec":      {unix.MOUNT_ATTR_NOEXEC, unix.MOUNT_ATTR_NOEXEC},
	"exec":        {mask: unix.MOUNT_ATTR_NOEXEC},
	"nodiratime":  {unix.MOUNT_ATTR_NODIRATIME, unix.MOUNT_ATTR_NODIRATIME},
	"diratime":    {mask: unix.MOUNT_ATTR_NODIRATIME},
	"noatime":     {unix.MOUNT_ATTR__ATIME, unix.MOUNT_ATTR_NOATIME},
	"strictatime": {unix.MOUNT_ATTR__ATIME, unix.MOUNT_ATTR_STRICTATIME},
	"relatime":    {mask: unix.MOUNT_ATTR__ATIME},
	"atime":       {mask: unix.MOUNT_ATTR__ATIME},
}

// fstabOnly are options that come along from an fstab line, and mean nothing to the kernel.
var fstabOnly = []string{"", "defaults", "auto", "noauto", "nofail", "_netdev", "bg", "fg", "retry"}

func anyVersion() options { return options{versions: []string{"4.2", "4.1", "4.0", "3"}} }

// with returns the options followed by more. The kind is what an error calls one of those.
func (o options) with(kind string, flags ...string) (options, error) {
	o.client = slices.Clone(o.client)
	for i, flag := range flags {
		origin := fmt.Sprintf("%s number %d", kind, i+1)
		for text := range strings.SplitSeq(flag, ",") {
			key, value, _ := strings.Cut(strings.TrimSpace(text), "=")
			if objection := o.add(option{key, value, origin}); objection != "" {
				return options{}, status.Errorf(codes.InvalidArgument, "%s %s", origin, objection)
			}
		}
	}
	return o, nil
}

func (o *options) add(opt option) (objection string) {
	attribute, isAttribute := attributesNamed[opt.key]
	switch {
	case isAttribute:
		o.attributes = o.attributes&^attribute.mask | attribute.bits
	case opt.key == "vers" || opt.key == "nfsvers":
		if o.versions = versionsNamed[opt.value]; o.versions == nil {
			return "names a version other than 3, 4, 4.0, 4.1 and 4.2"
		}
	case slices.Contains([]string{"source", "addr", "mountaddr", "mounthost"}, opt.key):
		return "names a server, which only the plugin's -server does"
	case opt.key == "udp" || opt.key == "rdma" || opt.key == "proto" && !strings.HasPrefix(opt.value, "tcp"):
		return "names a transport other than TCP"
	case !slices.Contains(fstabOnly, opt.key) && !strings.HasPrefix(opt.key, "x-"):
		o.client = append(o.client, opt)
	}
	return ""
}

// port is where the server listens.
func (o options) port() string {
	for _, opt := range slices.Backward(o.client) {
		if opt.key == "port" && opt.value != "0" {
			return opt.value
		}
	}
	return "2049"
}

// forCapability returns the options followed by a capability's. Its fs_type is ignored,
// because people write ext4 for NFS.
func (o options) forCapability(c *csi.VolumeCapability) (options, error) {
	if err := service.CheckAccessMode(c); err != nil {
		return options{}, err
	}
	if c.GetMount() == nil {
		return options{}, status.Error(codes.InvalidArgument, "an NFS volume is a file system, and cannot be a block device")
	}
	return o.with("mount flag", c.GetMount().GetMountFlags()...)
}

// forOwnUse turns the options into those of the plugin's own short visits. These give
// up on a silent server, and share no cache that could hide what another node has done.
func (o options) forOwnUse() options {
	o.attributes = 0
	o.client = append(slices.Clone(o.client), option{key: "soft"}, option{key: "timeo", value: "100"}, option{key: "retrans", value: "1"}, option{key: "nosharecache"})
	return o
}
