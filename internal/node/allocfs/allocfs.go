// Package allocfs reads an allocation's directory for an operator. Tasks write there, so
// every path is resolved by the kernel beneath the directory and within its file system,
// and nothing is opened before it is known to be a regular file or a directory.
package allocfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// mostEntries keeps a listing within one message.
const mostEntries = 100_000

// Dir is an allocation's directory. Its path holds no symbolic link.
type Dir model.HostPath

// found is a file that has been resolved, but not opened.
type found struct {
	name   string
	handle *os.File
	info   fs.FileInfo
}

func (f found) procPath() string { return fmt.Sprintf("/proc/self/fd/%d", f.handle.Fd()) }

func (f found) close() { _ = f.handle.Close() }

func (d Dir) find(asked string) (f found, err error) {
	f.name = path.Clean(strings.TrimLeft(asked, "/"))
	if err := refuseSecrets(f.name, f.name); err != nil {
		return f, err
	}
	root, err := unix.Open(string(d), unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return f, problem.New(problem.NotFound, "the allocation has no directory on its node: it has not started, or was collected")
	} else if err != nil {
		return f, explain(f.name, err)
	}
	defer unix.Close(root)
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_MAGICLINKS}
	fd, err := unix.Openat2(root, f.name, how)
	// A rename anywhere on the machine makes the kernel give up on a "..".
	for tries := 0; tries < 100 && (errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR)); tries++ {
		fd, err = unix.Openat2(root, f.name, how)
	}
	if err != nil {
		return f, explain(f.name, err)
	}
	f.handle = os.NewFile(uintptr(fd), f.name)
	if f.info, err = f.handle.Stat(); err == nil {
		err = d.checkPlace(f)
	}
	if err != nil {
		f.close()
	}
	return f, err
}

// checkPlace catches a link into a secrets directory that is not a file system of its own.
func (d Dir) checkPlace(f found) error {
	place, err := os.Readlink(f.procPath())
	if err == nil {
		place, err = filepath.Rel(string(d), place)
	}
	if err != nil || !filepath.IsLocal(place) {
		return explain(f.name, unix.EXDEV)
	}
	return refuseSecrets(f.name, place)
}

func refuseSecrets(name, place string) error {
	if parts := strings.Split(place, "/"); len(parts) > 1 && parts[0] != "alloc" && parts[1] == "secrets" {
		return problem.New(problem.Untrusted, "%q is within a task's secrets, which are never shown", name)
	}
	return nil
}

func explain(name string, err error) error {
	switch {
	case errors.Is(err, unix.EXDEV):
		return problem.New(problem.Untrusted, "%q leads out of the allocation's directory, or into secrets or a volume", name).
			Fix("Use `alloc exec` to see what the task sees.")
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR):
		return problem.New(problem.NotFound, "%q: no such file or directory", name)
	case errors.Is(err, unix.ELOOP), errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENAMETOOLONG):
		return problem.New(problem.Invalid, "%q: %v", name, err)
	default:
		return problem.New(problem.NodeFault, "read %q: %v", name, err)
	}
}

// open never waits, not even for a task's lease on the file.
func (f found) open() (*os.File, error) {
	if !f.info.Mode().IsRegular() {
		return nil, problem.New(problem.Invalid, "%q is not a regular file", f.name)
	}
	file, err := os.OpenFile(f.procPath(), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, explain(f.name, errors.Unwrap(err))
	}
	return file, nil
}

func describe(info fs.FileInfo) wire.FileInfo {
	return wire.FileInfo{Name: info.Name(), Size: info.Size(), Mode: info.Mode(), Modified: info.ModTime()}
}

// Stat describes what a path leads to.
func (d Dir) Stat(name string) (wire.FileInfo, error) {
	f, err := d.find(name)
	if err != nil {
		return wire.FileInfo{}, err
	}
	defer f.close()
	info := describe(f.info)
	if file, err := f.open(); err == nil {
		defer file.Close()
		start := make([]byte, 512)
		n, _ := file.Read(start)
		info.ContentType = http.DetectContentType(start[:n])
	}
	return info, nil
}

// List describes the entries of a directory by name, and follows none of them.
func (d Dir) List(name string) ([]wire.FileInfo, error) {
	f, err := d.find(name)
	if err != nil {
		return nil, err
	}
	defer f.close()
	if !f.info.IsDir() {
		return nil, problem.New(problem.Invalid, "%q is not a directory", f.name)
	}
	dir, err := os.Open(f.procPath())
	if err != nil {
		return nil, explain(f.name, errors.Unwrap(err))
	}
	defer dir.Close()
	entries, err := dir.Readdir(mostEntries + 1)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, explain(f.name, errors.Unwrap(err))
	case len(entries) > mostEntries:
		return nil, problem.New(problem.Invalid, "%q has more than %d entries", f.name, mostEntries).Fix("List it with `alloc exec`.")
	}
	infos := make([]wire.FileInfo, len(entries))
	for i, entry := range entries {
		infos[i] = describe(entry)
	}
	slices.SortFunc(infos, func(a, b wire.FileInfo) int { return strings.Compare(a.Name, b.Name) })
	return infos, nil
}
