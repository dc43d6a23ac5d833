package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/berth-project/berth/internal/durable"
	"github.com/berth-project/berth/internal/problem"
)

// memberNote is what must be known about a member's data before etcd starts on it.
type memberNote struct {
	// Addr is where the cluster has this member. It is empty before the first start is complete.
	Addr string `json:",omitempty"`
	// Joining means that the member has never had a vote, so its data may be thrown away.
	Joining bool `json:",omitempty"`
	// Behind lasts from a forced new cluster until the recovery is on record.
	Behind  bool `json:",omitempty"`
	Removed bool `json:",omitempty"`
}

func (e *embedded) notePath() string { return filepath.Join(e.config.Dir, "member.json") }

func (e *embedded) readNote() (note memberNote, err error) {
	text, err := os.ReadFile(e.notePath())
	if errors.Is(err, fs.ErrNotExist) {
		return note, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &note)
	}
	if err != nil {
		return note, e.failure("read member.json: " + err.Error())
	}
	return note, nil
}

func (e *embedded) writeNote(note memberNote) error {
	if old, err := e.readNote(); err != nil || old == note {
		return err
	}
	text, _ := json.Marshal(note) // Strings and booleans always encode.
	if err := durable.WriteFile(e.notePath(), text); err != nil {
		return e.failure(err.Error())
	}
	return nil
}

// inspect refuses a directory on which etcd must not start. It returns the note to
// keep while starting, and whether the directory holds no member yet.
func (e *embedded) inspect() (note memberNote, fresh bool, err error) {
	dir := e.config.Dir
	if note, err = e.readNote(); err != nil {
		return note, false, err
	}
	if note.Joining && e.config.Join == nil {
		return note, false, problem.New(problem.Invalid, "this server had not finished joining a cluster").
			Fix("Start it with its join token again, or empty its data directory.")
	}
	if note.Joining {
		if err := os.RemoveAll(datadir.ToMemberDir(dir)); err != nil {
			return note, false, e.failure(err.Error())
		}
	}
	members, err := countMembers(datadir.ToBackendFileName(dir))
	fresh = !wal.Exist(datadir.ToWALDir(dir))
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		err = problem.New(problem.Conflict, "another process is using %s", dir)
	case err != nil:
		err = e.failure("read its database: " + err.Error())
	case note.Removed:
		err = errRemoved
	case fresh && (members > 0 || note.Addr != ""):
		err = e.failure("its write-ahead log is missing")
	case fresh && e.config.Alone:
		err = problem.New(problem.Invalid, "there is no data in %s from which to force a new cluster", dir).
			Fix("Use -force-new-cluster on a server that was a member.")
	case members > 1 && note.Addr != "" && note.Addr != e.self.Addr && !e.config.Alone:
		err = e.moved(note.Addr)
	}
	return memberNote{Addr: note.Addr, Behind: note.Behind || e.config.Alone}, fresh, err
}

var errRemoved = problem.New(problem.Conflict, "this server was removed from the cluster").
	Fix("To add it again, empty the directory `server` in its data directory and start it with a join token.")

// wasRemoved keeps a member that has applied its own removal from starting again. One
// that has only its peers' word for it asks them again at its next start.
func (e *embedded) wasRemoved() *problem.Problem {
	if note, err := e.readNote(); err == nil && !note.Joining && e.server.IsIDRemoved(uint64(e.server.MemberID())) {
		note.Removed = true
		if err := e.writeNote(note); err != nil {
			e.log.Warn("cannot note that this server was removed", "error", err)
		}
	}
	return errRemoved
}

func (e *embedded) moved(from string) error {
	return problem.New(problem.Conflict, "the data in %s belongs to the cluster's server at %s, and this one is at %s", e.config.Dir, from, e.self.Addr).
		Fix("If it is a copy, start with an empty data directory. To move a server, remove it and add it again.")
}

// countMembers reads the whole database, since etcd would panic on a damaged page
// where nothing can catch that.
func countMembers(path string) (members int, err error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return 0, nil
	}
	err = surviving(func() error {
		db, err := bolt.Open(path, 0o600, &bolt.Options{ReadOnly: true, Timeout: time.Second})
		if err != nil {
			return err
		}
		defer db.Close()
		return db.View(func(tx *bolt.Tx) error {
			return tx.ForEach(func(name []byte, bucket *bolt.Bucket) error {
				var last []byte
				return bucket.ForEach(func(key, _ []byte) error {
					if bytes.Compare(last, key) >= 0 {
						return fmt.Errorf("its data is damaged: the keys of %q are out of order", name)
					}
					if last = key; bytes.Equal(name, schema.Members.Name()) {
						members++
					}
					return nil
				})
			})
		})
	})
	return members, err
}
