package strict

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// A grant is a file that exists from an attach to its detach. A gate holds its lock
// during each access, and a detach takes the lock to remove it. So once a detach has
// returned, no access is under way and none can follow.

func (b *Backend) grantPath(id, nodeID string) string { return b.path("grants", key(id+"\x00"+nodeID)) }

func (b *Backend) grant(id, nodeID string) error {
	file, err := create(b.grantPath(id, nodeID), os.O_RDONLY)
	if err != nil {
		return err
	}
	return file.Close()
}

func (b *Backend) revoke(id, nodeID string) error {
	file, err := os.Open(b.grantPath(id, nodeID))
	if err != nil {
		return unlessMissing(err)
	}
	defer file.Close()
	return whileLocked(file, func() error { return os.Remove(file.Name()) })
}

func whileLocked(file *os.File, f func() error) error {
	for {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX)
		if err == nil {
			return errors.Join(f(), unix.Flock(int(file.Fd()), unix.LOCK_UN))
		}
		if !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("lock %s: %w", file.Name(), err)
		}
	}
}

// gate is a file system whose data can be reached only while a grant lasts. Names and
// attributes stay readable, as they do from a kernel's cache.
type gate struct {
	fuse.RawFileSystem
	mu    sync.Mutex // since the lock belongs to the open file, which all requests share
	grant *os.File
}

func newGate(files fuse.RawFileSystem, grant string) (*gate, error) {
	file, err := os.Open(grant)
	if err != nil {
		return nil, fmt.Errorf("the volume is not attached: %w", err)
	}
	return &gate{RawFileSystem: files, grant: file}, nil
}

func (g *gate) pass(access func() fuse.Status) fuse.Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	result := fuse.EIO
	err := whileLocked(g.grant, func() error {
		var info unix.Stat_t
		err := unix.Fstat(int(g.grant.Fd()), &info)
		if err == nil && info.Nlink > 0 {
			result = access()
		}
		return err
	})
	if err != nil {
		return fuse.EIO
	}
	return result
}

type interrupt = <-chan struct{}

func (g *gate) Open(c interrupt, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	defer func() { out.OpenFlags |= fuse.FOPEN_DIRECT_IO }()
	return g.pass(func() fuse.Status { return g.RawFileSystem.Open(c, in, out) })
}

func (g *gate) Create(c interrupt, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	defer func() { out.OpenFlags |= fuse.FOPEN_DIRECT_IO }()
	return g.pass(func() fuse.Status { return g.RawFileSystem.Create(c, in, name, out) })
}

func (g *gate) Read(c interrupt, in *fuse.ReadIn, buf []byte) (result fuse.ReadResult, s fuse.Status) {
	s = g.pass(func() fuse.Status {
		result, s = g.RawFileSystem.Read(c, in, buf)
		return s
	})
	return result, s
}

func (g *gate) Write(c interrupt, in *fuse.WriteIn, data []byte) (n uint32, s fuse.Status) {
	s = g.pass(func() fuse.Status {
		n, s = g.RawFileSystem.Write(c, in, data)
		return s
	})
	return n, s
}

// Writev and CopyFileRange decline, so that all data goes through Read and Write.
func (g *gate) Writev(interrupt, *fuse.WriteIn, [][]byte) (uint32, fuse.Status) {
	return 0, fuse.ENOSYS
}

func (g *gate) CopyFileRange(interrupt, *fuse.CopyFileRangeIn) (uint32, fuse.Status) {
	return 0, fuse.ENOSYS
}

func (g *gate) Fsync(c interrupt, in *fuse.FsyncIn) fuse.Status {
	return g.pass(func() fuse.Status { return g.RawFileSystem.Fsync(c, in) })
}

func (g *gate) FsyncDir(c interrupt, in *fuse.FsyncIn) fuse.Status {
	return g.pass(func() fuse.Status { return g.RawFileSystem.FsyncDir(c, in) })
}

func (g *gate) Fallocate(c interrupt, in *fuse.FallocateIn) fuse.Status {
	return g.pass(func() fuse.Status { return g.RawFileSystem.Fallocate(c, in) })
}

func (g *gate) SetAttr(c interrupt, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	return g.pass(func() fuse.Status { return g.RawFileSystem.SetAttr(c, in, out) })
}

func (g *gate) Mknod(c interrupt, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	return g.pass(func() fuse.Status { return g.RawFileSystem.Mknod(c, in, name, out) })
}

func (g *gate) Mkdir(c interrupt, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return g.pass(func() fuse.Status { return g.RawFileSystem.Mkdir(c, in, name, out) })
}

func (g *gate) Unlink(c interrupt, in *fuse.InHeader, name string) fuse.Status {
	return g.pass(func() fuse.Status { return g.RawFileSystem.Unlink(c, in, name) })
}

func (g *gate) Rmdir(c interrupt, in *fuse.InHeader, name string) fuse.Status {
	return g.pass(func() fuse.Status { return g.RawFileSystem.Rmdir(c, in, name) })
}

func (g *gate) Rename(c interrupt, in *fuse.RenameIn, from, to string) fuse.Status {
	return g.pass(func() fuse.Status { return g.RawFileSystem.Rename(c, in, from, to) })
}

func (g *gate) Link(c interrupt, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	return g.pass(func() fuse.Status { return g.RawFileSystem.Link(c, in, name, out) })
}

func (g *gate) Symlink(c interrupt, in *fuse.InHeader, to, name string, out *fuse.EntryOut) fuse.Status {
	return g.pass(func() fuse.Status { return g.RawFileSystem.Symlink(c, in, to, name, out) })
}
