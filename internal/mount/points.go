package mount

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/berth-project/berth/internal/model"
)

// Layers counts the mounts that lie on top of each other at the path.
func Layers(path model.HostPath) (layers int, _ error) {
	mounts, err := read("self")
	for m := mounts.at(string(path)); m != nil && m.Mountpoint == string(path) && layers < len(mounts); layers++ {
		m = mounts.numbered(m.Parent)
	}
	return layers, err
}

func (t table) numbered(id int) *mountinfo.Info {
	if i := slices.IndexFunc(t, func(m *mountinfo.Info) bool { return m.ID == id }); i >= 0 {
		return t[i]
	}
	return nil
}

// SeenBy reports whether some thread of the process has a mount at the path.
func SeenBy(pid int, path model.HostPath) bool {
	tasks := filepath.Join(strconv.Itoa(pid), "task")
	threads, _ := os.ReadDir(filepath.Join("/proc", tasks)) // A process that is out of sight shows nothing.
	return slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
		mounts, _ := read(filepath.Join(tasks, thread.Name()))
		return mounts.at(string(path)) != nil
	})
}

// Point is one mount. No other has its ID while it lasts.
type Point struct {
	ID     int
	Path   model.HostPath
	FSType string
	// Shared is whether mounts beneath it pass to and from its peers.
	Shared bool
}

// Points lists the mounts at and beneath the path.
func Points(path model.HostPath) (points []Point, _ error) {
	mounts, err := read("self")
	for _, m := range mounts {
		if within(m, path) {
			points = append(points, Point{m.ID, model.HostPath(strings.TrimSuffix(m.Mountpoint, "//deleted")), m.FSType, peerGroup(m) != ""})
		}
	}
	return points, err
}

// Holder returns the mount that the path is on. The path need not exist.
func Holder(path model.HostPath) (Point, error) {
	mounts, err := read("self")
	if err != nil {
		return Point{}, err
	}
	m := mounts.holding(string(path))
	if m == nil {
		return Point{}, fmt.Errorf("no mount holds %s, as in a chroot", path)
	}
	return Point{m.ID, model.HostPath(m.Mountpoint), m.FSType, peerGroup(m) != ""}, nil
}

// Within reports whether the mount is at the directory or beneath it.
func (p Point) Within(dir model.HostPath) bool {
	return dir != "" && inside(string(p.Path), string(dir))
}
