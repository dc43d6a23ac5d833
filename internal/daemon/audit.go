package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"github.com/berth-project/berth/internal/httpapi"
)

const (
	auditFileBytes = 16 << 20
	// auditRotations is how many full files are kept of each kind.
	auditRotations = 7
)

// auditTrail is the audit log's directory. Refusals have files of their own, so that a
// stranger who provokes many cannot push out the record of what was done.
type auditTrail struct {
	dir       string
	fileBytes int64
	log       *slog.Logger
	mu        sync.Mutex
}

// record never holds up a request: on a full disk, the API is how space gets freed.
func (t *auditTrail) record(entry httpapi.AuditEntry) {
	name, refused := "accepted.jsonl", entry.Status >= http.StatusBadRequest
	if refused {
		name = "refused.jsonl"
	}
	line, _ := json.Marshal(entry) // It is plain data.
	t.mu.Lock()
	defer t.mu.Unlock()
	switch err := t.add(filepath.Join(t.dir, name), append(line, '\n')); {
	case err == nil:
	case refused:
		// The agent's log limits the repeats of each call apart.
		t.log.Warn("cannot write a refusal to the audit log", "error", err, "entry", string(line))
	default:
		t.log.Error("cannot write to the audit log", "error", err, "entry", string(line))
	}
}

// add opens the file anew each time, so that others may move or delete it.
func (t *auditTrail) add(path string, line []byte) error {
	if err := os.Mkdir(t.dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	var size int64
	if info, err := os.Stat(path); err == nil {
		size = info.Size()
	}
	if size > 0 && size+int64(len(line)) > t.fileBytes {
		if err := rotate(path); err != nil {
			return err
		}
		size = 0
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	// A loss of power may have torn the last line.
	var last [1]byte
	if _, err := file.ReadAt(last[:], size-1); err == nil && last[0] != '\n' {
		line = append([]byte{'\n'}, line...)
	}
	if _, err = file.Write(line); err != nil {
		_ = file.Truncate(size) // If a part remains, the next line sets itself apart.
	}
	return errors.Join(err, file.Close())
}

// rotate turns path into path.1, that into path.2, and so on. The oldest is lost.
func rotate(path string) error {
	for n := auditRotations; n > 0; n-- {
		from := path
		if n > 1 {
			from = fmt.Sprint(path, ".", n-1)
		}
		if err := os.Rename(from, fmt.Sprint(path, ".", n)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
