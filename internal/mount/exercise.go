package mount

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

// furniture are the entries that filesystems and back ends put into a new volume.
var furniture = strings.Fields(`lost+found .snapshot .snapshots .snap .zfs .ckpt .etc .trash .trashcan .accesslog .config .control .stats`)

// Occupant names something in the directory that a new volume would not hold, or returns "".
func Occupant(ctx context.Context, dir model.HostPath) (string, error) {
	const enough = 64
	return touch(ctx, func() (string, error) {
		listing, err := os.Open(string(dir))
		if err != nil {
			return "", err
		}
		defer listing.Close()
		names, err := listing.Readdirnames(enough)
		if err != nil && !errors.Is(err, io.EOF) {
			return "", err
		}
		for _, name := range names {
			if !slices.Contains(furniture, name) {
				return name, nil
			}
		}
		return "", nil
	})
}

// WriteThrough writes to a new file, or to the start of a device, and returns once the storage has it.
func WriteThrough(ctx context.Context, path model.HostPath, data []byte, device bool) error {
	flags := os.O_WRONLY
	if !device {
		flags |= os.O_CREATE | os.O_EXCL
	}
	_, err := touch(ctx, func() (none struct{}, _ error) {
		file, err := os.OpenFile(string(path), flags, 0o600)
		if err != nil {
			return none, err
		}
		_, err = file.Write(data)
		return none, errors.Join(err, file.Sync(), file.Close())
	})
	return err
}

// ReadThrough reads the start of a file or a device, past the page cache where the kernel allows it.
func ReadThrough(ctx context.Context, path model.HostPath, size int) ([]byte, error) {
	return touch(ctx, func() ([]byte, error) {
		file, err := os.Open(string(path))
		if err != nil {
			return nil, err
		}
		defer file.Close()
		_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) // It is only advice.
		var data bytes.Buffer
		_, err = data.ReadFrom(io.LimitReader(file, int64(size)))
		return data.Bytes(), err
	})
}

// Unlink removes one file from a volume.
func Unlink(ctx context.Context, path model.HostPath) error {
	_, err := touch(ctx, func() (struct{}, error) { return struct{}{}, unix.Unlink(string(path)) })
	return err
}
