package nfs

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/service"
)

const recordsDir = ".berth"

// store is the export while it is mounted. The server has made each change to a
// directory durable before it answers.
type store struct{ mount }

func (s *store) fd() int { return int(s.Fd()) }

// openBeneath opens a path under dir, through no link and into no other mount.
func openBeneath(dir *os.File, name string, flags int, mode uint32) (*os.File, error) {
	how := unix.OpenHow{
		Flags: uint64(flags | unix.O_CLOEXEC), Mode: uint64(mode),
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	}
	fd, err := unix.Openat2(int(dir.Fd()), name, &how)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path.Join(dir.Name(), name), Err: err}
	}
	return os.NewFile(uintptr(fd), path.Join(dir.Name(), name)), nil
}

// find returns NOT_FOUND unless the volume's directory exists. It needs no record, so
// that any directory of the export can be registered as a volume.
func (s *store) find(id service.VolumeID) error {
	missing := status.Errorf(codes.NotFound, "there is no directory %q in %s", id, s.Name())
	if !id.Valid() {
		return missing
	}
	var stat unix.Stat_t
	switch err := unix.Fstatat(s.fd(), string(id), &stat, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT); {
	case errors.Is(err, unix.ENOENT), err == nil && stat.Mode&unix.S_IFMT != unix.S_IFDIR:
		return missing
	case err != nil:
		return fmt.Errorf("look for volume %s: %w", id, err)
	}
	return nil
}

func recordName(id service.VolumeID) string { return string(id) + ".json" }

// record returns nil if the volume has none.
func (s *store) record(id service.VolumeID) (*record, error) {
	file, err := openBeneath(s.File, path.Join(recordsDir, recordName(id)), unix.O_RDONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var r record
	if err == nil {
		defer file.Close()
		err = json.NewDecoder(file).Decode(&r)
	}
	if err != nil {
		return nil, fmt.Errorf("read the record of volume %s: %w", id, err)
	}
	if r.Format != recordFormat {
		return nil, fmt.Errorf("volume %s is in format %d, and this version reads only %d", id, r.Format, recordFormat)
	}
	return &r, nil
}

// setRecord replaces the volume's record in one step.
func (s *store) setRecord(id service.VolumeID, r record) error {
	if err := unix.Mkdirat(s.fd(), recordsDir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("make %s: %w", recordsDir, err)
	}
	dir, err := openBeneath(s.File, recordsDir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := openBeneath(dir, draftName(id), unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(r), file.Sync(), file.Close()); err != nil {
		return err
	}
	return unix.Renameat(int(dir.Fd()), draftName(id), int(dir.Fd()), recordName(id))
}

func draftName(id service.VolumeID) string { return "." + string(id) + ".new" }

// create makes a volume's directory, which has its owner, mode and record before it
// has its name. A crash leaves at most an empty draft and a record, and the next
// attempt replaces both.
func (s *store) create(id service.VolumeID, r record) error {
	draft := draftName(id)
	discard := func() { _ = unix.Unlinkat(s.fd(), draft, unix.AT_REMOVEDIR) }
	discard()
	if err := unix.Mkdirat(s.fd(), draft, 0o700); err != nil {
		return fmt.Errorf("make its directory: %w", err)
	}
	defer discard()
	dir, err := openBeneath(s.File, draft, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	if r.UID != unchanged || r.GID != unchanged {
		if err := unix.Fchown(int(dir.Fd()), r.UID, r.GID); err != nil {
			return fmt.Errorf("set its owner: %w", err)
		}
	}
	if err := unix.Fchmod(int(dir.Fd()), r.Mode); err != nil {
		return fmt.Errorf("set its mode: %w", err)
	}
	if err := s.setRecord(id, r); err != nil {
		return err
	}
	return unix.Renameat(s.fd(), draft, s.fd(), string(id))
}

// remove forgets a volume, and destroys its directory if the record says to. The
// record goes last, so a repeated call finishes what a crash interrupted.
func (s *store) remove(id service.VolumeID, r record) error {
	if r.OnDelete == deleted {
		if err := removeTree(s.File, string(id)); err != nil {
			return err
		}
	}
	dir, err := openBeneath(s.File, recordsDir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return removeTree(dir, recordName(id))
}

// removeTree deletes a name and all beneath it. It works from open directories, so a
// link or a mount that appears meanwhile is not entered either (G7).
func removeTree(parent *os.File, name string) error {
	err := unix.Unlinkat(int(parent.Fd()), name, 0)
	if errors.Is(err, unix.EISDIR) {
		if err := removeEntries(parent, name); err != nil {
			return err
		}
		err = unix.Unlinkat(int(parent.Fd()), name, unix.AT_REMOVEDIR)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return &fs.PathError{Op: "remove", Path: path.Join(parent.Name(), name), Err: err}
	}
	return nil
}

func removeEntries(parent *os.File, name string) error {
	dir, err := openBeneath(parent, name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	// The client meets another of the server's file systems as an automount, which the
	// kernel refuses with EINVAL on a mount that is at no path.
	if errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EINVAL) {
		return status.Errorf(codes.FailedPrecondition, "the server has another file system mounted at %s", path.Join(parent.Name(), name))
	} else if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := dir.Readdirnames(0)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := removeTree(dir, entry); err != nil {
			return err
		}
	}
	return nil
}
