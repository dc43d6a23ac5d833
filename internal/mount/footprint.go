package mount

import (
	"fmt"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/berth-project/berth/internal/model"
)

// Footprint is everywhere that one volume may be mounted on the node.
type Footprint struct {
	// Staging is empty if the volume is not staged.
	Staging model.HostPath
	Targets []model.HostPath
	// PluginData is the plugin's own directory, which may hold one more mount of the volume.
	PluginData model.HostPath
}

func (f Footprint) holds(m *mountinfo.Info) bool {
	return within(m, f.Staging) || slices.ContainsFunc(f.Targets, func(target model.HostPath) bool {
		return within(m, target) || within(m, SubPaths(target))
	})
}

func within(m *mountinfo.Info, dir model.HostPath) bool {
	return dir != "" && inside(strings.TrimSuffix(m.Mountpoint, "//deleted"), string(dir))
}

// remedy is how a filesystem is kept from writing.
type remedy int

const (
	// noRemedy is for a filesystem that may write after its last mount has gone.
	noRemedy remedy = iota
	// unmounting is enough for a directory of a filesystem that stays on this machine,
	// and the best there is for one that cannot be shut down.
	unmounting
	shuttingDown
)

var (
	// shutDownTypes take FS_IOC_SHUTDOWN.
	shutDownTypes = []string{"ext3", "ext4", "xfs"}
	// localTypes have no device number of a disk, and yet no server.
	localTypes = []string{"btrfs", "zfs", "overlay", "tmpfs", "ramfs"}
)

// remedyFor decides how to stop one of the volume's mounts, or says why nothing can.
//
// A shutdown hits every user of the filesystem, and a volume is often a directory of
// the very filesystem that the machine runs from. So it is chosen only if the stage or
// a target shows the filesystem's root, and nothing but the volume has it mounted.
func (t table) remedyFor(m *mountinfo.Info, f Footprint) (remedy, error) {
	showsRoot, elsewhere := false, ""
	for _, other := range t {
		switch {
		case !sameDevice(m, other):
		case f.holds(other):
			showsRoot = showsRoot || other.Root == "/"
		case !within(other, f.PluginData):
			elsewhere = other.Mountpoint
		}
	}
	switch {
	case strings.HasPrefix(m.FSType, "fuse"):
		return noRemedy, fmt.Errorf("it is mounted through FUSE (%s), whose daemon may hold data and write it later", m.FSType)
	case m.Major == 0 && !slices.Contains(localTypes, m.FSType):
		// That goes for NFS too. Its shutdown switch fails the requests, but leaves them in
		// the buffer of a connection that delivers them when the network is back.
		return noRemedy, fmt.Errorf("its filesystem, %s, may deliver writes to its server even after it is unmounted", m.FSType)
	case elsewhere != "" && showsRoot && m.Major != 0:
		return noRemedy, fmt.Errorf("its filesystem is also mounted at %s, and would go on writing", elsewhere)
	case elsewhere == "" && showsRoot && slices.Contains(shutDownTypes, m.FSType):
		return shuttingDown, nil
	default:
		return unmounting, nil
	}
}

// of returns the volume's mounts, the latest first. The plugin's own mounts are among
// them if they are of a filesystem that is wholly the volume's.
func (t table) of(f Footprint) (own table) {
	for _, m := range slices.Backward(t) {
		if f.holds(m) || within(m, f.PluginData) && slices.ContainsFunc(t, func(other *mountinfo.Info) bool {
			return f.holds(other) && sameDevice(m, other) && t.shutsDown(other, f)
		}) {
			own = append(own, m)
		}
	}
	return own
}

func (t table) shutsDown(m *mountinfo.Info, f Footprint) bool {
	how, _ := t.remedyFor(m, f)
	return how == shuttingDown
}
