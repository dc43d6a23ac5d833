// Package archive turns a volume's files into a tar stream, and back. It works from
// directory descriptors, one name at a time, so it follows no link and needs no path
// to fit the kernel's limit.
package archive

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const (
	blockSize = 512
	// ChunkSize is the most that an export emits at once.
	ChunkSize = 256 << 10
	// Backlog is how many of an export's chunks may wait in a queue, beside the one in use.
	Backlog   = 14
	lostFound = "lost+found"
	// batch is how many of a directory's names are in memory at once.
	batch = 1024
)

// tally counts what a transfer has done. It keeps one example for each kind of notice.
type tally struct {
	entries, bytes int64
	notices        map[string]notice
}

type notice struct {
	count int
	first string
}

func (t *tally) note(what, path string) {
	if t.notices == nil {
		t.notices = map[string]notice{}
	}
	n := t.notices[what]
	if n.count++; n.count == 1 {
		n.first = quote(path)
	}
	t.notices[what] = n
}

func (t *tally) summary() model.TransferSummary {
	summary := model.TransferSummary{Entries: t.entries, Bytes: t.bytes}
	for _, what := range slices.Sorted(maps.Keys(t.notices)) {
		text := what + ": " + t.notices[what].first
		if more := t.notices[what].count - 1; more > 0 {
			text += fmt.Sprintf(" and %d more", more)
		}
		summary.Notices = append(summary.Notices, text)
	}
	return summary
}

// quote keeps a name of any length and any bytes fit for a message.
func quote(path string) string {
	const longest = 120
	quoted := fmt.Sprintf("%+q", path)
	if len(quoted) > longest {
		return quoted[:longest/2] + "..." + quoted[len(quoted)-longest/2:]
	}
	return quoted
}

// failure describes an error of the volume's filesystem. Any other passes unchanged.
func failure(verb, path string, err error) error {
	errno, ours := errors.AsType[unix.Errno](err)
	if _, described := errors.AsType[*problem.Problem](err); described || !ours {
		return err
	}
	if errno == unix.ENOSPC || errno == unix.EDQUOT {
		return problem.New(problem.VolumeFull, "the volume has no room to %s %s", verb, quote(path))
	}
	return problem.New(problem.TransferFailed, "cannot %s %s: %v", verb, quote(path), errno)
}

// restart repeats a call that a signal has interrupted, as happens on FUSE and CIFS.
func restart[T any](call func() (T, error)) (T, error) {
	for {
		if result, err := call(); !errors.Is(err, unix.EINTR) {
			return result, err
		}
	}
}

func retry(call func() error) error {
	_, err := restart(func() (struct{}, error) { return struct{}{}, call() })
	return err
}

func openAt(dir int, name string, flags int) (int, error) {
	return restart(func() (int, error) { return unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600) })
}

func openDir(dir int, name string) (int, error) {
	return openAt(dir, name, unix.O_RDONLY|unix.O_DIRECTORY)
}

// statAt describes the entry, or with an empty name the descriptor itself.
func statAt(dir int, name string) (stat unix.Statx_t, err error) {
	const flags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_NO_AUTOMOUNT | unix.AT_EMPTY_PATH
	err = retry(func() error { return unix.Statx(dir, name, flags, unix.STATX_BASIC_STATS, &stat) })
	return stat, err
}

func exists(dir int, name string) (bool, error) {
	_, err := statAt(dir, name)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return false, nil
	}
	return err == nil, err
}

// eachName visits the entries of the directory that is called name in dir.
func eachName(dir int, name string, visit func(name string) error) error {
	fd, err := openDir(dir, name)
	if err != nil {
		return err
	}
	listing := os.NewFile(uintptr(fd), name)
	defer listing.Close()
	for {
		names, err := listing.Readdirnames(batch)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		slices.Sort(names)
		for _, name := range names {
			if err := visit(name); err != nil {
				return err
			}
		}
	}
}

var errFound = errors.New("found an entry")

// eachContent visits a top directory's entries, but for those that are no user's: an
// import's own directory, and an empty lost+found.
func eachContent(top int, visit func(name string) error) error {
	return eachName(top, ".", func(name string) error {
		if name == model.ImportDir {
			return nil
		}
		if name == lostFound {
			// One that cannot be read, as under root squash, is the filesystem's own.
			if err := eachName(top, name, func(string) error { return errFound }); err == nil || errors.Is(err, unix.EACCES) {
				return nil
			}
		}
		return visit(name)
	})
}

// reach is a path to an entry that cannot be opened, for the calls that take no directory.
func reach(dir int, name string) string { return fmt.Sprintf("/proc/self/fd/%d/%s", dir, name) }
