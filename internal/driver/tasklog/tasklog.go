// Package tasklog reads the rotated logs that drivers write.
package tasklog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/berth-project/berth/internal/model"
)

const chunkBytes = 64 << 10

// Request names one output stream of a task, and the part of it to read.
type Request struct {
	Dir    model.HostPath
	Task   string
	Stderr bool
	// Offset counts from the start of the oldest file that is kept or, with FromEnd,
	// back from the end of the newest. It is clamped to what there is.
	Offset  int64
	FromEnd bool
	// Follow, if not nil, makes Read wait for more, across rotations and restarts,
	// until it is closed. What has been written by then is still delivered.
	Follow <-chan struct{}
}

// Read passes the stream to emit in order, piece by piece, with the base name of
// each piece's file and the offset in that file at which the piece ends. The data is
// valid only during the call. A stream without files is empty.
func Read(ctx context.Context, r Request, emit func(file string, endOffset int64, data []byte) error) error {
	c := &cursor{stream: streamOf(r), emit: emit, buffer: make([]byte, chunkBytes)}
	defer c.close()
	if err := c.seek(r.Offset, r.FromEnd); err != nil {
		return err
	}
	if r.Follow != nil {
		if err := c.follow(ctx, r.Follow); err != nil {
			return err
		}
	}
	return c.catchUp(ctx)
}

// cursor is a position in a stream.
type cursor struct {
	stream stream
	emit   func(file string, endOffset int64, data []byte) error
	buffer []byte

	index  int
	offset int64
	// file is that of index, once opened. It stays readable when it is rotated away.
	file *os.File
}

func (c *cursor) seek(offset int64, fromEnd bool) error {
	parts, err := c.stream.parts()
	if err != nil {
		return err
	}
	offset = max(offset, 0)
	if fromEnd {
		offset = -offset
		for _, part := range parts {
			offset += part.size
		}
		offset = max(offset, 0)
	}
	for _, part := range parts {
		c.index, c.offset = part.index, min(offset, part.size)
		if offset <= part.size {
			break
		}
		offset -= part.size
	}
	return nil
}

func (c *cursor) follow(ctx context.Context, until <-chan struct{}) error {
	watcher, err := newWatcher()
	if err != nil {
		return err
	}
	defer watcher.close()
	for {
		if err := watcher.watch(c.stream.dir); err != nil {
			return err
		}
		if err := c.catchUp(ctx); err != nil {
			return err
		}
		select {
		case <-watcher.changed:
		case <-until:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// catchUp emits what the stream holds now. A file is complete once a later one
// exists, so listing before reading loses nothing at a rotation.
func (c *cursor) catchUp(ctx context.Context) error {
	parts, err := c.stream.parts()
	if err != nil {
		return err
	}
	if err := c.finishFile(ctx); err != nil {
		return err
	}
	for _, part := range parts {
		if part.index <= c.index {
			continue
		}
		c.close()
		c.index, c.offset = part.index, 0
		if err := c.finishFile(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *cursor) finishFile(ctx context.Context) (err error) {
	if c.file == nil {
		if c.file, err = c.stream.open(c.index); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}
	for ctx.Err() == nil {
		n, err := c.file.ReadAt(c.buffer, c.offset)
		if n > 0 {
			c.offset += int64(n)
			if err := c.emit(c.stream.name(c.index), c.offset, c.buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read the log: %w", err)
		}
	}
	return ctx.Err()
}

func (c *cursor) close() {
	if c.file != nil {
		_ = c.file.Close()
		c.file = nil
	}
}
