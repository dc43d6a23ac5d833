package trust

import (
	"bytes"
	"crypto/ecdsa"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth-project/berth/internal/problem"
)

// WriteFile gives a file, which only its owner may read, this content. A crash or a
// reader finds the old content or the new. A path has one writer at a time.
func WriteFile(path string, content []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
		return nil
	}
	dir, next := filepath.Dir(path), path+".new"
	err := makeDir(dir)
	if err == nil {
		err = writeSynced(next, content)
	}
	if err == nil {
		err = os.Rename(next, path)
	}
	if err == nil {
		err = syncDir(dir)
	}
	if err != nil {
		_ = os.Remove(next) // It may not exist, and the next write replaces it.
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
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
	return syncDir(filepath.Dir(dir))
}

func writeSynced(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Sync(), file.Close())
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func writeChain(path string, chain Chain) error {
	var text []byte
	for _, der := range chain {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return WriteFile(path, text)
}

func readPEM(path string) (blocks [][]byte, err error) {
	text, err := os.ReadFile(path)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block.Bytes)
	}
	return blocks, err
}

// openKey reads a key, or makes it. A key outlasts its certificates, so that their two
// files always match.
func openKey(path, wayOut string) (*ecdsa.PrivateKey, error) {
	blocks, err := readPEM(path)
	if errors.Is(err, fs.ErrNotExist) {
		key, der, err := newKey()
		if err != nil {
			return nil, err
		}
		return key, WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	} else if err != nil {
		return nil, fmt.Errorf("read a key: %w", err)
	}
	key, err := parseKey(bytes.Join(blocks, nil))
	if err != nil {
		return nil, problem.New(problem.Untrusted, "the key in %s is damaged", path).Fix("%s", wayOut)
	}
	return key, nil
}
