package artifacts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat/templating"
)

// Placed is what one artifact has put into a directory.
type Placed struct {
	top   model.HostPath
	names []string
}

// Chown gives it all to the user.
func (p Placed) Chown(uid, gid int) error {
	for _, name := range p.names {
		err := beside(p.top, name, func(dir int, base string) error { return unix.Fchownat(dir, base, uid, gid, unix.AT_SYMLINK_NOFOLLOW) })
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("give %q to the task's user: %w", name, err)
		}
	}
	return nil
}

// measure holds a tree to the node's limit on size, and to that many files.
func (s Site) measure(tree string, mostFiles int) error {
	files, bytes := 0, int64(0)
	return filepath.WalkDir(tree, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		files, bytes = files+1, bytes+info.Size()
		if most := s.Limits.UnpackedBytes; most > 0 && bytes > most {
			return fmt.Errorf("it unpacks to more than %d bytes, the node's decompression_size_limit", most)
		}
		if mostFiles > 0 && files > mostFiles {
			return fmt.Errorf("it holds too many files: more than %d, the node's decompression_file_count_limit", mostFiles)
		}
		return nil
	})
}

// install copies a file or a tree to its place, over what is there.
func (s Site) install(ctx context.Context, from string, place templating.Place, mode model.ArtifactMode) (Placed, error) {
	placed := Placed{top: s.Task}
	if place.Shared {
		placed.top = s.Shared
	}
	err := filepath.WalkDir(from, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		within := strings.TrimPrefix(file, from)
		if within == "" && mode != model.ArtifactFile && !entry.IsDir() {
			within = entry.Name()
		}
		name := path.Join(place.Path, within)
		switch {
		case place.Shared && strings.HasPrefix(name+"/", "logs/"):
			return errors.New("alloc/logs is the node's to write; choose another destination")
		case name == ".":
			return nil
		}
		if err := beside(placed.top, name, func(dir int, base string) error { return s.copy(file, within, entry, dir, base) }); err != nil {
			return fmt.Errorf("write %q: %w", name, err)
		}
		placed.names = append(placed.names, name)
		return nil
	})
	return placed, err
}

// beside opens the directory that the name lies in, and makes it if need be. It follows no
// link, as tasks can plant them.
func beside(top model.HostPath, name string, do func(dir int, base string) error) error {
	const flags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	dir, err := unix.Open(string(top), flags, 0)
	if err != nil {
		return err
	}
	for step := range strings.SplitSeq(path.Dir(name), "/") {
		next := -1
		if err = makeDir(dir, step); err == nil {
			next, err = unix.Openat(dir, step, flags, 0)
		}
		_ = unix.Close(dir)
		if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
			return fmt.Errorf("%q is a link or a file, and not a directory", step)
		} else if err != nil {
			return err
		}
		dir = next
	}
	defer func() { _ = unix.Close(dir) }()
	return do(dir, path.Base(name))
}

func makeDir(dir int, name string) error {
	if err := unix.Mkdirat(dir, name, 0o755); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// copy makes a new file, so that it writes through no link of either kind. It keeps no set-ID bit.
func (s Site) copy(file, within string, entry fs.DirEntry, dir int, base string) error {
	if entry.IsDir() {
		return makeDir(dir, base)
	}
	if err := unix.Unlinkat(dir, base, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if entry.Type() == fs.ModeSymlink {
		target, err := os.Readlink(file)
		if err != nil || path.IsAbs(target) || !filepath.IsLocal(path.Join(path.Dir("."+within), target)) {
			return errors.Join(err, errors.New("it is a link that leads out of the artifact"))
		}
		return unix.Symlinkat(target, dir, base)
	}
	info, err := entry.Info()
	if err != nil {
		return err
	}
	mode := info.Mode().Perm()
	if base == path.Base(s.Command) {
		mode |= 0o555
	}
	in, err := os.Open(file)
	if err != nil {
		return err
	}
	defer in.Close()
	fd, err := unix.Openat(dir, base, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	out := os.NewFile(uintptr(fd), base)
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Chmod(mode), out.Sync(), out.Close()) // The journal will say that it is there.
}
