package local

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	mib           = 1 << 20
	defaultFSType = "ext4"
)

type filesystem struct {
	name        string
	pkg         string // the package that has its mkfs
	mkfsArgs    []string
	minSize     int64
	magic       string
	magicOffset int64
}

// The shortest magic comes last, as the others' metadata may contain it by chance.
var filesystems = []filesystem{
	{name: "xfs", pkg: "xfsprogs", mkfsArgs: []string{"-q"}, minSize: 300 * mib, magic: "XFSB"},
	{name: "btrfs", pkg: "btrfs-progs", mkfsArgs: []string{"-q"}, minSize: 128 * mib, magic: "_BHRfS_M", magicOffset: 0x10040},
	{name: "ext4", pkg: "e2fsprogs", mkfsArgs: []string{"-q", "-F", "-m0"}, minSize: 8 * mib, magic: "\x53\xef", magicOffset: 0x438},
}

// filesystemNamed returns the default for an empty name.
func filesystemNamed(name string) (filesystem, error) {
	i := slices.IndexFunc(filesystems, func(f filesystem) bool { return f.name == cmp.Or(name, defaultFSType) })
	if i < 0 {
		return filesystem{}, status.Errorf(codes.InvalidArgument, "fs_type %q is not supported: use ext4, xfs or btrfs", name)
	}
	return filesystems[i], nil
}

func (f filesystem) mkfs() (string, error) { return findProgram("mkfs."+f.name, f.pkg) }

// findProgram also looks in sbin, which a task's PATH often lacks.
func findProgram(program, pkg string) (string, error) {
	for _, dir := range []string{"", "/usr/sbin", "/sbin"} {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return path, nil
		}
	}
	return "", status.Errorf(codes.FailedPrecondition, "%s is not installed on this node: install the package %s", program, pkg)
}

// runOn runs a program on a file in scratch. It gets the open file, since an orphan that
// is slow to start would find the next attempt's file by name.
func runOn(image, program, pkg string, args ...string) error {
	path, err := findProgram(program, pkg)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(image, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	cmd := exec.Command(path, slices.Concat(args, []string{"/proc/self/fd/3"})...)
	cmd.ExtraFiles = []*os.File{file}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", path, err, bytes.TrimSpace(out))
	}
	return nil
}

// filesystemFor returns the file system that a volume can be mounted as, and whether
// it has yet to be made. An empty fsType takes whatever is there.
func filesystemFor(v volume, fsType string) (f filesystem, blank bool, err error) {
	image, err := os.Open(v.image)
	if err != nil {
		return filesystem{}, false, fmt.Errorf("examine volume %s: %w", v.id, err)
	}
	defer image.Close()
	f, found, err := identify(image)
	if err == nil && !found {
		blank, err = isBlank(image)
	}
	switch {
	case err != nil:
		return filesystem{}, false, fmt.Errorf("examine volume %s: %w", v.id, err)
	case blank:
		f, err = filesystemNamed(cmp.Or(fsType, v.FSType))
		if err == nil && v.size < f.minSize {
			err = status.Errorf(codes.FailedPrecondition, "volume %s has %d bytes, and %s needs at least %d MiB", v.id, v.size, f.name, f.minSize/mib)
		}
		return f, true, err
	case !found:
		return filesystem{}, false, status.Errorf(codes.FailedPrecondition,
			"volume %s holds data that is not ext4, xfs or btrfs, and will not be formatted: use it as a block device", v.id)
	case fsType != "" && fsType != f.name:
		return filesystem{}, false, status.Errorf(codes.FailedPrecondition,
			"volume %s holds %s, not %s, and will not be formatted: ask for %[2]s", v.id, f.name, fsType)
	}
	return f, false, nil
}

func identify(image io.ReaderAt) (f filesystem, found bool, err error) {
	for _, f := range filesystems {
		magic := make([]byte, len(f.magic))
		if _, err := image.ReadAt(magic, f.magicOffset); err != nil {
			return filesystem{}, false, err
		}
		if string(magic) == f.magic {
			return f, true, nil
		}
	}
	return filesystem{}, false, nil
}

// isBlank reports whether every byte of the image is zero. It reads all but the holes.
func isBlank(image *os.File) (bool, error) {
	chunk, zeros := make([]byte, 64<<10), make([]byte, 64<<10)
	for offset := int64(0); ; {
		start, err := image.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return true, nil
		}
		if err != nil {
			return false, err
		}
		n, err := image.Read(chunk)
		if err != nil || !bytes.Equal(chunk[:n], zeros[:n]) {
			return false, err
		}
		offset = start + int64(n)
	}
}

// format replaces a blank image, which has no loop device, by a formatted one. mkfs
// sees only a new file, so a crash leaves the volume either blank or finished, and
// an orphaned mkfs can reach nothing that matters.
func (s store) format(v volume, f filesystem) error {
	if _, err := f.mkfs(); err != nil {
		return err
	}
	err := s.install(v.id, v.image, func(image string) error {
		if err := writeFile(image, nil, v.size); err != nil {
			return err
		}
		return runOn(image, "mkfs."+f.name, f.pkg, f.mkfsArgs...)
	})
	if err != nil {
		return fmt.Errorf("format volume %s: %w", v.id, err)
	}
	return v.settleGrowth()
}
