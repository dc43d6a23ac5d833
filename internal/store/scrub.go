package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/berth-project/berth/internal/durable"
)

// A value that was rewritten stays in etcd's history, in the database's free pages and in the
// write-ahead log. A running member clears the first two, and its next start the third.

// scrubNote is how far a member has cleared its files. Losing it only repeats the work.
type scrubNote struct {
	// Rewritten is the cluster's when the database was last cleared.
	Rewritten int64
	// LogUpTo is the last entry of the log that may hold an old value, or zero if none does.
	LogUpTo uint64 `json:",omitempty"`
}

func (e *embedded) scrubPath() string { return filepath.Join(e.config.Dir, "scrubbed.json") }

func (e *embedded) scrubbed() (note scrubNote) {
	if text, err := os.ReadFile(e.scrubPath()); err != nil || json.Unmarshal(text, &note) != nil {
		return scrubNote{}
	}
	return note
}

func (e *embedded) noteScrubbed(note scrubNote) error {
	text, _ := json.Marshal(note) // Numbers always encode.
	return durable.WriteFile(e.scrubPath(), text)
}

// scrub clears the database of the values that were rewritten, and has etcd take the snapshot at
// which the log can be cut.
func (e *embedded) scrub(ctx context.Context) error {
	plan := e.current().sealing
	if plan.Rewriting || plan.Rewritten == e.scrubbed().Rewritten {
		return nil
	}
	if !e.roomToDefragment() {
		return errors.New("clear old values from the database: the disk has no room for a copy of it")
	}
	note := scrubNote{Rewritten: plan.Rewritten}
	done, err := e.inTurn(ctx, func() error {
		// The turn was a write, so this revision is not compacted yet, and the call waits for the work.
		_, err := e.server.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: e.server.KV().Rev(), Physical: true})
		if err != nil {
			return err
		}
		note.LogUpTo = e.server.AppliedIndex()
		e.server.ForceSnapshot() // It is taken after the next entry, which ends the turn.
		return e.server.Defragment()
	})
	if err == nil && done {
		err = e.noteScrubbed(note)
	}
	if err != nil {
		return fmt.Errorf("clear old values from the database: %w", err)
	}
	if done {
		e.log.Info("cleared etcd's database of values from before the present key; its log is cleared when this server next starts")
	}
	return nil
}

// scrubLog replaces the log by one that begins at its last snapshot, which is all of it that etcd
// reads. etcd must not run. A failure leaves the old log in place.
func (e *embedded) scrubLog() error {
	dir, note := datadir.ToWALDir(e.config.Dir), e.scrubbed()
	spare := dir + ".spare"
	// After a crash this is half a new log or the old one, and never the one in use.
	if err := errors.Join(os.RemoveAll(spare), os.RemoveAll(spare+".tmp")); err != nil || note.LogUpTo == 0 {
		return err
	}
	defer os.RemoveAll(spare)
	tail, err := readLog(dir)
	if err != nil {
		return err
	}
	if tail.snapshot.GetIndex() < note.LogUpTo {
		return e.noteScrubbed(scrubNote{})
	}
	if err := tail.write(spare); err != nil {
		return err
	}
	if copied, err := readLog(spare); err != nil || !copied.equal(tail) {
		return errors.Join(errors.New("the new log differs from the old one"), err)
	}
	if err := unix.Renameat2(unix.AT_FDCWD, spare, unix.AT_FDCWD, dir, unix.RENAME_EXCHANGE); err != nil {
		return fmt.Errorf("exchange %s and %s: %w", spare, dir, err)
	}
	if err := durable.SyncDir(filepath.Dir(dir)); err != nil {
		return err
	}
	return e.noteScrubbed(scrubNote{Rewritten: note.Rewritten})
}

// logTail is a write-ahead log from its last snapshot on.
type logTail struct {
	metadata []byte
	snapshot *walpb.Snapshot
	state    *raftpb.HardState
	entries  []*raftpb.Entry
}

func readLog(dir string) (tail logTail, _ error) {
	err := surviving(func() error {
		snapshots, err := wal.ValidSnapshotEntries(zap.NewNop(), dir)
		if err != nil || len(snapshots) == 0 {
			return err
		}
		tail.snapshot = snapshots[len(snapshots)-1]
		// Opened for reading only, a log that is cut short would pass for whole.
		log, err := wal.Open(zap.NewNop(), dir, tail.snapshot)
		if err != nil {
			return err
		}
		tail.metadata, tail.state, tail.entries, err = log.ReadAll()
		return errors.Join(err, log.Close())
	})
	return tail, err
}

func (t logTail) write(dir string) error {
	return surviving(func() error {
		log, err := wal.Create(zap.NewNop(), dir, t.metadata)
		if err != nil {
			return err
		}
		return errors.Join(log.SaveSnapshot(t.snapshot), log.Save(t.state, t.entries), log.Sync(), log.Close())
	})
}

func (t logTail) equal(other logTail) bool {
	return slices.Equal(t.metadata, other.metadata) && proto.Equal(t.snapshot, other.snapshot) && proto.Equal(t.state, other.state) &&
		slices.EqualFunc(t.entries, other.entries, func(a, b *raftpb.Entry) bool { return proto.Equal(a, b) })
}
