package archive

import (
	"archive/tar"
	"errors"
	"math"
	"strings"

	"golang.org/x/sys/unix"
)

// attributes are those of an open file or, with a path, of an entry that cannot be opened.
type attributes struct {
	fd   int
	path string
}

func (a attributes) list(names []byte) (int, error) {
	return restart(func() (int, error) {
		if a.path != "" {
			return unix.Llistxattr(a.path, names)
		}
		// Most files have none, and asking for the size spares the kernel a buffer.
		if n, err := unix.Flistxattr(a.fd, nil); n == 0 || err != nil {
			return 0, err
		}
		return unix.Flistxattr(a.fd, names)
	})
}

func (a attributes) get(name string, value []byte) (int, error) {
	return restart(func() (int, error) {
		if a.path != "" {
			return unix.Lgetxattr(a.path, name, value)
		}
		return unix.Fgetxattr(a.fd, name, value)
	})
}

func (a attributes) set(name, value string) error {
	return retry(func() error {
		if a.path != "" {
			return unix.Lsetxattr(a.path, name, []byte(value), 0)
		}
		return unix.Fsetxattr(a.fd, name, []byte(value), 0)
	})
}

func (a attributes) chown(uid, gid int) error {
	return retry(func() error {
		if a.path != "" {
			return unix.Lchown(a.path, uid, gid)
		}
		return unix.Fchown(a.fd, uid, gid)
	})
}

// chmod is not for a symbolic link, which it would follow.
func (a attributes) chmod(mode uint32) error {
	return retry(func() error {
		if a.path != "" {
			return unix.Chmod(a.path, mode)
		}
		return unix.Fchmod(a.fd, mode)
	})
}

// metadata is all that an archive says of an entry, but for its name and contents.
type metadata struct {
	uid, gid int
	mode     uint32
	symlink  bool
	mtime    unix.Timespec
	xattrs   map[string]string
}

func metadataOf(h *tar.Header) (*metadata, error) {
	if min(h.Uid, h.Gid) < 0 || int64(max(h.Uid, h.Gid)) >= math.MaxUint32 {
		return nil, refusal(h.Name, "has an owner that is out of range")
	}
	m := &metadata{uid: h.Uid, gid: h.Gid, mode: uint32(h.Mode & 0o7777), symlink: h.Typeflag == tar.TypeSymlink, xattrs: map[string]string{}}
	var err error
	if m.mtime, err = unix.TimeToTimespec(h.ModTime); err != nil {
		return nil, refusal(h.Name, "has a time that is out of range")
	}
	for key, value := range h.PAXRecords {
		if name, ok := strings.CutPrefix(key, xattrPrefix); ok {
			m.xattrs[unescapeXattr.Replace(name)] = value
		}
	}
	for key, name := range map[string]string{"SCHILY.acl.access": accessACL, "SCHILY.acl.default": defaultACL} {
		if text := h.PAXRecords[key]; text != "" && m.xattrs[name] == "" {
			if m.xattrs[name], err = encodeACL(text); err != nil {
				return nil, refusal(h.Name, "has an ACL that cannot be read (%v)", err)
			}
		}
	}
	return m, nil
}

// declined reports whether the filesystem cannot or may not keep such a thing, as under root squash.
func declined(err error) bool {
	return errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.ENOSYS)
}

// apply sets the owner first, since that clears the setuid bit and any capabilities.
func (t *tally) apply(m *metadata, to attributes, dir int, name, path string) error {
	tolerate := func(what string, err error) error {
		if declined(err) {
			t.note("The volume does not take the archive's "+what, path)
			return nil
		}
		return err
	}
	mode := m.mode
	if err := to.chown(m.uid, m.gid); err != nil {
		// They would lend the rights of another user than the archive's.
		mode &^= unix.S_ISUID | unix.S_ISGID
		if err := tolerate("owners", err); err != nil {
			return err
		}
	}
	for key, value := range m.xattrs {
		if err := tolerate("extended attributes or ACLs", to.set(key, value)); err != nil {
			return err
		}
	}
	if !m.symlink {
		if err := tolerate("modes", to.chmod(mode)); err != nil {
			return err
		}
	}
	return tolerate("times", setTime(dir, name, m.mtime))
}

func setTime(dir int, name string, mtime unix.Timespec) error {
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, mtime}
	return retry(func() error { return unix.UtimesNanoAt(dir, name, times, unix.AT_SYMLINK_NOFOLLOW) })
}

func mtimeOf(stat *unix.Statx_t) unix.Timespec {
	return unix.Timespec{Sec: stat.Mtime.Sec, Nsec: int64(stat.Mtime.Nsec)}
}
