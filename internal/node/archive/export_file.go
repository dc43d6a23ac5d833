package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/problem"
)

// mostExtents keeps a sparse file's map within what archive/tar reads. Later holes go as zeros.
const mostExtents = 20000

type extent struct{ offset, length int64 }

func (e *exporter) file(dir int, name, path string) error {
	// The name may have passed to a fifo meanwhile, whose opening would block.
	fd, err := openAt(dir, name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	stat, err := statAt(fd, "")
	if err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return unix.ENOENT
	}
	h := e.header(tar.TypeReg, path, &stat)
	h.size = int64(stat.Size)
	extents, sparseMap := []extent{{0, h.size}}, []byte(nil)
	if stat.Blocks*blockSize < stat.Size {
		if found := dataExtents(fd, h.size); len(found) > 1 || found[0] != extents[0] {
			extents, sparseMap = found, h.sparse(found)
		}
	}
	if err := e.put(&h, attributes{fd: fd}); err != nil {
		return err
	}
	if err := e.out.write(sparseMap); err != nil {
		return err
	}
	for _, part := range extents {
		if err := e.copy(fd, part); errors.Is(err, unix.ENOENT) {
			// With its header out, the file can no longer be left out.
			return problem.New(problem.TransferFailed, "%s vanished while it was read", quote(path))
		} else if err != nil {
			return err
		}
	}
	if after, err := statAt(fd, ""); err != nil || after.Size != stat.Size || after.Mtime != stat.Mtime {
		e.note("Files changed while they were read, and their copies may be inconsistent", path)
	}
	return e.out.write(padding(h.size))
}

// copy reads straight into the output. A file that has shrunk is filled up with zeros.
func (e *exporter) copy(fd int, part extent) error {
	for offset, end := part.offset, part.offset+part.length; offset < end; {
		free, err := e.out.room(end - offset)
		if err != nil {
			return err
		}
		n, err := restart(func() (int, error) { return unix.Pread(fd, free, offset) })
		if err != nil {
			return err
		}
		if n == 0 {
			clear(free)
			n = len(free)
		}
		e.out.advance(n)
		offset += int64(n)
		e.bytes += int64(n)
	}
	return nil
}

// dataExtents lists all that is not known to be a hole, in whole blocks as GNU tar
// expects. The last extent ends with the file, and may be empty.
func dataExtents(fd int, size int64) (extents []extent) {
	for offset := int64(0); ; {
		start, err := unix.Seek(fd, offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && start >= size {
			return append(extents, extent{size, 0})
		} else if err != nil {
			return append(extents, extent{offset, size - offset})
		}
		end, err := unix.Seek(fd, start, unix.SEEK_HOLE)
		start, end = start&^(blockSize-1), end+int64(len(padding(end)))
		if err != nil || end >= size || len(extents) == mostExtents {
			return append(extents, extent{start, size - start})
		}
		extents, offset = append(extents, extent{start, end - start}), end
	}
}

// sparse turns the header into GNU's sparse format 1.0, and returns the map that precedes the data.
func (h *header) sparse(extents []extent) []byte {
	h.record("GNU.sparse.major", "1")
	h.record("GNU.sparse.minor", "0")
	h.record("GNU.sparse.name", h.name)
	h.record("GNU.sparse.realsize", strconv.FormatInt(h.size, 10))
	h.name, h.size = fmt.Sprintf("./GNUSparseFile.0/%d", h.stat.Ino), 0
	text := fmt.Appendf(nil, "%d\n", len(extents))
	for _, part := range extents {
		text = fmt.Appendf(text, "%d\n%d\n", part.offset, part.length)
		h.size += part.length
	}
	text = append(text, padding(int64(len(text)))...)
	h.size += int64(len(text))
	return text
}
