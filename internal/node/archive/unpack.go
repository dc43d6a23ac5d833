package archive

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

const (
	// writeBehind is how much of a file is written before the disk is told to begin on it.
	writeBehind = 8 << 20
	// GNU tar's own kinds of entry: a directory of an incremental archive, and a label.
	typeDumpDir = 'D'
	typeLabel   = 'V'
)

// harmlessDevices are the character devices that an import makes: overlayfs's whiteout,
// null, zero, full, random, urandom and tty. Any other could open the node to a task.
var harmlessDevices = [][2]int64{{0, 0}, {1, 3}, {1, 5}, {1, 7}, {1, 8}, {1, 9}, {5, 0}}

// unpacker fills a new directory that nobody else can enter.
type unpacker struct {
	*tally
	tree
	source *source
	// top is what the archive says of its top directory, or nil.
	top *metadata
	// syncEach is set where syncing the filesystem does not reach its files.
	syncEach bool
	buffer   []byte
	behind   *flusher
	// skipped are the devices that were left out, to which hard links may follow.
	skipped map[string]bool
}

func (u *unpacker) run(ctx context.Context) error {
	defer u.abandon()
	u.behind = startFlusher()
	defer u.behind.stop()
	for ctx.Err() == nil {
		h, err := u.source.next()
		if err != nil {
			return err
		}
		if h == nil {
			return u.leave(0)
		}
		if err := u.entry(ctx, h); err != nil {
			return failure("write", h.Name, err)
		}
	}
	return context.Cause(ctx)
}

// split returns the names along a path that stays within the volume, or else false.
func split(path string) ([]string, bool) {
	names := slices.DeleteFunc(strings.Split(path, "/"), func(name string) bool { return name == "" || name == "." })
	return names, !strings.HasPrefix(path, "/") && !slices.Contains(names, "..")
}

func (u *unpacker) entry(ctx context.Context, h *tar.Header) error {
	if h.Typeflag == tar.TypeXGlobalHeader || h.Typeflag == typeLabel {
		return nil
	}
	names, inside := split(h.Name)
	m, err := metadataOf(h)
	isDir := h.Typeflag == tar.TypeDir || h.Typeflag == typeDumpDir
	switch {
	case !inside:
		return refusal(h.Name, "points outside the volume")
	case err != nil:
		return err
	case len(names) == 0 && isDir:
		u.top = m
		return nil
	case len(names) == 0:
		return refusal(h.Name, "would take the place of the volume's top directory")
	case names[0] == model.ImportDir:
		u.note("Left out the remains of an earlier import", h.Name)
		return nil
	}
	u.entries++
	if isDir {
		_, err := u.enter(names, h.Name)
		if err == nil {
			u.open[len(names)-1].metadata = m
		}
		return err
	}
	dir, err := u.enter(names[:len(names)-1], h.Name)
	if err != nil {
		return err
	}
	name := names[len(names)-1]
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		return u.file(ctx, h, m, dir, name)
	case tar.TypeLink:
		return u.hardLink(h, dir, names)
	case tar.TypeSymlink:
		err = create(dir, name, h, func() error { return unix.Symlinkat(h.Linkname, dir, name) })
	case tar.TypeFifo:
		err = create(dir, name, h, func() error { return unix.Mknodat(dir, name, unix.S_IFIFO, 0) })
	case tar.TypeChar, tar.TypeBlock:
		if err = device(dir, name, h); declined(err) {
			u.entries--
			u.skipped[strings.Join(names, "/")] = true
			u.note("Left out devices that are unsafe, or that the volume does not take", h.Name)
			return nil
		}
	default:
		return refusal(h.Name, "is of the unknown kind %q", h.Typeflag)
	}
	if err != nil {
		return err
	}
	return u.apply(m, attributes{path: reach(dir, name)}, dir, name, h.Name)
}

func device(dir int, name string, h *tar.Header) error {
	if h.Typeflag == tar.TypeBlock || !slices.Contains(harmlessDevices, [2]int64{h.Devmajor, h.Devminor}) {
		return unix.EPERM
	}
	number := int(unix.Mkdev(uint32(h.Devmajor), uint32(h.Devminor)))
	return create(dir, name, h, func() error { return unix.Mknodat(dir, name, unix.S_IFCHR, number) })
}

// create lets a later entry take the place of an earlier one, and never writes through that.
func create(dir int, name string, h *tar.Header, try func() error) error {
	if err := retry(try); !errors.Is(err, unix.EEXIST) {
		return err
	}
	if err := retry(func() error { return unix.Unlinkat(dir, name, 0) }); errors.Is(err, unix.EISDIR) {
		return refusal(h.Name, "has the name of a directory")
	} else if err != nil {
		return err
	}
	return retry(try)
}

func (u *unpacker) hardLink(h *tar.Header, dir int, names []string) error {
	target, inside := split(h.Linkname)
	if !inside || len(target) == 0 {
		return refusal(h.Name, "is a hard link to %s, which is outside the volume", quote(h.Linkname))
	}
	if u.skipped[strings.Join(target, "/")] || slices.Equal(target, names) {
		u.entries--
		return nil
	}
	name := names[len(names)-1]
	from, err := u.find(target[:len(target)-1])
	if err == nil {
		defer unix.Close(from)
		err = create(dir, name, h, func() error { return unix.Linkat(from, target[len(target)-1], dir, name, 0) })
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return refusal(h.Name, "is a hard link to %s, which is no earlier file of the archive", quote(h.Linkname))
	}
	return err
}

func (u *unpacker) file(ctx context.Context, h *tar.Header, m *metadata, dir int, name string) error {
	var fd int
	if err := create(dir, name, h, func() (err error) {
		fd, err = openAt(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
		return err
	}); err != nil {
		return err
	}
	err := u.fill(ctx, fd, h.Size)
	if err == nil && u.syncEach {
		err = retry(func() error { return unix.Fsync(fd) })
	}
	if err == nil {
		err = u.apply(m, attributes{fd: fd}, dir, name, h.Name)
	}
	// A network filesystem may report a failed write only now.
	if closeErr := unix.Close(fd); err == nil {
		err = closeErr
	}
	return err
}

// fill leaves a hole for every page of zeros, whether or not the archive knew of it.
func (u *unpacker) fill(ctx context.Context, fd int, size int64) error {
	var written, begun int64
	for offset := int64(0); offset < size; {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		data := u.buffer[:min(int64(len(u.buffer)), size-offset)]
		if _, err := io.ReadFull(u.source.tar, data); err != nil {
			return unreadable(err)
		}
		for len(data) > 0 {
			hole := span(data, true)
			data, offset = data[hole:], offset+int64(hole)
			if solid := span(data, false); solid > 0 {
				n, err := restart(func() (int, error) { return unix.Pwrite(fd, data[:solid], offset) })
				if err != nil {
					return err
				}
				data, offset = data[n:], offset+int64(n)
				written, u.bytes = offset, u.bytes+int64(n)
			}
		}
		if written-begun >= writeBehind {
			u.behind.begin(fd, begun, written-begun)
			begun = written
		}
	}
	if written == size {
		return nil
	}
	return retry(func() error { return unix.Ftruncate(fd, size) })
}

// span is the length of the leading pages that are all zeros, or that are not.
func span(data []byte, zero bool) (n int) {
	for page := range slices.Chunk(data, len(zeros)) {
		if bytes.Equal(page, zeros[:len(page)]) != zero {
			break
		}
		n += len(page)
	}
	return n
}
