package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/service"
)

const (
	recordFormat = 1
	recordFile   = "volume.json"
	imageFile    = "image"
)

// record is written once, at create.
type record struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
	FSType string `json:"fs_type,omitempty"`
	Origin origin `json:"origin,omitzero"`
}

type volume struct {
	record
	id    service.VolumeID
	image string
	size  int64
}

// store is the directory that holds the volumes. Only the holder of a volume's lock
// touches that volume or its scratch path.
type store struct{ dir string }

func openStore(dir string) (store, error) {
	s := store{dir}
	for _, sub := range []string{s.volumesDir(), s.snapshotsDir(), s.scratchDir(), s.frozenDir()} {
		if err := os.MkdirAll(sub, 0o700); err != nil {
			return store{}, fmt.Errorf("prepare the directory for volumes: %w", err)
		}
	}
	if err := errors.Join(syncPath(dir), syncPath(filepath.Dir(dir)), s.sweep()); err != nil {
		return store{}, fmt.Errorf("prepare the directory for volumes: %w", err)
	}
	return s, nil
}

func (s store) volumesDir() string              { return filepath.Join(s.dir, "volumes") }
func (s store) snapshotsDir() string            { return filepath.Join(s.dir, "snapshots") }
func (s store) frozenDir() string               { return filepath.Join(s.dir, "frozen") }
func (s store) scratchDir() string              { return filepath.Join(s.dir, "scratch") }
func (s store) path(id service.VolumeID) string { return filepath.Join(s.volumesDir(), string(id)) }

// scratch returns a path at which nothing exists, having removed what a crash left there.
func (s store) scratch(id service.VolumeID) (string, error) {
	path := filepath.Join(s.scratchDir(), string(id))
	return path, os.RemoveAll(path)
}

// sweep frees the space of interrupted work that nobody asked for again.
func (s store) sweep() error {
	entries, err := os.ReadDir(s.scratchDir())
	if err != nil {
		return err
	}
	for _, entry := range entries {
		id := service.VolumeID(entry.Name())
		if unlock, busy := s.lock(id); busy == nil {
			_, failed := s.scratch(id)
			unlock()
			err = errors.Join(err, failed)
		}
	}
	return err
}

// lock excludes other calls for the volume, also those of another process on the
// same directory. The lock ends with its process.
func (s store) lock(id service.VolumeID) (unlock func(), err error) {
	file, err := os.OpenFile(filepath.Join(s.dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("lock volume %s: %w", id, err)
	}
	hash := fnv.New64a()
	hash.Write([]byte(id))
	set := func(kind int16) error {
		return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: int64(hash.Sum64() >> 2), Len: 1})
	}
	if err := set(unix.F_WRLCK); err != nil {
		file.Close()
		if errors.Is(err, unix.EAGAIN) {
			return nil, status.Errorf(codes.Aborted, "another operation on %s is under way", id)
		}
		return nil, fmt.Errorf("lock volume %s: %w", id, err)
	}
	return func() {
		// Closing alone would leave the lock with a child that is between fork and exec.
		_ = set(unix.F_UNLCK)
		file.Close()
	}, nil
}

// get returns the volume, or NOT_FOUND.
func (s store) get(id service.VolumeID) (volume, error) {
	missing := status.Errorf(codes.NotFound, "there is no volume %q on this node", id)
	if !id.Valid() {
		return volume{}, missing
	}
	data, err := os.ReadFile(filepath.Join(s.path(id), recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return volume{}, missing
	}
	v := volume{id: id, image: filepath.Join(s.path(id), imageFile)}
	if err == nil {
		err = json.Unmarshal(data, &v.record)
	}
	if err != nil {
		return volume{}, fmt.Errorf("read the record of volume %s: %w", id, err)
	}
	if v.Format != recordFormat {
		return volume{}, fmt.Errorf("volume %s is in format %d, and this version reads only %d", id, v.Format, recordFormat)
	}
	info, err := os.Stat(v.image)
	if err != nil {
		return volume{}, fmt.Errorf("find the image of volume %s: %w", id, err)
	}
	v.size = info.Size()
	return v, nil
}

// create makes a volume, whose image fill makes durably. A crash leaves either all of it or only scratch.
func (s store) create(r record, fill func(image string) error) (volume, error) {
	id := service.IDFor(r.Name)
	err := s.install(id, s.path(id), func(dir string) error {
		if err := makeRecord(dir, recordFile, r); err != nil {
			return err
		}
		return fill(filepath.Join(dir, imageFile))
	})
	if err != nil {
		return volume{}, s.explain("create volume "+string(id), err)
	}
	return s.get(id)
}

// makeRecord makes a directory with one file in it.
func makeRecord[R record | set](dir, name string, r R) error {
	data, err := json.Marshal(r)
	if err == nil {
		err = os.Mkdir(dir, 0o700)
	}
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(dir, name), data, int64(len(data)))
}

// install has build make a file or directory in scratch, and renames it durably to path.
func (s store) install(id service.VolumeID, path string, build func(scratch string) error) error {
	scratch, err := s.scratch(id)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := build(scratch); err != nil {
		return err
	}
	if err := syncPath(scratch); err != nil {
		return err
	}
	if err := os.Rename(scratch, path); err != nil {
		return err
	}
	return syncPath(filepath.Dir(path))
}

// remove destroys the volume or set at path, if it exists. A crash leaves either all of it or only scratch.
func (s store) remove(id service.VolumeID, path string) error {
	scratch, err := s.scratch(id)
	if err != nil {
		return err
	}
	if err := os.Rename(path, scratch); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := syncPath(filepath.Dir(path)); err != nil {
		return err
	}
	return os.RemoveAll(scratch)
}

// writeFile durably makes a new file of the given size, which is a hole after data.
func writeFile(path string, data []byte, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Truncate(size), file.Sync(), file.Close())
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
