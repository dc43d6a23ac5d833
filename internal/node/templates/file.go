package templates

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"unicode/utf8"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
)

// file is a rendered template.
type file struct {
	content []byte
	mode    fs.FileMode
	owner   driver.User
}

func newFile(template model.Template, content []byte, owner driver.User) file {
	if template.UID != nil {
		owner.UID = *template.UID
	}
	if template.GID != nil {
		owner.GID = *template.GID
	}
	return file{content: content, mode: fs.FileMode(template.Mode).Perm(), owner: owner}
}

// write renames a new file into place, so that a link planted there is replaced and
// never followed. A crash leaves the old file, and perhaps a hidden one beside it.
func (f file) write(dir model.HostPath, name string, user driver.User) error {
	root, err := os.OpenRoot(string(dir))
	if err != nil {
		return err
	}
	defer root.Close()
	if err := makeDirs(root, path.Dir(name), user); err != nil {
		return fmt.Errorf("make its directory: %w", err)
	}
	draft := path.Join(path.Dir(name), ".template-"+rand.Text())
	defer root.Remove(draft) //nolint:errcheck // It is gone unless something else failed.
	if err := f.fill(root, draft, os.O_CREATE|os.O_EXCL); err != nil {
		return err
	}
	err = root.Rename(draft, name)
	if errors.Is(err, syscall.EBUSY) {
		// A mount point cannot be replaced, only rewritten.
		return f.fill(root, name, os.O_TRUNC)
	}
	return err
}

// fill sets the owner and the mode first, so that nobody else can ever read the content.
func (f file) fill(root *os.Root, name string, flags int) (err error) {
	out, err := root.OpenFile(name, os.O_WRONLY|syscall.O_NONBLOCK|flags, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, out.Close()) }()
	if err := out.Chown(f.owner.UID, f.owner.GID); err != nil {
		return err
	}
	if err := out.Chmod(f.mode); err != nil {
		return err
	}
	_, err = out.Write(f.content)
	return err
}

// makeDirs leaves the directories that exist as they are.
func makeDirs(root *os.Root, dir string, owner driver.User) error {
	if dir == "." {
		return nil
	}
	if err := makeDirs(root, path.Dir(dir), owner); err != nil {
		return err
	}
	if err := root.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return root.Lchown(dir, owner.UID, owner.GID)
}

// read returns a plain file of the task's directories. A link that leads out of them is an error.
func (d Dirs) read(name string) ([]byte, error) {
	dir, name, err := d.locate(name)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(string(dir))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	// Opening a pipe would block, and opening a device may act on it.
	if info, err := root.Stat(name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > mostOutput {
		return nil, fmt.Errorf("it is not a plain file of at most %d MiB", mostOutput>>20)
	}
	in, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	return io.ReadAll(io.LimitReader(in, mostOutput))
}

func (d Dirs) readSource(name string) (string, error) {
	text, err := d.read(name)
	if err == nil && !utf8.Valid(text) {
		err = errors.New("it is not UTF-8 text")
	}
	if err != nil {
		return "", fmt.Errorf("read its source %q: %w", name, err)
	}
	return string(text), nil
}
