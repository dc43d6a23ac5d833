package archive

import (
	"archive/tar"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Export emits the directory's files as a pax archive. A chunk stays valid until
// [Backlog]+1 further calls of emit have returned. Only a whole archive gets the blocks that end one.
func Export(dir model.HostPath, emit func([]byte) error) (model.TransferSummary, error) {
	top, err := openDir(unix.AT_FDCWD, string(dir))
	if err != nil {
		return model.TransferSummary{}, failure("open", ".", err)
	}
	defer unix.Close(top)
	if halfway, _ := exists(top, model.ImportDir+"/"+oldDir); halfway {
		return model.TransferSummary{}, problem.New(problem.Conflict, "an import has moved only some of its files into place").
			Fix("Wait for it or, if it was cut off, run it again.")
	}
	e := &exporter{
		out:   output{emit: emit, chunk: make([]byte, 0, ChunkSize)},
		links: map[inode]link{}, names: make([]byte, mostXattrBytes), value: make([]byte, mostXattrBytes),
	}
	if err := e.directory(top, ".", eachContent); err != nil {
		return model.TransferSummary{}, failure("read", ".", err)
	}
	if err := e.out.write(zeros[:2*blockSize]); err != nil {
		return model.TransferSummary{}, err
	}
	return e.summary(), e.out.flush()
}

// mostXattrBytes is the kernel's limit for an attribute's value, and for the list of names.
const mostXattrBytes = 64 << 10

type exporter struct {
	tally
	out output
	// links are the files of which some names have been seen, but not all.
	links                         map[inode]link
	names, value, records, blocks []byte
}

type inode struct {
	major, minor uint32
	number       uint64
}

type link struct {
	path   string
	unseen uint32
}

func (e *exporter) directory(fd int, path string, list func(int, func(string) error) error) error {
	stat, err := statAt(fd, "")
	if err != nil {
		return err
	}
	h := e.header(tar.TypeDir, path+"/", &stat)
	if err := e.put(&h, attributes{fd: fd}); err != nil {
		return err
	}
	return list(fd, func(name string) error {
		e.entries++
		err := e.entry(fd, name, path+"/"+name, &stat)
		if errors.Is(err, unix.ENOENT) {
			e.entries--
			e.note("Left out what was removed during the export", path+"/"+name)
			return nil
		}
		return failure("read", path+"/"+name, err)
	})
}

func (e *exporter) entry(dir int, name, path string, parent *unix.Statx_t) error {
	stat, err := statAt(dir, name)
	if err != nil {
		return err
	}
	kind := stat.Mode & unix.S_IFMT
	if mounted(&stat, parent) {
		e.note("Left out what is mounted within the volume", path)
		if kind == unix.S_IFDIR {
			h := e.header(tar.TypeDir, path+"/", &stat)
			return e.emit(&h)
		}
		e.entries--
		return nil
	}
	switch first, seen := e.links[inodeOf(&stat)]; {
	case kind == unix.S_IFDIR:
		fd, err := openDir(dir, name)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return e.directory(fd, path, func(fd int, visit func(string) error) error { return eachName(fd, ".", visit) })
	case kind == unix.S_IFSOCK:
		e.entries--
		e.note("Left out sockets", path)
		return nil
	case seen && stat.Nlink > 1:
		e.remember(&stat, first.path, first.unseen-1)
		h := e.header(tar.TypeLink, path, &stat)
		h.link = first.path
		return e.emit(&h)
	case kind == unix.S_IFREG:
		err = e.file(dir, name, path)
	default:
		err = e.special(dir, name, path, &stat)
	}
	if err == nil && stat.Nlink > 1 {
		e.remember(&stat, path, stat.Nlink-1)
	}
	return err
}

// mounted goes by the device only where the kernel does not say, since a btrfs
// subvolume has a device of its own, and a bind has not.
func mounted(stat, parent *unix.Statx_t) bool {
	if stat.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return stat.Attributes&(unix.STATX_ATTR_MOUNT_ROOT|unix.STATX_ATTR_AUTOMOUNT) != 0
	}
	return stat.Dev_major != parent.Dev_major || stat.Dev_minor != parent.Dev_minor
}

func inodeOf(stat *unix.Statx_t) inode { return inode{stat.Dev_major, stat.Dev_minor, stat.Ino} }

func (e *exporter) remember(stat *unix.Statx_t, path string, unseen uint32) {
	if unseen == 0 {
		delete(e.links, inodeOf(stat))
	} else {
		e.links[inodeOf(stat)] = link{path, unseen}
	}
}

func (e *exporter) special(dir int, name, path string, stat *unix.Statx_t) error {
	h := e.header(tar.TypeFifo, path, stat)
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFCHR:
		h.kind = tar.TypeChar
	case unix.S_IFBLK:
		h.kind = tar.TypeBlock
	case unix.S_IFLNK:
		n, err := restart(func() (int, error) { return unix.Readlinkat(dir, name, e.value) })
		if err != nil {
			return err
		}
		h.kind, h.link = tar.TypeSymlink, string(e.value[:n])
	}
	return e.put(&h, attributes{path: reach(dir, name)})
}

func (e *exporter) header(kind byte, name string, stat *unix.Statx_t) header {
	return header{kind: kind, name: name, stat: stat, records: e.records[:0]}
}

// put emits the header with the entry's extended attributes, which include its ACLs.
func (e *exporter) put(h *header, of attributes) error {
	n, err := of.list(e.names)
	if errors.Is(err, unix.ENOTSUP) {
		n = 0
	} else if err != nil {
		return err
	}
	for name := range strings.FieldsFuncSeq(string(e.names[:n]), func(r rune) bool { return r == 0 }) {
		size, err := of.get(name, e.value)
		if errors.Is(err, unix.ENODATA) {
			continue
		} else if err != nil {
			return err
		}
		h.record(xattrPrefix+escapeXattr.Replace(name), string(e.value[:size]))
	}
	return e.emit(h)
}

func (e *exporter) emit(h *header) error {
	e.blocks = h.appendTo(e.blocks[:0])
	e.records = h.records
	return e.out.write(e.blocks)
}

// output fills one chunk while earlier ones are on their way.
type output struct {
	emit  func([]byte) error
	chunk []byte
	ring  [Backlog + 2][]byte
	turn  int
}

// room returns free space, of at most so many bytes. What is put there counts after advance.
func (o *output) room(most int64) ([]byte, error) {
	if len(o.chunk) == cap(o.chunk) {
		if err := o.flush(); err != nil {
			return nil, err
		}
	}
	free := o.chunk[len(o.chunk):cap(o.chunk)]
	return free[:min(int64(len(free)), most)], nil
}

func (o *output) advance(n int) { o.chunk = o.chunk[:len(o.chunk)+n] }

func (o *output) write(data []byte) error {
	for len(data) > 0 {
		free, err := o.room(int64(len(data)))
		if err != nil {
			return err
		}
		o.advance(copy(free, data))
		data = data[len(free):]
	}
	return nil
}

func (o *output) flush() error {
	full := o.chunk
	o.ring[o.turn], o.turn = full, (o.turn+1)%len(o.ring)
	o.chunk = slices.Grow(o.ring[o.turn][:0], ChunkSize)
	return o.emit(full)
}
