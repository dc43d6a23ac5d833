package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/problem"
)

// The directories within [model.ImportDir]. Their names tell the next import how far
// this one came.
const (
	// newDir is being unpacked. It becomes readyDir once the volume's own files are out of the way.
	newDir   = "new"
	readyDir = "ready"
	// oldDir exists while files are being moved, and takes the volume's own. It then becomes goneDir.
	oldDir  = "old"
	goneDir = "gone"
)

// Import makes the directory hold the archive's files, and no others. Unless replace is
// set, it must be empty. It changes only once the whole archive is unpacked and synced.
// At most one import may work on a directory at a time.
func Import(ctx context.Context, dir model.HostPath, stream io.Reader, replace bool) (model.TransferSummary, error) {
	top, err := openDir(unix.AT_FDCWD, string(dir))
	if err != nil {
		return model.TransferSummary{}, failure("open", ".", err)
	}
	defer unix.Close(top)
	before, err := statAt(top, "")
	i := &importer{path: dir, top: top, replace: replace, mtime: mtimeOf(&before)}
	if err == nil {
		err = i.tidy()
	}
	if err == nil {
		i.keepTime()
		err = i.checkEmpty()
	}
	if err != nil {
		return model.TransferSummary{}, failure("prepare", ".", err)
	}
	if err := i.unpackAndSwap(ctx, stream); err != nil {
		why := *problem.From(failure("write", ".", err))
		if i.tidy() == nil && !i.swapped {
			i.keepTime()
			why.Message += "; the volume's files are unchanged"
		}
		return model.TransferSummary{}, &why
	}
	if err := i.tidy(); err != nil {
		i.note(fmt.Sprintf("The former files could not all be removed (%.200s), and remain in", err), model.ImportDir)
	}
	if err := i.finish(); err != nil {
		return model.TransferSummary{}, failure("finish", ".", err)
	}
	return i.summary(), nil
}

type importer struct {
	tally
	path    model.HostPath
	top     int
	replace bool
	// mtime is the top directory's from before the import.
	mtime unix.Timespec
	// described is what the archive says of the top directory, or nil.
	described *metadata
	// swapped is set while there is no way back to the former files.
	swapped bool
}

// keepTime hides the coming and going of the import's own directory.
func (i *importer) keepTime() {
	_ = setTime(i.top, ".", i.mtime) // The files are what matters.
}

func (i *importer) checkEmpty() error {
	if i.replace {
		return nil
	}
	return eachContent(i.top, func(name string) error {
		return problem.New(problem.Conflict, "the volume is not empty: it holds %s", quote(name)).
			Fix("Import into a new volume, or pass -replace to delete all of this one's files in favour of the archive's.")
	})
}

func (i *importer) unpackAndSwap(ctx context.Context, stream io.Reader) error {
	source, err := openSource(stream)
	if err != nil {
		return err
	}
	work, err := makeDir(i.top, model.ImportDir)
	if err != nil {
		return err
	}
	defer unix.Close(work)
	i.keepTime()
	// What the archive's files would inherit is not the archive's. A filesystem may lack either.
	_, _ = unix.Fremovexattr(work, defaultACL), unix.Fchmod(work, 0o700)
	root, err := makeDir(work, newDir)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	var fs unix.Statfs_t
	if err := retry(func() error { return unix.Fstatfs(root, &fs) }); err != nil {
		return err
	}
	u := &unpacker{
		tally: &i.tally, tree: tree{root: root, notes: &i.tally}, source: source,
		syncEach: fs.Type == unix.FUSE_SUPER_MAGIC, buffer: make([]byte, ChunkSize), skipped: map[string]bool{},
	}
	if err := u.run(ctx); err != nil {
		return err
	}
	// That is what tar writes when it finds none of its arguments.
	if i.replace && u.top == nil && i.entries == 0 {
		return problem.New(problem.Invalid, "the archive holds nothing, not even a top directory").
			Fix("Check what made it. To empty the volume, import an empty directory, as from `tar -C DIR -c .`.")
	}
	i.described = u.top
	if err := unix.Syncfs(root); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// A volume with several writers may have gained files meanwhile.
	if err := i.checkEmpty(); err != nil {
		return err
	}
	return i.swap(work, root)
}

// swap moves the volume's files out and the archive's in. If it fails, tidy does the rest of the undoing.
func (i *importer) swap(work, root int) error {
	old, err := makeDir(work, oldDir)
	if err != nil {
		return err
	}
	defer unix.Close(old)
	if err := moveAll(i.top, old); err != nil {
		return err
	}
	if err := rename(work, newDir, readyDir); err != nil {
		return err
	}
	if err = moveAll(root, i.top); err == nil {
		err = rename(work, oldDir, goneDir)
	}
	i.swapped = err == nil || moveAll(i.top, root) != nil || rename(work, readyDir, newDir) != nil
	return err
}

// tidy removes an import's directory. If that import was cut off while it moved files, its
// moves are first undone or, once all of the former files were out, completed.
func (i *importer) tidy() error {
	work, err := openDir(i.top, model.ImportDir)
	switch {
	case errors.Is(err, unix.ENOENT):
		return nil
	case errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP):
		return unix.Unlinkat(i.top, model.ImportDir, 0)
	case err != nil:
		return err
	}
	defer unix.Close(work)
	if moving, err := exists(work, oldDir); err != nil {
		return err
	} else if moving {
		if err := i.settle(work); err != nil {
			return problem.New(problem.TransferFailed, "an import has moved only some files, and the others cannot follow: %v", err).
				Fix("They are in %s on the volume; move them with a job, and remove that directory.", model.ImportDir)
		}
	}
	return mount.RemoveTree(model.HostPath(filepath.Join(string(i.path), model.ImportDir)))
}

func (i *importer) settle(work int) error {
	from, err := openDir(work, readyDir)
	if errors.Is(err, unix.ENOENT) {
		from, err = openDir(work, oldDir)
	}
	if err != nil {
		return err
	}
	defer unix.Close(from)
	if err := moveAll(from, i.top); err != nil {
		return err
	}
	return rename(work, oldDir, goneDir)
}

// finish comes last, since every move changes the top directory's time.
func (i *importer) finish() error {
	if i.described != nil {
		for _, name := range []string{accessACL, defaultACL} {
			_ = unix.Fremovexattr(i.top, name) // Most have none.
		}
		if err := i.apply(i.described, attributes{fd: i.top}, i.top, ".", "."); err != nil {
			return err
		}
	}
	return unix.Syncfs(i.top)
}

func makeDir(dir int, name string) (int, error) {
	if err := retry(func() error { return unix.Mkdirat(dir, name, 0o700) }); err != nil {
		return 0, err
	}
	return openDir(dir, name)
}

// rename is durable before any move that follows it.
func rename(dir int, from, to string) error {
	if err := retry(func() error { return unix.Renameat(dir, from, dir, to) }); err != nil {
		return err
	}
	_ = unix.Fsync(dir) // Not every filesystem syncs a directory, and the last sync reports a real failure.
	return nil
}

// moveAll overwrites nothing but an empty lost+found. It lists the directory until that is
// empty, since a listing may skip entries while others are removed.
func moveAll(from, to int) error {
	for moved := true; moved; {
		moved = false
		if err := eachContent(from, func(name string) error {
			if name == lostFound {
				_ = unix.Unlinkat(to, name, unix.AT_REMOVEDIR) // One that is not empty is found below.
			}
			moved = true
			return failure("move", name, move(from, to, name))
		}); err != nil {
			return err
		}
	}
	return nil
}

func move(from, to int, name string) error {
	err := retry(func() error { return unix.Renameat2(from, name, to, name, unix.RENAME_NOREPLACE) })
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	// NFS, and some of FUSE, lack the flag.
	if taken, err := exists(to, name); err != nil {
		return err
	} else if taken {
		return unix.EEXIST
	}
	return retry(func() error { return unix.Renameat(from, name, to, name) })
}
