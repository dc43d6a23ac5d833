package allocfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/wire"
)

const chunkBytes = 64 << 10

// reader is a position in an open file.
type reader struct {
	file         *os.File
	offset, left int64
	buffer       []byte
	emit         func(wire.FileChunk) error
}

// Read is [wire.Operable.ReadFile].
func (d Dir) Read(ctx context.Context, request wire.ReadRequest, emit func(wire.FileChunk) error) error {
	f, err := d.find(request.Path)
	if err != nil {
		return err
	}
	defer f.close()
	r := &reader{left: cmp.Or(request.Limit, math.MaxInt64), buffer: make([]byte, chunkBytes), emit: emit}
	if r.file, err = f.open(); err != nil {
		return err
	}
	defer r.file.Close()
	if r.offset = min(max(request.Offset, 0), f.info.Size()); request.FromEnd {
		r.offset = f.info.Size() - r.offset
	}
	if err := emit(wire.FileChunk{Offset: r.offset}); err != nil {
		return err
	}
	if request.Follow {
		return r.follow(ctx, f.procPath())
	}
	return r.catchUp(ctx)
}

func (r *reader) catchUp(ctx context.Context) error {
	for r.left > 0 && ctx.Err() == nil {
		n, err := r.file.ReadAt(r.buffer[:min(r.left, chunkBytes)], r.offset)
		if n > 0 {
			r.offset, r.left = r.offset+int64(n), r.left-int64(n)
			if err := r.emit(wire.FileChunk{Offset: r.offset, Data: r.buffer[:n]}); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read the file: %w", errors.Unwrap(err))
		}
	}
	return ctx.Err()
}

func (r *reader) follow(ctx context.Context, path string) error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return fmt.Errorf("follow the file: inotify: %w", err)
	}
	changes := os.NewFile(uintptr(fd), "inotify")
	defer changes.Close()
	// The deletion of an open file shows only as a change of its count of links.
	if _, err := unix.InotifyAddWatch(fd, path, unix.IN_MODIFY|unix.IN_ATTRIB); err != nil {
		return fmt.Errorf("follow the file: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = changes.Close() })()
	for {
		var status unix.Stat_t
		if err := unix.Stat(path, &status); err != nil {
			return fmt.Errorf("follow the file: %w", err)
		}
		if status.Size < r.offset {
			r.offset = 0
			if err := r.emit(wire.FileChunk{Event: wire.FileTruncated}); err != nil {
				return err
			}
		}
		if err := r.catchUp(ctx); err != nil || r.left == 0 {
			return err
		}
		if status.Nlink == 0 {
			return r.emit(wire.FileChunk{Offset: r.offset, Event: wire.FileDeleted})
		}
		if _, err := changes.Read(r.buffer); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
}
