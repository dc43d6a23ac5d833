package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/service"
)

const (
	setFile      = "snapshot.json"
	singlePrefix = "snapshot-"
	groupPrefix  = "group-"
)

// A set is the snapshots of one cut: a group, or a snapshot alone. It appears and
// disappears as a whole, and never changes.
type set struct {
	Format  int       `json:"format"`
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Members []member  `json:"members"`

	id service.VolumeID // shares the volumes' locks and scratch, and no volume has it
}

type member struct {
	Source service.VolumeID `json:"source"`
	Size   int64            `json:"size"`
	FSType string           `json:"fs_type,omitempty"` // what its source was made for
	// OwesGrowth says that its file system may be smaller than Size.
	OwesGrowth bool `json:"owes_growth,omitempty"`
}

func (t set) isGroup() bool { return strings.HasPrefix(string(t.id), groupPrefix) }

// memberID is the ID of a snapshot. That of a snapshot alone is its set's.
func (t set) memberID(i int) string {
	if t.isGroup() {
		return fmt.Sprintf("%s.%d", t.id, i)
	}
	return string(t.id)
}

func (s store) setPath(id service.VolumeID) string {
	return filepath.Join(s.snapshotsDir(), string(id))
}

func memberImage(dir string, i int) string { return filepath.Join(dir, imageFile+"."+strconv.Itoa(i)) }

// getSet returns the set, or NOT_FOUND.
func (s store) getSet(id service.VolumeID) (set, error) {
	if !id.Valid() {
		return set{}, errNoSnapshot(string(id))
	}
	data, err := os.ReadFile(filepath.Join(s.setPath(id), setFile))
	if errors.Is(err, fs.ErrNotExist) {
		return set{}, errNoSnapshot(string(id))
	}
	t := set{id: id}
	if err == nil {
		err = json.Unmarshal(data, &t)
	}
	if err != nil {
		return set{}, fmt.Errorf("read the record of snapshot %s: %w", id, err)
	}
	if t.Format != recordFormat {
		return set{}, fmt.Errorf("snapshot %s is in format %d, and this version reads only %d", id, t.Format, recordFormat)
	}
	return t, nil
}

func errNoSnapshot(id string) error {
	return status.Errorf(codes.NotFound, "there is no snapshot %q on this node", id)
}

// getSnapshot returns a snapshot's set and its place there, or NOT_FOUND.
func (s store) getSnapshot(id string) (set, int, error) {
	setID, _, _ := strings.Cut(id, ".")
	t, err := s.getSet(service.VolumeID(setID))
	if err != nil && status.Code(err) != codes.NotFound {
		return set{}, 0, err
	}
	for i := range t.Members {
		if t.memberID(i) == id {
			return t, i, nil
		}
	}
	return set{}, 0, errNoSnapshot(id)
}

func (s store) sets() ([]set, error) {
	entries, err := os.ReadDir(s.snapshotsDir())
	if err != nil {
		return nil, fmt.Errorf("list snapshots: %w", err)
	}
	var all []set
	for _, entry := range entries {
		if t, err := s.getSet(service.VolumeID(entry.Name())); err == nil {
			all = append(all, t)
		} else if status.Code(err) != codes.NotFound {
			return nil, err
		}
	}
	return all, nil
}

// ensureSet cuts the sources, unless a call has done so under this name.
func (s store) ensureSet(prefix, name string, sources []string) (set, error) {
	id := service.VolumeID(prefix) + service.IDFor(name)
	unlock, err := s.lock(id)
	if err != nil {
		return set{}, err
	}
	defer unlock()
	sources = slices.Compact(slices.Sorted(slices.Values(sources)))
	t, err := s.getSet(id)
	if status.Code(err) == codes.NotFound {
		return s.createSet(set{Format: recordFormat, Name: name, id: id}, sources)
	}
	if err != nil {
		return set{}, err
	}
	if !slices.EqualFunc(t.Members, sources, func(m member, source string) bool { return string(m.Source) == source }) {
		return set{}, status.Errorf(codes.AlreadyExists, "snapshot %q exists, and has another source", name)
	}
	// The first call may have died before its rename was durable.
	return t, syncPath(s.snapshotsDir())
}

// createSet leaves, after a crash, either all of the set or only scratch.
func (s store) createSet(t set, sources []string) (set, error) {
	var volumes []volume
	for _, source := range sources {
		v, unlock, err := s.hold(service.VolumeID(source))
		if err != nil {
			return set{}, err
		}
		defer unlock()
		volumes, t.Members = append(volumes, v), append(t.Members, member{Source: v.id, Size: v.size, FSType: v.FSType, OwesGrowth: v.owesGrowth()})
	}
	err := s.install(t.id, s.setPath(t.id), func(dir string) error {
		var copies []string
		for i := range volumes {
			copies = append(copies, memberImage(dir, i))
		}
		t.Created = time.Now().UTC()
		if err := makeRecord(dir, setFile, t); err != nil {
			return err
		}
		return s.cut(volumes, copies)
	})
	return t, s.explain(fmt.Sprintf("take snapshot %q", t.Name), err)
}

// hold locks a volume that a call reads, and returns it.
func (s store) hold(id service.VolumeID) (v volume, unlock func(), err error) {
	if unlock, err = s.lock(id); err != nil {
		return volume{}, nil, err
	}
	if v, err = s.get(id); err != nil {
		unlock()
		return volume{}, nil, err
	}
	return v, unlock, nil
}

// removeSet destroys a set, if it exists.
func (s store) removeSet(id service.VolumeID) error {
	if !id.Valid() {
		return nil
	}
	unlock, err := s.lock(id)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.remove(id, s.setPath(id)); err != nil {
		return fmt.Errorf("delete snapshot %s: %w", id, err)
	}
	return nil
}
