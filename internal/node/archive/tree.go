package archive

import (
	"errors"

	"golang.org/x/sys/unix"
)

// tree keeps the directories open along the path of the latest entry. Each gets its
// metadata when the archive leaves it, so nothing is remembered of the others.
type tree struct {
	root  int
	notes *tally
	open  []directory
}

type directory struct {
	name, path string
	fd         int
	// metadata is nil until the archive has described the directory.
	metadata *metadata
	// before is set for a directory to which the archive has come back.
	before *suspended
}

// suspended is what new entries would change in a finished directory, or inherit from it.
type suspended struct {
	mtime      unix.Timespec
	defaultACL string
}

// enter opens the directory at the path, and makes what is missing on the way.
func (t *tree) enter(names []string, entry string) (fd int, err error) {
	shared := 0
	for shared < min(len(names), len(t.open)) && t.open[shared].name == names[shared] {
		shared++
	}
	if err := t.leave(shared); err != nil {
		return 0, err
	}
	fd = t.root
	if shared > 0 {
		fd = t.open[shared-1].fd
	}
	for _, name := range names[shared:] {
		made := retry(func() error { return unix.Mkdirat(fd, name, 0o755) })
		if made != nil && !errors.Is(made, unix.EEXIST) {
			return 0, made
		}
		if fd, err = openDir(fd, name); errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
			return 0, refusal(entry, "leads through %s, which is a link or a file", quote(name))
		} else if err != nil {
			return 0, err
		}
		t.open = append(t.open, directory{name: name, path: entry, fd: fd})
		if made != nil {
			if t.open[len(t.open)-1].before, err = suspend(fd); err != nil {
				return 0, err
			}
		}
	}
	return fd, nil
}

func suspend(fd int) (*suspended, error) {
	stat, err := statAt(fd, "")
	if err != nil {
		return nil, err
	}
	before := &suspended{mtime: mtimeOf(&stat)}
	if size, err := (attributes{fd: fd}).get(defaultACL, nil); err == nil {
		value := make([]byte, size)
		if _, err := (attributes{fd: fd}).get(defaultACL, value); err != nil {
			return nil, err
		}
		before.defaultACL = string(value)
		return before, unix.Fremovexattr(fd, defaultACL)
	}
	return before, nil
}

// leave finishes the open directories beyond that depth.
func (t *tree) leave(depth int) error {
	for len(t.open) > depth {
		dir := t.open[len(t.open)-1]
		t.open = t.open[:len(t.open)-1]
		var err error
		switch {
		case dir.metadata != nil:
			err = t.notes.apply(dir.metadata, attributes{fd: dir.fd}, dir.fd, ".", dir.path)
		case dir.before != nil && dir.before.defaultACL != "":
			if err = (attributes{fd: dir.fd}).set(defaultACL, dir.before.defaultACL); err != nil {
				break
			}
			fallthrough
		case dir.before != nil:
			if err = setTime(dir.fd, ".", dir.before.mtime); declined(err) {
				err = nil
			}
		}
		_ = unix.Close(dir.fd) // Nothing was written through it.
		if err != nil {
			return failure("finish", dir.path, err)
		}
	}
	return nil
}

func (t *tree) abandon() {
	for _, dir := range t.open {
		_ = unix.Close(dir.fd) // Nothing was written through it.
	}
	t.open = nil
}

// find opens a directory that exists, for the caller to close.
func (t *tree) find(names []string) (int, error) {
	fd, err := openDir(t.root, ".")
	for _, name := range names {
		if err != nil {
			break
		}
		parent := fd
		fd, err = openDir(parent, name)
		_ = unix.Close(parent) // Nothing was written through it.
	}
	return fd, err
}
