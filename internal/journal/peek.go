package journal

import (
	"errors"
	"fmt"
	"os"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// Contents is a journal's records at one moment.
type Contents struct {
	Allocs []Alloc
	Mounts []Mount
}

// Peek reads a journal that an agent may have open. It takes no lock, and changes nothing.
// A copy that writes have torn fails its inspection, and is taken again.
func Peek(path string) (contents Contents, err error) {
	const mostCopies = 10
	for range mostCopies {
		var file []byte
		if file, err = os.ReadFile(path); err != nil {
			return contents, err
		}
		if contents, err = peekAt(file, path); err == nil {
			break
		}
	}
	return contents, err
}

func peekAt(file []byte, path string) (contents Contents, _ error) {
	if len(file) == 0 {
		return contents, fmt.Errorf("%s is empty: %w", path, os.ErrNotExist) // So Open takes it.
	}
	fd, err := unix.MemfdCreate("journal", unix.MFD_CLOEXEC)
	if err != nil {
		return contents, fmt.Errorf("copy the journal: %w", err)
	}
	duplicate := os.NewFile(uintptr(fd), fmt.Sprintf("/proc/self/fd/%d", fd))
	defer duplicate.Close()
	if _, err := duplicate.Write(file); err != nil {
		return contents, fmt.Errorf("copy the journal: %w", err)
	}
	if err := blame(path, inspect(duplicate.Name())); err != nil {
		return contents, err
	}
	db, err := bolt.Open(duplicate.Name(), 0, &bolt.Options{ReadOnly: true})
	if err != nil {
		return contents, fmt.Errorf("read the journal's copy: %w", err)
	}
	defer db.Close()
	copied := &Journal{db: db}
	if _, err := copied.findKey(path); err != nil {
		return contents, err
	}
	allocs, allocsErr := copied.Allocs()
	mounts, mountsErr := copied.Mounts()
	return Contents{Allocs: allocs, Mounts: mounts}, errors.Join(allocsErr, mountsErr)
}
