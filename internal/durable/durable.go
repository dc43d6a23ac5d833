// Package durable writes small files that a crash must not tear or lose.
package durable

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteFile gives a file, which only its owner may read, this content. A crash or a
// reader finds the old content or the new. A path has one writer at a time.
func WriteFile(path string, content []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
		return nil
	}
	next := path + ".new"
	err := makeDir(filepath.Dir(path))
	if err == nil {
		err = writeSynced(next, content)
	}
	if err == nil {
		err = Rename(next, path)
	}
	if err != nil {
		_ = os.Remove(next) // It may not exist, and the next write replaces it.
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// Rename gives a file that has been synced its name, for good.
func Rename(draft, path string) error {
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// Replace is for a file that a power cut may take, but that no reader and no crash of the
// process may find half written. It syncs nothing.
func Replace(draft, path string, content []byte, mode fs.FileMode) error {
	if err := os.WriteFile(draft, content, mode); err != nil {
		_ = os.Remove(draft) // It may not exist, and the next write replaces it.
		return err
	}
	return os.Rename(draft, path)
}

func makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(dir))
}

func writeSynced(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Sync(), file.Close())
}

// SyncDir makes the changes to a directory's entries last.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
